//! Streams, inputs and starting points that several topics share.

use crate::support::*;

pub const DELETED_AT: &str = "_ab_cdc_deleted_at";

pub fn people() -> Stream {
    Stream::new("people").field("id", Kind::Integer).field("v", Kind::Text)
}

/// How the platform asks a connector with refreshes to replace a table's rows.
pub fn refresh(stream: Stream, generation: i64) -> Stream {
    stream.generation(generation, generation, 100 + generation)
}

pub fn person(stream: &Stream, id: i64, v: &str) -> String {
    stream.record(json!({"id": id, "v": v}))
}

/// The records, then the stream's COMPLETE status.
pub fn completed(stream: &Stream, ids: impl IntoIterator<Item = i64>) -> Vec<String> {
    [records(stream, ids), vec![stream.complete()]].concat()
}

/// A successful sync of these ids.
#[track_caller]
pub fn load(db: &Db, stream: &Stream, ids: impl IntoIterator<Item = i64>) {
    db.sync(&[stream]).run(completed(stream, ids)).succeeded();
}

/// A successful sync of an array of records' data.
#[track_caller]
pub fn load_data(db: &Db, stream: &Stream, data: Value) {
    db.sync(&[stream]).run(data_lines(stream, data)).succeeded();
}

/// A record for each item of an array, then the stream's COMPLETE status.
pub fn data_lines(stream: &Stream, data: Value) -> Vec<String> {
    data.as_array().unwrap().iter().map(|data| stream.record(data)).chain([stream.complete()]).collect()
}

/// A run that has acknowledged these lines, and waits for more.
#[track_caller]
pub fn acknowledged(write: Write, stream: &Stream, lines: impl IntoIterator<Item = String>) -> Running {
    let mut running = write.eager().start();
    running.send(lines.into_iter().chain([stream.state(1)]));
    assert_eq!(running.next_checkpoint(), 1);
    running
}

/// A run that is killed once it has acknowledged these lines.
#[track_caller]
pub fn interrupt(db: &Db, stream: &Stream, lines: impl IntoIterator<Item = String>) {
    assert_eq!(acknowledged(db.sync(&[stream]), stream, lines).kill().code, None);
}

/// An `overwrite` acknowledges nothing before its end, so its progress shows only in its staging table.
pub fn staged_overwrite(db: &Db, stream: &Stream, ids: &[i64]) -> Running {
    let mut running = db.sync(&[stream]).eager().start();
    running.send(records(stream, ids.iter().copied()).into_iter().chain([stream.state(1)]));
    eventually("the rows are staged", || staged_rows(db) == ids.len() as i64);
    running
}

/// A table that a running sync renames or drops meanwhile counts as empty.
pub fn staged_rows(db: &Db) -> i64 {
    let rows = |name: &String| match db.try_query(&format!("SELECT count(*) FROM {}", db.sql_table(name))) {
        Ok(rows) => rows[0][0].as_ref().unwrap().parse().unwrap(),
        Err(_) if !db.staging_tables().contains(name) => 0,
        Err(error) => panic!("{error:#}"),
    };
    db.staging_tables().iter().map(rows).sum()
}

#[track_caller]
pub fn assert_no_staging(db: &Db) {
    assert_eq!(db.staging_tables(), [""; 0], "staging tables are left");
}

#[track_caller]
pub fn assert_no_rows(db: &Db, stream: &Stream) {
    assert_eq!(db.count(stream), 0, "rows in {}", stream.name);
}
