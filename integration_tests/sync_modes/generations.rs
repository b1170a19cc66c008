//! The platform with refreshes: generation ids in the catalog, and a COMPLETE status if the source succeeded.

use super::fixtures::*;
use crate::support::*;

every_dialect!(
    append_keeps_rows_of_every_generation,
    a_completed_refresh_replaces_older_generations,
    a_refresh_whose_source_died_keeps_the_old_rows,
    a_first_refresh_creates_the_table,
    a_clear_empties_the_table,
    each_stream_is_published_by_its_own_status,
    a_resumed_refresh_keeps_what_an_earlier_attempt_staged,
    a_resumed_refresh_keeps_what_an_earlier_attempt_published,
    a_later_generation_discards_an_unfinished_one,
    rows_at_or_above_the_minimum_stay,
    a_deduplicating_refresh_forgets_older_generations,
    a_repeated_deduplicating_refresh_leaves_one_row_a_key,
    a_table_of_a_newer_generation_is_refused_until_handed_over,
    a_minimum_above_the_generation_is_refused,
    the_ids_that_pyairbyte_always_sends_replace_nothing,
);

const GENERATION: &str = "_airbyte_generation_id";

fn append_keeps_rows_of_every_generation(db: &Db) {
    load(db, &people(), [1]);
    load(db, &people().generation(5, 0, 20), [1]);
    load(db, &people().generation(3, 0, 21), [2]);
    db.assert_rows(&people(), &["id", GENERATION], json!([[1, 0], [1, 5], [2, 3]]));
}

fn a_completed_refresh_replaces_older_generations(db: &Db) {
    load(db, &people(), [1, 2]);
    let people = refresh(people(), 2);
    let running = acknowledged(db.sync(&[&people]), &people, records(&people, [2, 3]));
    assert_eq!(db.ids(&people), [1, 2], "the new rows show before the stream completes");
    finish(running, &people).succeeded();
    db.assert_rows(&people, &["id", GENERATION], json!([[2, 2], [3, 2]]));
    assert_no_staging(db);
}

fn finish(mut running: Running, stream: &Stream) -> Outcome {
    running.send([stream.complete()]);
    running.close()
}

fn a_refresh_whose_source_died_keeps_the_old_rows(db: &Db) {
    load(db, &people(), [1, 2]);
    let people = refresh(people(), 2);
    for ending in [people.state(1), people.status("INCOMPLETE"), error_trace()] {
        let exit_code = i32::from(ending == error_trace());
        let outcome = db.sync(&[&people]).run([person(&people, 3, "new"), ending]);
        assert_eq!(outcome.warned(&["people", "complete"]).code, Some(exit_code));
        assert_eq!(db.ids(&people), [1, 2]);
    }
    assert_eq!(staged_rows(db), 3);
}

fn a_first_refresh_creates_the_table(db: &Db) {
    let (filled, empty) = (refresh(people(), 1), refresh(Stream::new("empty").field("id", Kind::Integer), 1));
    db.sync(&[&filled, &empty]).run([completed(&filled, [1, 2]), completed(&empty, [])].concat()).succeeded();
    assert_eq!(db.ids(&filled), [1, 2]);
    assert_no_rows(db, &empty);
    assert_no_staging(db);
    let appended = Stream::new("appended").field("id", Kind::Integer).field("v", Kind::Text);
    load(db, &appended, [1]);
    assert!(db.columns(&db.table(&filled)).iter().eq(&db.columns(&db.table(&appended))), "the columns differ");
}

fn a_clear_empties_the_table(db: &Db) {
    let keyed = people().dedup(&["id"]);
    load(db, &keyed, [1, 2]);
    interrupt(db, &keyed, records(&keyed, [3]));
    let cleared = refresh(people(), 2);
    let outcome = db.sync(&[&cleared]).run([cleared.state(1), cleared.complete()]);
    assert_eq!(outcome.succeeded().checkpoints(), [1]);
    assert_no_rows(db, &cleared);
    assert_no_staging(db);
}

fn each_stream_is_published_by_its_own_status(db: &Db) {
    let orders = Stream::new("orders").field("id", Kind::Integer);
    load(db, &people(), [1]);
    load(db, &orders, [1]);
    let (people, orders) = (refresh(people(), 2), refresh(orders, 2));
    db.sync(&[&people, &orders]).run([records(&orders, [2]), completed(&people, [2])].concat()).succeeded();
    assert_eq!((db.ids(&people), db.ids(&orders)), (vec![2], vec![1]));
}

