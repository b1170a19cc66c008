//! What release 0.1.0 left in a database opens whole under this build. `scripts/upgrade_fixtures.py` made the
//! fixtures, and shows what each stream has stored and staged.

mod metrics;
mod staging;
mod tables;

use crate::support::*;

/// Fills the test's schema as 0.1.0 left it.
fn restore(db: &Db) {
    let dump = match db.dialect() {
        "sqlite" => include_str!("fixtures/sqlite.sql"),
        "postgres" => include_str!("fixtures/postgres.sql"),
        _ if db.query("SELECT version()")[0][0].as_ref().unwrap().contains("MariaDB") => {
            include_str!("fixtures/mariadb.sql")
        }
        _ => include_str!("fixtures/mysql.sql"),
    };
    // A dump may change its connection's settings.
    db.connect().execute(dump);
}

/// Every stream of the fixtures has these fields and this generation.
fn stream(name: &str) -> Stream {
    Stream::new(name).field("id", Kind::Integer).field("v", Kind::Text).generation(1, 0, 200)
}

fn refresh(stream: Stream, generation: i64) -> Stream {
    stream.generation(generation, generation, 200)
}

/// A record for each item of an array, then the stream's COMPLETE status.
fn lines(stream: &Stream, data: Value) -> Vec<String> {
    data.as_array().unwrap().iter().map(|data| stream.record(data)).chain([stream.complete()]).collect()
}

#[track_caller]
fn load(db: &Db, stream: &Stream, data: Value) {
    db.sync(&[stream]).run(lines(stream, data)).succeeded();
}
