//! The staging tables that unfinished syncs of 0.1.0 left, which have no stored record.

use sha2::{Digest, Sha256};

use super::*;
use crate::sync_modes::leftovers::assert_nothing_left;

every_dialect!(only [sqlite, postgres, mysql, mariadb]:
    every_acknowledged_row_arrives_and_nothing_is_left,
    a_dedups_rows_arrive_by_the_key_that_they_were_staged_with,
    a_dedups_rows_are_merged_before_an_append,
    a_staged_delete_beats_an_older_update_with_one_more_field,
    a_refreshs_rows_arrive_by_the_key_that_they_were_staged_with,
    a_refreshs_rows_keep_their_key_through_an_unfinished_attempt_with_another,
    a_refreshs_keyless_rows_are_not_merged_by_the_key_of_an_earlier_sync,
    a_later_generation_discards_staged_rows_when_it_is_published,
    an_older_generations_delete_does_not_reach_a_refreshs_rows,
    an_older_generations_rows_do_not_pass_for_those_of_a_rejected_refresh,
    a_refresh_makes_up_for_staging_that_was_taken_over_and_then_dropped,
    an_overwrite_discards_the_rows_of_an_unfinished_one,
);
every_dialect!(only [postgres]: the_rows_of_airbytes_temp_table_arrive);

fn customers() -> Stream {
    stream("customers").fields([("at", Kind::Integer), ("_ab_cdc_deleted_at", Kind::Text)]).dedup(&["id"]).cursor("at")
}

fn products() -> Stream {
    refresh(stream("products").dedup(&["id"]), 2)
}

#[track_caller]
fn assert_holds(db: &Db, table: &str, rows: Value) {
    db.assert_rows(&stream(table), &["id", "v"], rows);
}

/// Other streams' staging is still there, so this goes by the digest in the names.
#[track_caller]
fn assert_no_staging_of(db: &Db, table: &str) {
    let digest = hex::encode(&Sha256::digest(table)[..6]);
    assert!(!db.staging_tables().iter().any(|name| name.contains(&digest)), "{digest} in {:?}", db.staging_tables());
}

fn every_acknowledged_row_arrives_and_nothing_is_left(db: &Db) {
    restore(db);
    // One at a time, so that each but the first meets a schema that this build has written to.
    let stock = stream("stock").dedup(&["id"]);
    for stream in [stream("visits"), customers(), refresh(stream("events"), 2), products(), stream("prices"), stock] {
        db.sync(&[&stream]).with("on_rejected_row", "quarantine").run([stream.complete()]).succeeded();
    }
    assert_holds(db, "customers", json!([[1, "staged"], [3, "stored"], [4, "staged"]]));
    assert_holds(db, "events", json!([[2, "staged"], [2, "staged"], [3, "staged"]]));
    assert_holds(db, "products", json!([[2, "staged"], [3, "staged"]]));
    assert_holds(db, "prices", json!([[1, "stored"]]));
    assert_holds(db, "stock", json!([[1, "staged"], [3, "staged"]]));
    assert_eq!(db.rejected().iter().filter(|row| row["table_name"].text() == "stock").count(), 1);
    assert_nothing_left(db);
}

/// By `v`, the staged rows would collapse, and the delete would take them all.
fn a_dedups_rows_arrive_by_the_key_that_they_were_staged_with(db: &Db) {
    restore(db);
    load(db, &customers().dedup(&["v"]), json!([{"id": 5, "v": "new", "at": 1}]));
    assert_holds(db, "customers", json!([[1, "staged"], [3, "stored"], [4, "staged"], [5, "new"]]));
    assert_no_staging_of(db, "customers");
}

fn a_dedups_rows_are_merged_before_an_append(db: &Db) {
    restore(db);
    load(db, &stream("customers"), json!([{"id": 1, "v": "new"}]));
    assert_holds(db, "customers", json!([[1, "staged"], [1, "new"], [3, "stored"], [4, "staged"]]));
    assert_no_staging_of(db, "customers");
}