fn a_resumed_refresh_keeps_what_an_earlier_attempt_staged(db: &Db) {
    load(db, &people(), [1]);
    let people = refresh(people(), 2);
    interrupt(db, &people, records(&people, [2]));
    db.sync(&[&people]).run(records(&people, [3])).succeeded();
    assert_eq!(db.ids(&people), [1]);
    load(db, &people, []);
    assert_eq!(db.ids(&people), [2, 3]);
    assert_no_staging(db);
}

fn a_resumed_refresh_keeps_what_an_earlier_attempt_published(db: &Db) {
    load(db, &people(), [1]);
    let people = refresh(people(), 2);
    load(db, &people, [2]);
    load(db, &people, [3]);
    load(db, &people, []);
    assert_eq!(db.ids(&people), [2, 3]);
}

fn a_later_generation_discards_an_unfinished_one(db: &Db) {
    load(db, &people(), [1]);
    let unfinished = refresh(people(), 2);
    interrupt(db, &unfinished, records(&unfinished, [2]));
    load(db, &refresh(people(), 3), [3]);
    assert_eq!(db.ids(&people()), [3]);
    assert_no_staging(db);
}

fn rows_at_or_above_the_minimum_stay(db: &Db) {
    load(db, &people().generation(2, 0, 20), [2]);
    load(db, &people().generation(3, 0, 21), [3]);
    load(db, &people().generation(4, 3, 22), [4]);
    assert_eq!(db.ids(&people()), [3, 4]);
}

fn a_deduplicating_refresh_forgets_older_generations(db: &Db) {
    let keyed = people().field("at", Kind::Integer).dedup(&["id"]).cursor("at");
    load_data(db, &keyed, json!([{"id": 1, "at": 9, "v": "old"}, {"id": 2, "at": 9, "v": "old"}]));
    let keyed = refresh(keyed, 2);
    interrupt(db, &keyed, [keyed.record(json!({"id": 1, "at": 2, "v": "staged"}))]);
    load_data(db, &keyed, json!([{"id": 1, "at": 1, "v": "stale"}, {"id": 3, "at": 1, "v": "new"}]));
    db.assert_rows(&keyed, &["id", "v"], json!([[1, "staged"], [3, "new"]]));
    assert_no_staging(db);
}

fn a_repeated_deduplicating_refresh_leaves_one_row_a_key(db: &Db) {
    let keyed = refresh(people().dedup(&["id"]), 2);
    for v in ["first", "second"] {
        load_data(db, &keyed, json!([{"id": 1, "v": v}, {"id": 1, "v": v}]));
        db.assert_rows(&keyed, &["id", "v"], json!([[1, v]]));
        assert_no_staging(db);
    }
}

fn a_table_of_a_newer_generation_is_refused_until_handed_over(db: &Db) {
    load(db, &refresh(people(), 731), [1]);
    let columns = db.columns(&db.table(&people()));
    let changed = refresh(people().field("id", Kind::Text).field("added", Kind::Text), 42);
    db.sync(&[&changed]).run(completed(&changed, [2])).failed("config_error");
    assert_eq!(db.columns(&db.table(&people())), columns);

    let people = refresh(people(), 42);
    let failure = db.sync(&[&people]).run(completed(&people, [2])).failed("config_error");
    failure.mentions(&["people", "731", "42"]);
    assert_eq!(db.ids(&people), [1]);
    db.execute(&failure.message[failure.message.find("UPDATE ").expect("a statement")..]);
    load(db, &people, [2]);
    assert_eq!(db.ids(&people), [2]);
}

fn a_minimum_above_the_generation_is_refused(db: &Db) {
    load(db, &people(), [1]);
    let people = people().generation(2, 3, 20);
    db.sync(&[&people]).run(completed(&people, [2])).failed("config_error").mentions(&["minimum_generation_id"]);
    assert_eq!(db.ids(&people), [1]);
}

fn the_ids_that_pyairbyte_always_sends_replace_nothing(db: &Db) {
    load(db, &people(), [1]);
    load(db, &people().generation(7, 0, 20), [2]);
    load(db, &people().generation(1, 1, 1), [3]);
    load(db, &people().generation(1, 1, 1).dedup(&["id"]), [3, 4]);
    assert_eq!(db.ids(&people()), [1, 2, 3, 4]);
}
