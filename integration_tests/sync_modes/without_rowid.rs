//! A dedup into a SQLite table that its user made `WITHOUT ROWID`.

use super::fixtures::*;
use super::leftovers::assert_nothing_left;
use crate::support::*;

every_dialect!(only [sqlite]:
    a_dedup_updates_deletes_and_quarantines_by_a_single_primary_key,
    a_dedup_updates_deletes_and_quarantines_by_a_composite_primary_key,
    a_dedup_may_change_a_part_of_the_primary_key,
);

const FIELDS: [&str; 3] = ["region", "id", "v"];

fn create(db: &Db, primary_key: &str, key: &[&str]) -> Stream {
    db.execute(&format!(
        "CREATE TABLE people (region TEXT, id INTEGER, v TEXT CONSTRAINT wholesome CHECK (v <> 'refused'), at INTEGER,
         PRIMARY KEY ({primary_key})) WITHOUT ROWID"
    ));
    let stream = people().fields([("region", Kind::Text), ("at", Kind::Integer), (DELETED_AT, Kind::Text)]);
    stream.dedup(key).cursor("at")
}

fn upsert(region: &str, id: i64, v: &str, at: i64) -> Value {
    json!({"region": region, "id": id, "v": v, "at": at})
}

/// Rows of the region `north` with the ids 1 to 4 must be stored, at the cursor 2.
fn assert_changes_apply(db: &Db, stream: &Stream, untouched: &[Value]) {
    let changes = json!([
        upsert("north", 1, "updated", 3),
        {"region": "north", "id": 2, "at": 3, DELETED_AT: "then"},
        upsert("north", 3, "refused", 3),
        upsert("north", 4, "stale", 1),
        upsert("north", 5, "new", 3),
        upsert("north", 6, "refused", 3),
    ]);
    db.sync(&[stream]).with("on_rejected_row", "quarantine").run(data_lines(stream, changes)).succeeded();
    let north = [(1, "updated"), (3, "old"), (4, "old"), (5, "new")].map(|(id, v)| json!(["north", id, v]));
    db.assert_rows(stream, &FIELDS, [&north, untouched].concat().into());
    let mut rejected: Vec<_> = db.rejected().iter().map(|row| row["record"].json()["id"].as_i64().unwrap()).collect();
    rejected.sort();
    assert_eq!(rejected, [3, 6]);
    assert_nothing_left(db);
}

fn a_dedup_updates_deletes_and_quarantines_by_a_single_primary_key(db: &Db) {
    let stream = create(db, "id", &["id"]);
    load_data(db, &stream, (1..=4).map(|id| upsert("north", id, "old", 2)).collect());
    assert_changes_apply(db, &stream, &[]);
}

fn a_dedup_updates_deletes_and_quarantines_by_a_composite_primary_key(db: &Db) {
    let stream = create(db, "region, id", &["region", "id"]);
    let stored = (1..=4).flat_map(|id| ["north", "south"].map(|region| upsert(region, id, "old", 2)));
    load_data(db, &stream, stored.collect());
    assert_changes_apply(db, &stream, &[1, 2, 3, 4].map(|id| json!(["south", id, "old"])));
}

fn a_dedup_may_change_a_part_of_the_primary_key(db: &Db) {
    let stream = create(db, "region, id", &["id"]);
    load_data(db, &stream, json!([upsert("north", 1, "old", 1), upsert("north", 2, "old", 1)]));
    load_data(db, &stream, json!([upsert("south", 1, "moved", 2)]));
    db.assert_rows(&stream, &FIELDS, json!([["south", 1, "moved"], ["north", 2, "old"]]));
}
