//! Of two replacements of one table that overlap in time, the later fences the earlier.

use super::fixtures::*;
use super::leftovers::assert_nothing_left;
use crate::support::*;

every_dialect!(
    a_refresh_fences_a_refresh_that_has_no_record_yet,
    a_refresh_fences_an_overwrite_that_has_no_record_yet,
    an_overwrite_fences_a_refresh_that_has_no_record_yet,
    an_overwrite_fences_an_overwrite_that_has_no_record_yet,
    a_first_refresh_is_fenced_before_its_table_exists,
    a_fenced_clear_empties_nothing,
);

/// A run that is past its start. An overwrite holds its own STATEs back, so another stream's tells.
fn started(db: &Db, stream: &Stream) -> Running {
    acknowledged(db.sync(&[stream, &users()]), &users(), [])
}

fn finish(mut running: Running, stream: &Stream, v: &str) -> Outcome {
    running.send([person(stream, 1, v), person(stream, 2, v), stream.complete()]);
    running.close()
}

#[track_caller]
fn assert_fenced(outcome: Outcome) {
    assert_eq!(outcome.failed("transient_error").stream.as_deref(), Some("people"));
}

#[track_caller]
fn assert_holds_the_later_rows(db: &Db) {
    db.assert_rows(&people(), &["id", "v"], json!([[1, "later"], [2, "later"]]));
    assert_nothing_left(db);
}

/// Whichever of them ends first. Each function gives its stream for a generation.
fn assert_later_wins(db: &Db, earlier: fn(i64) -> Stream, later: fn(i64) -> Stream) {
    load(db, &people(), [0]);
    let (first, second) = (started(db, &earlier(2)), started(db, &later(2)));
    assert_fenced(finish(first, &earlier(2), "earlier"));
    assert_eq!(db.ids(&people()), [0]);
    finish(second, &later(2), "later").succeeded();
    assert_holds_the_later_rows(db);

    let (first, second) = (started(db, &earlier(3)), started(db, &later(3)));
    finish(second, &later(3), "later").succeeded();
    assert_fenced(finish(first, &earlier(3), "earlier"));
    assert_holds_the_later_rows(db);
}

fn refreshing(generation: i64) -> Stream {
    refresh(people(), generation)
}

fn overwriting(generation: i64) -> Stream {
    people().overwrite().generation(generation, 0, 20)
}

fn a_refresh_fences_a_refresh_that_has_no_record_yet(db: &Db) {
    assert_later_wins(db, refreshing, refreshing);
}

fn a_refresh_fences_an_overwrite_that_has_no_record_yet(db: &Db) {
    assert_later_wins(db, overwriting, refreshing);
}

fn an_overwrite_fences_a_refresh_that_has_no_record_yet(db: &Db) {
    assert_later_wins(db, refreshing, overwriting);
}

fn an_overwrite_fences_an_overwrite_that_has_no_record_yet(db: &Db) {
    assert_later_wins(db, overwriting, overwriting);
}

fn a_first_refresh_is_fenced_before_its_table_exists(db: &Db) {
    let people = refreshing(2);
    let (first, second) = (started(db, &people), started(db, &people));
    assert_fenced(finish(first, &people, "earlier"));
    finish(second, &people, "later").succeeded();
    assert_holds_the_later_rows(db);
}

fn a_fenced_clear_empties_nothing(db: &Db) {
    load(db, &people(), [0]);
    let (mut clear, second) = (started(db, &overwriting(2)), started(db, &refreshing(2)));
    finish(second, &refreshing(2), "later").succeeded();
    clear.send([people().complete()]);
    assert_fenced(clear.close());
    assert_holds_the_later_rows(db);
}
