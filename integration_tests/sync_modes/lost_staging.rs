//! Someone drops a staging table. Its acknowledged rows will not be sent again, so the loss must not pass unnoticed.

use super::fixtures::*;
use super::leftovers::assert_nothing_left;
use crate::support::*;

every_dialect!(
    a_loss_before_the_merge_fails_the_run_and_the_next,
    a_loss_between_two_loads_fails_the_run_and_the_next,
    a_loss_between_runs_fails_every_later_run_of_that_stream,
    an_overwrite_makes_up_for_a_loss,
    only_a_published_refresh_of_a_later_generation_makes_up_for_a_loss,
    a_refresh_is_not_resumed_without_the_rows_of_its_earlier_attempt,
    a_replacement_that_loses_its_own_staging_keeps_the_old_rows,
    the_staging_of_a_killed_overwrite_is_no_loss,
);

const GENERATION: i64 = 2;

fn keyed() -> Stream {
    people().dedup(&["id"]).generation(GENERATION, 0, 20)
}

#[track_caller]
fn drop_staging(db: &Db) {
    let staging = db.staging_tables();
    assert_eq!(staging.len(), 1, "{staging:?}");
    db.execute(&format!("DROP TABLE {}", db.sql_table(&staging[0])));
}

/// Leaves the row with id 0 in the table.
fn lose_rows_between_runs(db: &Db) {
    load(db, &keyed(), [0]);
    interrupt(db, &keyed(), records(&keyed(), 1..=100));
    drop_staging(db);
}

#[track_caller]
fn assert_asks_for_a_refresh(outcome: Outcome) {
    let failure = outcome.failed("config_error");
    assert_eq!(failure.mentions(&["people", "refresh"]).stream.as_deref(), Some("people"));
}

#[track_caller]
fn assert_is_refused(db: &Db, stream: &Stream) {
    assert_asks_for_a_refresh(db.sync(&[stream]).run(completed(stream, [999])));
}

fn a_loss_before_the_merge_fails_the_run_and_the_next(db: &Db) {
    let running = acknowledged(db.sync(&[&keyed()]), &keyed(), records(&keyed(), 1..=100));
    drop_staging(db);
    assert_asks_for_a_refresh(running.close());
    assert_is_refused(db, &keyed());
}

fn a_loss_between_two_loads_fails_the_run_and_the_next(db: &Db) {
    let mut running = acknowledged(db.sync(&[&keyed()]), &keyed(), records(&keyed(), [1]));
    drop_staging(db);
    running.send(records(&keyed(), [2]));
    assert_asks_for_a_refresh(running.close());
    assert_is_refused(db, &keyed());
}

fn a_loss_between_runs_fails_every_later_run_of_that_stream(db: &Db) {
    lose_rows_between_runs(db);
    for stream in [keyed(), keyed(), people(), people().dedup(&["v", "id"]).generation(GENERATION + 1, 0, 21)] {
        assert_is_refused(db, &stream);
    }
    assert_eq!(db.ids(&people()), [0]);
    load(db, &users(), [1]);
    assert_eq!(db.ids(&users()), [1]);
}

fn an_overwrite_makes_up_for_a_loss(db: &Db) {
    lose_rows_between_runs(db);
    let overwrite = people().overwrite();
    db.sync(&[&overwrite])
        .run([person(&overwrite, 1, "cut short"), overwrite.status("INCOMPLETE")])
        .failed("transient_error");
    assert_is_refused(db, &keyed());
    load(db, &overwrite, [2]);
    load(db, &keyed(), [3]);
    assert_eq!(db.ids(&people()), [2, 3]);
    assert_nothing_left(db);
}

fn only_a_published_refresh_of_a_later_generation_makes_up_for_a_loss(db: &Db) {
    lose_rows_between_runs(db);
    // It would have kept the lost rows.
    assert_is_refused(db, &refresh(keyed(), GENERATION));
    let (later, afterwards) = (refresh(keyed(), GENERATION + 1), keyed().generation(GENERATION + 1, 0, 21));
    interrupt(db, &later, records(&later, [1]));
    assert_is_refused(db, &afterwards);
    load(db, &later, [2]);
    load(db, &afterwards, [3]);
    assert_eq!(db.ids(&people()), [1, 2, 3]);
    assert_nothing_left(db);
}

fn a_refresh_is_not_resumed_without_the_rows_of_its_earlier_attempt(db: &Db) {
    load(db, &people(), [0]);
    let attempt = refresh(people(), 2);
    interrupt(db, &attempt, records(&attempt, [1]));
    drop_staging(db);
    assert_is_refused(db, &attempt);
    assert_eq!(db.ids(&people()), [0]);
    load(db, &refresh(people(), 3), [2]);
    assert_eq!(db.ids(&people()), [2]);
    assert_nothing_left(db);
}

fn a_replacement_that_loses_its_own_staging_keeps_the_old_rows(db: &Db) {
    load(db, &people(), [0]);
    for stream in [people().overwrite(), refresh(people(), 2)] {
        let mut running = staged_overwrite(db, &stream, &[1]);
        drop_staging(db);
        running.send([stream.complete()]);
        running.close().failed("transient_error").mentions(&["people"]);
        assert_eq!(db.ids(&people()), [0]);
    }
}

fn the_staging_of_a_killed_overwrite_is_no_loss(db: &Db) {
    load(db, &people(), [0]);
    drop(staged_overwrite(db, &people().overwrite(), &[1]));
    drop_staging(db);
    load(db, &keyed(), [2]);
    assert_eq!(db.ids(&people()), [0, 2]);
    assert_nothing_left(db);
}
