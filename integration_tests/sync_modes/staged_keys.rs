//! The key changes while rows are staged. They go by the key that they were staged with.

use super::fixtures::*;
use super::leftovers::assert_nothing_left;
use crate::support::*;

every_dialect!(
    a_refresh_resumed_with_a_new_field_as_its_key_keeps_every_staged_row,
    a_refresh_resumed_with_a_coarser_key_keeps_every_staged_row,
    a_refresh_resumed_without_a_key_still_merges_the_staged_rows,
    keyless_rows_of_a_refresh_stay_apart_when_it_resumes_keyed_on_a_new_field,
    keyless_rows_of_a_refresh_stay_apart_when_a_dedup_on_a_new_field_takes_them,
    keyless_rows_that_have_the_new_key_are_merged_by_it,
);

const ROWS: i64 = 1000;

fn keyed_on_a_new_field() -> Stream {
    people().field("code", Kind::Integer).dedup(&["code"])
}

/// An attempt whose source dies.
fn leave_staged(db: &Db, stream: &Stream, lines: Vec<String>) {
    let lines = lines.into_iter().chain([stream.state(1)]);
    assert_eq!(db.sync(&[stream]).run(lines).succeeded().checkpoints(), [1]);
}

#[track_caller]
fn assert_staged_rows_survive(db: &Db, first: &Stream, next: &Stream) {
    leave_staged(db, first, records(first, 0..ROWS));
    load_data(db, next, json!([{"id": ROWS, "v": "next", "code": 1}]));
    assert_eq!(db.count(next), ROWS + 1);
    assert_eq!(db.ids(next), Vec::from_iter(0..=ROWS));
    assert_nothing_left(db);
}

fn a_refresh_resumed_with_a_new_field_as_its_key_keeps_every_staged_row(db: &Db) {
    assert_staged_rows_survive(db, &refresh(people().dedup(&["id"]), 2), &refresh(keyed_on_a_new_field(), 2));
}

fn a_refresh_resumed_with_a_coarser_key_keeps_every_staged_row(db: &Db) {
    let stream = refresh(people().field("code", Kind::Integer), 2);
    load(db, &people(), [-1]);
    assert_staged_rows_survive(db, &stream.clone().dedup(&["id"]), &stream.dedup(&["code"]));
}

fn a_refresh_resumed_without_a_key_still_merges_the_staged_rows(db: &Db) {
    let keyed = refresh(people().dedup(&["id"]), 2);
    leave_staged(db, &keyed, vec![person(&keyed, 1, "stale"), person(&keyed, 1, "staged")]);
    load_data(db, &refresh(people(), 2), json!([{"id": 1, "v": "appended"}]));
    db.assert_rows(&keyed, &["id", "v"], json!([[1, "staged"], [1, "appended"]]));
    assert_nothing_left(db);
}

fn keyless_rows_of_a_refresh_stay_apart_when_it_resumes_keyed_on_a_new_field(db: &Db) {
    assert_staged_rows_survive(db, &refresh(people(), 2), &refresh(keyed_on_a_new_field(), 2));
}

fn keyless_rows_of_a_refresh_stay_apart_when_a_dedup_on_a_new_field_takes_them(db: &Db) {
    assert_staged_rows_survive(db, &refresh(people(), 2), &keyed_on_a_new_field().generation(2, 0, 20));
}

fn keyless_rows_that_have_the_new_key_are_merged_by_it(db: &Db) {
    let (keyless, keyed) = (refresh(people(), 2), refresh(people().dedup(&["id"]), 2));
    let staged = [(1, "stale"), (1, "staged"), (2, "stale")].map(|(id, v)| person(&keyless, id, v));
    leave_staged(db, &keyless, staged.into());
    load_data(db, &keyed, json!([{"id": 2, "v": "next"}]));
    db.assert_rows(&keyed, &["id", "v"], json!([[1, "staged"], [2, "next"]]));
    assert_nothing_left(db);
}