fn a_staged_delete_beats_an_older_update_with_one_more_field(db: &Db) {
    restore(db);
    load(db, &customers().field("extra", Kind::Integer), json!([{"id": 2, "v": "stale", "at": 3}]));
    assert_holds(db, "customers", json!([[1, "staged"], [3, "stored"], [4, "staged"]]));
}

fn a_refreshs_rows_arrive_by_the_key_that_they_were_staged_with(db: &Db) {
    restore(db);
    load(db, &products().dedup(&["v"]), json!([{"id": 4, "v": "new"}]));
    assert_holds(db, "products", json!([[2, "staged"], [3, "staged"], [4, "new"]]));
    assert_no_staging_of(db, "products");
}

/// That attempt replaces the key in `_airbyte_streams`, which was all that 0.1.0 knew of theirs.
fn a_refreshs_rows_keep_their_key_through_an_unfinished_attempt_with_another(db: &Db) {
    restore(db);
    let rekeyed = products().dedup(&["v"]);
    db.sync(&[&rekeyed]).run([rekeyed.record(json!({"id": 4, "v": "new"}))]).succeeded();
    assert_holds(db, "products", json!([[1, "stored"]]));
    load(db, &rekeyed, json!([]));
    assert_holds(db, "products", json!([[2, "staged"], [3, "staged"], [4, "new"]]));
}

fn a_refreshs_keyless_rows_are_not_merged_by_the_key_of_an_earlier_sync(db: &Db) {
    restore(db);
    load(db, &stream("events").generation(2, 0, 200), json!([]));
    assert_holds(db, "events", json!([[1, "stored"], [2, "staged"], [2, "staged"], [3, "staged"]]));
    assert_no_staging_of(db, "events");
}

fn a_later_generation_discards_staged_rows_when_it_is_published(db: &Db) {
    restore(db);
    for stream in [refresh(customers(), 2), refresh(products(), 3)] {
        load(db, &stream, json!([{"id": 9, "v": "new"}]));
        assert_holds(db, &stream.name, json!([[9, "new"]]));
        assert_no_staging_of(db, &stream.name);
    }
}

fn an_older_generations_delete_does_not_reach_a_refreshs_rows(db: &Db) {
    restore(db);
    load(db, &refresh(customers(), 2), json!([{"id": 1, "v": "new", "at": 1}, {"id": 2, "v": "new", "at": 1}]));
    assert_holds(db, "customers", json!([[1, "new"], [2, "new"]]));
}

fn an_older_generations_rows_do_not_pass_for_those_of_a_rejected_refresh(db: &Db) {
    restore(db);
    let (customers, stored) = (refresh(customers(), 2), db.count(&customers()));
    let write = db.sync(&[&customers]).with("on_rejected_row", "quarantine");
    write.run(lines(&customers, json!([{"v": "keyless"}]))).failed("config_error").mentions(&["rejected"]);
    assert_eq!(db.count(&customers), stored);
}

fn a_refresh_makes_up_for_staging_that_was_taken_over_and_then_dropped(db: &Db) {
    restore(db);
    db.sync(&[&refresh(customers(), 2)]).run_bytes("").succeeded();
    db.staging_tables().iter().for_each(|name| db.execute(&format!("DROP TABLE {}", db.sql_table(name))));
    load(db, &refresh(customers(), 3), json!([{"id": 9, "v": "new"}]));
    assert_holds(db, "customers", json!([[9, "new"]]));
}

fn an_overwrite_discards_the_rows_of_an_unfinished_one(db: &Db) {
    restore(db);
    load(db, &stream("prices").overwrite(), json!([{"id": 3, "v": "new"}]));
    assert_holds(db, "prices", json!([[3, "new"]]));
    assert_no_staging_of(db, "prices");
}

fn the_rows_of_airbytes_temp_table_arrive(db: &Db) {
    restore(db);
    load(db, &stream("visits"), json!([{"id": 4, "v": "new"}]));
    assert_holds(db, "visits", json!([[1, "stored"], [2, "staged"], [3, "staged"], [4, "new"]]));
    assert_no_staging_of(db, "visits");
}
