//! What only Doris does. Scripted faults need the emulator; `emulator/server.py` lists its statements.

mod connecting;
mod loads;
mod tables;

use crate::support::*;

/// Spent on the next load of a stream's rows.
fn fault(db: &Db, name: &str) {
    db.execute(&format!("EMULATOR FAULT {} {name}", db.schema()));
}

fn quirk(db: &Db, name: &str) {
    db.execute(&format!("EMULATOR QUIRK {} {name}", db.schema()));
}

/// Appends to `users`, in loads that are far larger than the buffer.
fn spilling(db: &Db) -> Write {
    db.sync(&[&users()]).with("buffer_size_mib", 1).with("max_load_mib", 512)
}

/// One request to the backend.
#[derive(Debug)]
struct Attempt {
    label: String,
    outcome: String,
    rows: usize,
}

/// In order of arrival, less those for the connector's record of its streams.
fn attempts(db: &Db) -> Vec<Attempt> {
    let all = db.query(&format!("EMULATOR LOADS {}", db.schema())).into_iter();
    all.map(|row| row.into_iter().flatten().collect::<Vec<_>>())
        .filter(|row| row[0] != "airbyte_streams")
        .map(|row| Attempt { label: row[1].clone(), outcome: row[2].clone(), rows: row[3].parse().unwrap() })
        .collect()
}

/// Makes `users` as a user would. A row without a `name` is refused, and in the DUPLICATE model one that is sent
/// twice is stored twice.
fn create_users(db: &Db, model: &str) {
    let options = db.table_options("id").replace("UNIQUE", model);
    db.execute(&format!("CREATE TABLE {} (id bigint, name string NOT NULL) {options}", db.sql_table("users")));
}
