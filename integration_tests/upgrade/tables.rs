//! The final tables of 0.1.0, and its bookkeeping about them.

use super::*;

every_dialect!(only [sqlite, postgres, mysql, mariadb]:
    a_sync_changes_no_stored_row_and_no_name,
    each_field_keeps_its_column,
    each_stream_keeps_its_table,
    a_nested_key_finds_its_rows_by_the_index_that_it_had,
    a_widened_cursor_still_awaits_its_refresh,
    quarantined_rows_stay_and_gain_more,
    a_synced_stream_is_recorded_in_format_2,
);

/// In another order than 0.1.0 saw them, so that only the stored mapping tells `a-b` from `a_b`.
fn order_lines() -> Stream {
    stream("order lines").fields([
        ("tags", Kind::Array),
        ("owner", Kind::Object),
        ("opens", Kind::Time),
        ("local", Kind::Timestamp),
        ("seen at", Kind::TimestampTz),
        ("day", Kind::Date),
        ("amount", Kind::Number),
        ("flag", Kind::Boolean),
        ("a_b", Kind::Text),
        ("a-b", Kind::Text),
    ])
}

fn accounts() -> Stream {
    let owner = json!({"type": "object", "properties": {"id": {"type": "integer"}}});
    stream("accounts").field_with_schema("owner", Kind::Object, owner).dedup(&["owner.id"])
}

fn rows_by_id(db: &Db, table: &str) -> Vec<Row> {
    let mut rows = db.rows_of(&db.locate(None, table), &[]);
    rows.sort_by_key(|row| row["id"].int());
    rows
}

fn a_sync_changes_no_stored_row_and_no_name(db: &Db) {
    restore(db);
    let describe = |name: String| (Vec::from_iter(db.columns(&db.locate(None, &name))), rows_by_id(db, &name), name);
    let everything = || db.data_tables().into_iter().map(describe).collect::<Vec<_>>();
    let before = everything();
    let streams = [order_lines(), stream("a_b"), stream("a-b"), accounts(), stream("tickets").field("at", Kind::Text)];
    db.sync(&streams.each_ref()).run(streams.iter().map(Stream::complete)).succeeded();
    assert_eq!(everything(), before);
}

fn each_field_keeps_its_column(db: &Db) {
    restore(db);
    let columns = db.columns(&db.locate(None, "order_lines"));
    let twin = json!({
        "id": 2, "v": "stored", "a-b": "it's a \\ and é", "a_b": "underscore", "flag": true, "amount": 12.5,
        "day": "2024-01-31", "seen at": "2024-01-31T10:00:00Z", "local": "2024-01-31T10:00:00", "opens": "10:00:00",
        "owner": {"id": 7}, "tags": [1, "two"],
    });
    load(db, &order_lines(), json!([twin]));
    assert_eq!(db.columns(&db.locate(None, "order_lines")), columns);
    let fields = ["v", "a_b", "a_b_1", "flag", "amount", "day", "seen_at", "local", "opens"];
    let mut rows =
        db.rows_of(&db.locate(None, "order_lines"), &[("owner".into(), Kind::Json), ("tags".into(), Kind::Json)]);
    rows.sort_by_key(|row| row["id"].int());
    assert_eq!(rows.len(), 2);
    assert_eq!(rows[1].pick(&fields), rows[0].pick(&fields));
    assert_eq!(rows[1].pick(&["owner", "tags"]), rows[0].pick(&["owner", "tags"]));
}

fn each_stream_keeps_its_table(db: &Db) {
    restore(db);
    let tables = db.data_tables();
    for name in ["a_b", "a-b"] {
        load(db, &stream(name), json!([{"id": 2, "v": name}]));
    }
    assert_eq!(db.data_tables(), tables);
    let values = |table: &String| rows_by_id(db, table).iter().map(|row| row["v"].text()).collect::<Vec<_>>();
    let found: Vec<_> = tables.iter().filter(|table| table.starts_with("a_b")).map(values).collect();
    assert_eq!(found, [["a-b", "a-b"], ["a_b", "a_b"]]);
}

fn key_indexes(db: &Db) -> Vec<String> {
    let schema = db.schema();
    let names = db.query(&match db.dialect() {
        "sqlite" => "SELECT name FROM sqlite_schema WHERE tbl_name = 'accounts'".to_owned(),
        "postgres" => {
            format!("SELECT indexname FROM pg_indexes WHERE schemaname = '{schema}' AND tablename = 'accounts'")
        }
        _ => format!(
            "SELECT DISTINCT index_name FROM information_schema.statistics \
             WHERE table_schema = '{schema}' AND table_name = 'accounts'"
        ),
    });
    names.into_iter().flatten().flatten().filter(|name| name.starts_with("_airbyte_key_")).collect()
}

fn a_nested_key_finds_its_rows_by_the_index_that_it_had(db: &Db) {
    restore(db);
    let indexes = key_indexes(db);
    assert_eq!(indexes.len(), 1);
    load(
        db,
        &accounts(),
        json!([{"id": 4, "v": "new", "owner": {"id": 20}}, {"id": 5, "v": "new", "owner": {"id": 30}}]),
    );
    db.assert_rows(&accounts(), &["id", "v"], json!([[1, "stored"], [4, "new"], [5, "new"]]));
    assert_eq!(key_indexes(db), indexes);
}

fn a_widened_cursor_still_awaits_its_refresh(db: &Db) {
    restore(db);
    let tickets = stream("tickets").field("at", Kind::Text).dedup(&["id"]).cursor("at");
    let outcome = db.sync(&[&tickets]).run(lines(&tickets, json!([{"id": 1, "at": "10"}])));
    outcome.failed("config_error").mentions(&["tickets", "\"at\"", "refresh"]);
    db.assert_rows(&tickets, &["id", "at"], json!([[1, "9"], [2, "x"]]));
    load(db, &refresh(tickets.clone(), 2), json!([{"id": 1, "at": "a"}]));
    load(db, &tickets, json!([{"id": 1, "at": "b"}]));
    db.assert_rows(&tickets, &["id", "at"], json!([[1, "b"]]));
}

fn quarantined_rows_stay_and_gain_more(db: &Db) {
    restore(db);
    let before = db.rejected();
    assert_eq!(before.len(), 1);
    let write = db.sync(&[&accounts()]).with("on_rejected_row", "quarantine");
    write.run(lines(&accounts(), json!([{"id": 4, "v": "keyless"}]))).succeeded();
    let after = db.rejected();
    // The table has gained a column.
    let is_the_old_one = |row: &Row| before[0].0.iter().all(|(column, cell)| row[column] == *cell);
    assert!(after.len() == 2 && after.iter().any(is_the_old_one), "{after:?}");
}

/// That is what keeps 0.1.0 away from staging that it does not understand.
fn a_synced_stream_is_recorded_in_format_2(db: &Db) {
    restore(db);
    load(db, &accounts(), json!([{"id": 4, "owner": {"id": 30}}]));
    let registry = db.sql_table("_airbyte_streams");
    assert_eq!(db.number(&format!("SELECT format_version FROM {registry} WHERE table_name = 'accounts'")), 2);
}
