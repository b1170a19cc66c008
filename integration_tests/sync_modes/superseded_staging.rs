//! Staged rows that a replacement supersedes go when it is published, and not before.

use super::fixtures::*;
use super::leftovers::assert_nothing_left;
use crate::support::*;

every_dialect!(
    a_refresh_does_not_publish_the_staged_rows_of_a_newer_generation,
    an_unfinished_refresh_leaves_a_live_dedup_its_rows,
    an_unfinished_refresh_leaves_a_killed_dedups_rows_to_the_next,
    an_unfinished_refresh_leaves_an_older_refresh_its_rows,
    an_unfinished_overwrite_leaves_a_live_dedup_its_rows,
    rows_that_a_published_refresh_superseded_are_no_loss,
);

const ROWS: i64 = 1000;

fn keyed() -> Stream {
    people().dedup(&["id"]).generation(1, 0, 20)
}

fn live_dedup(db: &Db) -> Running {
    acknowledged(db.sync(&[&keyed()]), &keyed(), records(&keyed(), 0..ROWS))
}

#[track_caller]
fn assert_holds_the_dedups_rows(db: &Db) {
    assert_eq!(db.count(&keyed()), ROWS);
    assert_eq!(db.ids(&keyed()), Vec::from_iter(0..ROWS));
}

fn an_unfinished_refresh_leaves_a_live_dedup_its_rows(db: &Db) {
    let (dedup, newer) = (live_dedup(db), refresh(keyed(), 2));
    db.sync(&[&newer]).run(records(&newer, [-1])).succeeded();
    dedup.close().succeeded();
    assert_holds_the_dedups_rows(db);
    load(db, &newer, [-2]);
    assert_eq!(db.ids(&newer), [-2, -1]);
    assert_nothing_left(db);
}

fn an_unfinished_refresh_leaves_a_killed_dedups_rows_to_the_next(db: &Db) {
    drop(live_dedup(db));
    interrupt(db, &refresh(keyed(), 2), []);
    load(db, &keyed(), []);
    assert_holds_the_dedups_rows(db);
    assert_nothing_left(db);
}

fn an_unfinished_refresh_leaves_an_older_refresh_its_rows(db: &Db) {
    load(db, &people(), [0]);
    for generation in [2, 3] {
        let attempt = refresh(people(), generation);
        interrupt(db, &attempt, records(&attempt, [generation]));
    }
    load(db, &people().generation(3, 0, 20), []);
    assert_eq!(db.ids(&people()), [0, 2, 3]);
    assert_nothing_left(db);
}

fn an_unfinished_overwrite_leaves_a_live_dedup_its_rows(db: &Db) {
    let (dedup, overwrite) = (live_dedup(db), keyed().overwrite());
    db.sync(&[&overwrite]).run(records(&overwrite, [-1])).failed("transient_error");
    dedup.close().succeeded();
    assert_holds_the_dedups_rows(db);
    assert_nothing_left(db);
}

fn rows_that_a_published_refresh_superseded_are_no_loss(db: &Db) {
    let dedup = live_dedup(db);
    load(db, &refresh(keyed(), 2), [-1]);
    dedup.close().succeeded();
    load(db, &keyed().generation(2, 0, 21), [-2]);
    assert_eq!(db.ids(&keyed()), [-2, -1]);
    assert_nothing_left(db);
}

fn a_refresh_does_not_publish_the_staged_rows_of_a_newer_generation(db: &Db) {
    let (newer, older) = (people().dedup(&["id"]).generation(5, 0, 1), refresh(people(), 3));
    interrupt(db, &newer, records(&newer, [1]));
    db.sync(&[&older])
        .run(completed(&older, [2]))
        .failed("config_error")
        .mentions(&["generation 5", "another connection"]);
    load(db, &newer, []);
    assert_eq!(db.ids(&newer), [1]);
}
