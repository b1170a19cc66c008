//! NOT NULL is the only constraint that Redshift enforces.

use crate::support::*;

every_dialect!(only [redshift]:
    a_refused_row_fails_the_sync_until_quarantine_is_chosen,
    a_refused_merge_keeps_its_staging_until_quarantine_is_chosen,
    a_refused_publish_keeps_the_old_rows_until_quarantine_is_chosen,
    a_replacement_of_refused_rows_alone_publishes_nothing,
    a_long_refused_record_is_kept_whole_in_several_rows,
);

/// Its table has the row 0, and refuses one without a name.
fn guarded(db: &Db) -> Stream {
    let table = db.sql_table("users");
    db.execute(&format!(
        "CREATE TABLE {table} (id bigint, name varchar(9) NOT NULL); INSERT INTO {table} VALUES (0, 'a')"
    ));
    users().field("tags", Kind::Array)
}

fn nameless() -> Value {
    json!({"id": 2, "name": null, "tags": ["tangerine's \\"]})
}

fn lines(stream: &Stream) -> Vec<String> {
    let named = |id| stream.record(json!({"id": id, "name": "a"}));
    vec![named(1), stream.record(nameless()), named(3), stream.state(1), stream.complete()]
}

/// Returns the checkpoints.
fn refused(db: &Db, stream: &Stream) -> Vec<i64> {
    let outcome = db.sync(&[stream]).with("replace_foreign_rows", true).run(lines(stream));
    outcome.never_printed("tangerine").failed("config_error").mentions(&["name", "quarantine"]);
    assert_eq!(db.ids(stream), [0]);
    outcome.checkpoints()
}

fn quarantining(db: &Db, stream: &Stream) -> Write {
    db.sync(&[stream]).with("replace_foreign_rows", true).with("on_rejected_row", "quarantine")
}

#[track_caller]
fn assert_quarantined(db: &Db) {
    let [row] = &db.rejected()[..] else { panic!("{:?}", db.rejected()) };
    let record = row["record"].json();
    assert!(["id", "name", "tags"].iter().all(|field| record[field] == nameless()[field]), "{record}");
    assert_eq!(db.staging_tables(), [""; 0]);
}

fn a_refused_row_fails_the_sync_until_quarantine_is_chosen(db: &Db) {
    let users = guarded(db);
    assert_eq!(refused(db, &users), [0; 0]);

    let outcome = quarantining(db, &users).run(lines(&users));
    assert_eq!((outcome.succeeded().counts(), db.ids(&users)), (vec![(2, 1)], vec![0, 1, 3]));
    assert_quarantined(db);
}

fn a_refused_merge_keeps_its_staging_until_quarantine_is_chosen(db: &Db) {
    let users = guarded(db).dedup(&["id"]);
    refused(db, &users);

    quarantining(db, &users).run([users.complete()]).succeeded();
    assert_eq!(db.ids(&users), [0, 1, 3]);
    assert_quarantined(db);
}

fn a_refused_publish_keeps_the_old_rows_until_quarantine_is_chosen(db: &Db) {
    let users = guarded(db).overwrite();
    refused(db, &users);

    quarantining(db, &users).run(lines(&users)).succeeded();
    assert_eq!(db.ids(&users), [1, 3]);
    assert_quarantined(db);
}

fn a_replacement_of_refused_rows_alone_publishes_nothing(db: &Db) {
    let users = guarded(db).overwrite();
    let outcome = quarantining(db, &users).run([users.record(nameless()), users.complete()]);
    outcome.failed("config_error").mentions(&["rejected"]);
    assert_eq!(db.ids(&users), [0]);
}

fn a_long_refused_record_is_kept_whole_in_several_rows(db: &Db) {
    let users = guarded(db);
    let data = json!({"id": 1, "tags": vec!["é ".repeat(20_000); 3]});
    quarantining(db, &users).run([users.record(&data)]).succeeded();

    let parts = db.query(&format!("SELECT record FROM {} ORDER BY reason", db.sql_table("_airbyte_rejected")));
    assert_eq!(parts.len(), 3);
    assert_eq!(Cell::parse(&parts.into_iter().flatten().flatten().collect::<String>()), data);
}
