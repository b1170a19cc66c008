//! The fields change while a hard delete is staged. It still beats the older updates that the resumed source sends.

use super::fixtures::*;
use super::leftovers::assert_nothing_left;
use crate::support::*;

every_dialect!(
    a_delete_holds_when_a_dedup_resumes_with_one_more_field,
    a_delete_holds_when_a_dedup_resumes_with_one_field_less,
    a_delete_holds_when_a_refresh_resumes_with_one_more_field,
    a_delete_holds_when_a_refresh_resumes_with_one_field_less,
    a_delete_holds_through_several_interrupted_changes_of_fields,
    a_delete_does_not_reach_the_rows_of_another_key,
    a_delete_reaches_a_row_that_an_earlier_attempt_of_its_refresh_published,
);

fn changes(extras: &[&str]) -> Stream {
    let stream = people().fields([("at", Kind::Integer), (DELETED_AT, Kind::Text)]);
    stream.fields(extras.iter().map(|name| (name, Kind::Integer))).dedup(&["id"]).cursor("at")
}

fn upsert(id: i64, at: i64) -> Value {
    json!({"id": id, "at": at})
}

fn delete(id: i64, at: i64) -> Value {
    json!({"id": id, "at": at, DELETED_AT: "then"})
}

#[track_caller]
fn assert_delete_holds(db: &Db, before: &Stream, after: &Stream) {
    load_data(db, &changes(&[]), json!([upsert(1, 1), upsert(2, 1)]));
    let staged = [delete(1, 5), delete(2, 5), delete(3, 5), delete(4, 5), upsert(4, 6)];
    interrupt(db, before, staged.map(|data| before.record(data)));
    load_data(db, after, json!([upsert(1, 3), upsert(2, 7), upsert(3, 3), upsert(4, 3), upsert(5, 3)]));
    db.assert_rows(after, &["id", "at"], json!([[2, 7], [4, 6], [5, 3]]));
    assert_nothing_left(db);
}

fn a_delete_holds_when_a_dedup_resumes_with_one_more_field(db: &Db) {
    assert_delete_holds(db, &changes(&[]), &changes(&["extra"]));
}

fn a_delete_holds_when_a_dedup_resumes_with_one_field_less(db: &Db) {
    assert_delete_holds(db, &changes(&["extra"]), &changes(&[]));
}

fn a_delete_holds_when_a_refresh_resumes_with_one_more_field(db: &Db) {
    assert_delete_holds(db, &refresh(changes(&[]), 2), &refresh(changes(&["extra"]), 2));
}

fn a_delete_holds_when_a_refresh_resumes_with_one_field_less(db: &Db) {
    assert_delete_holds(db, &refresh(changes(&["extra"]), 2), &refresh(changes(&[]), 2));
}

fn a_delete_holds_through_several_interrupted_changes_of_fields(db: &Db) {
    for (generation, minimum) in [(1, 0), (2, 2)] {
        let attempts = [&[][..], &["one"], &["two"]].map(|extras| changes(extras).generation(generation, minimum, 20));
        interrupt(db, &attempts[0], [attempts[0].record(delete(1, 5))]);
        interrupt(db, &attempts[1], [attempts[1].record(upsert(2, 1))]);
        load_data(db, &attempts[2], json!([upsert(1, 3)]));
        assert_eq!(db.ids(&attempts[2]), [2], "with the minimum generation {minimum}");
        assert_nothing_left(db);
    }
}

/// Under the new key, the delete and the update both have a null.
fn a_delete_does_not_reach_the_rows_of_another_key(db: &Db) {
    for (generation, minimum) in [(1, 0), (2, 2)] {
        let before = changes(&[]).generation(generation, minimum, 20);
        interrupt(db, &before, [before.record(delete(1, 5))]);
        load_data(db, &before.dedup(&["v"]), json!([{"id": 2, "v": null, "at": 3}]));
        assert_eq!(db.ids(&people()), [2], "with the minimum generation {minimum}");
    }
}

fn a_delete_reaches_a_row_that_an_earlier_attempt_of_its_refresh_published(db: &Db) {
    let (before, after) = (refresh(changes(&[]), 2), refresh(changes(&["extra"]), 2));
    load_data(db, &before, json!([upsert(1, 1), upsert(2, 1)]));
    interrupt(db, &before, [before.record(delete(1, 5))]);
    load_data(db, &after, json!([upsert(3, 3)]));
    assert_eq!(db.ids(&after), [2, 3]);
}
