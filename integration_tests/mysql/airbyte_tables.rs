//! Tables that Airbyte's destination-mysql made are adopted as they are.

use super::*;

every_dialect!(only [mysql, mariadb]:
    a_typed_table_keeps_its_types_and_gains_a_generation,
    a_zoned_cursor_kept_as_text_compares_by_its_instant,
    a_table_is_found_under_its_cleaned_and_shortened_names,
    untyped_raw_rows_stop_the_sync,
    a_raw_table_is_carried_on,
);

const OWN: &str =
    "_airbyte_raw_id varchar(36) NOT NULL, _airbyte_extracted_at timestamp(6) NOT NULL, _airbyte_meta json NOT NULL";
const STAMP: &str = r#"uuid(), '2023-01-01', '{"changes": []}'"#;

fn a_typed_table_keeps_its_types_and_gains_a_generation(db: &Db) {
    db.execute(&format!(
        "CREATE TABLE people (id text, price decimal(38,9), paid boolean, seen varchar(1024), born datetime(6), tags json,
           {OWN}, INDEX dedup_idx (id(50), _airbyte_extracted_at)) CHARACTER SET utf8mb4;
         INSERT INTO people VALUES ('a', 1.5, true, '2020-01-01T00:00:00+02:00', '2000-01-01', '[1]', {STAMP}),
           ('b', 1.5, true, NULL, NULL, NULL, {STAMP})"
    ));
    use Kind::*;
    let fields = ["id", "price", "paid", "seen", "born", "tags"];
    let stream =
        Stream::new("people").fields(fields.into_iter().zip([Text, Number, Boolean, TimestampTz, Timestamp, Array]));
    let mut columns = db.columns(&db.table(&stream));
    let new =
        json!({"id": "b", "price": 0.1234567891, "paid": false, "seen": "2024-01-01T00:00:00+05:30", "tags": [2]});
    load(db, &stream.clone().dedup(&["id"]).generation(3, 0, 9), json!([new, {"id": "A"}]));

    columns.insert("_airbyte_generation_id".into(), "bigint".into());
    assert!(db.columns(&db.table(&stream)).iter().eq(&columns), "the columns changed");
    let expected = json!([
        ["a", 1.5, true, "2020-01-01T00:00:00+02:00", "2000-01-01T00:00:00", [1]],
        ["b", 0.123456789, false, "2024-01-01T00:00:00+05:30", null, [2]],
        ["A", null, null, null, null, null],
    ]);
    db.assert_rows(&stream, &fields, expected);
    assert_eq!(texts(db, "SELECT id FROM people WHERE json_length(_airbyte_meta, '$.changes') = 1"), ["b"]);

    load(db, &stream.clone().generation(4, 4, 10), json!([{"id": "c"}]));
    db.assert_rows(&stream, &["id", "_airbyte_extracted_at"], json!([["c", "2024-01-01T00:00:00Z"]]));
}

fn a_zoned_cursor_kept_as_text_compares_by_its_instant(db: &Db) {
    db.execute(&format!(
        "CREATE TABLE users (id bigint, name text, at varchar(1024), {OWN});
         INSERT INTO users VALUES (1, 'old', '2024-01-01T12:00:00+05:30', {STAMP}), (2, 'old', '2024-01-01T01:00:00-08', {STAMP})"
    ));
    let users = users().field("at", Kind::TimestampTz).dedup(&["id"]).cursor("at");
    load(db, &users, [1, 2].map(|id| json!({"id": id, "name": "new", "at": "2024-01-01T07:00:00.5Z"})).into());
    db.assert_rows(&users, &["id", "name"], json!([[1, "new"], [2, "old"]]));
}

fn a_table_is_found_under_its_cleaned_and_shortened_names(db: &Db) {
    let (long, short) =
        ("2024 Quarterly Revenue By Region And Product Line", "2024_quarterly_revenu__gion_and_product_line");
    db.execute(&format!("CREATE TABLE {short} ({short} bigint, {OWN}); INSERT INTO {short} VALUES (1, {STAMP})"));
    load(db, &Stream::new(long).field(long, Kind::Integer), json!([{long: 2}]));
    assert_eq!(texts(db, &format!("SELECT {short} FROM {short} ORDER BY 1")), ["1", "2"]);
}

/// Holds a record with the id 1 that is not typed yet.
fn raw_table(db: &Db) -> String {
    let table = format!("{}.{}_raw__stream_users", db.namespace("raw"), db.schema());
    db.execute(&format!(
        r#"CREATE DATABASE {};
           CREATE TABLE {table} (_airbyte_raw_id varchar(256) PRIMARY KEY, _airbyte_data json,
             _airbyte_extracted_at timestamp(6) DEFAULT now(6), _airbyte_loaded_at timestamp(6) NULL, _airbyte_meta json);
           INSERT INTO {table} (_airbyte_raw_id, _airbyte_data) VALUES ('a', '{{"id": 1}}')"#,
        db.namespace("raw"),
    ));
    table
}

fn untyped_raw_rows_stop_the_sync(db: &Db) {
    let (users, raw_table) = (users(), raw_table(db));
    let write = db.sync(&[&users]).with("raw_data_schema", db.namespace("raw"));
    write.run(records(&users, [2])).failed("config_error").mentions(&["raw__stream_users", "Airbyte"]);
    db.execute(&format!("UPDATE {raw_table} SET _airbyte_loaded_at = now()"));
    write.run(records(&users, [2])).succeeded();
    assert_eq!(db.ids(&users), [2]);
}

fn a_raw_table_is_carried_on(db: &Db) {
    let (users, raw_table) = (users(), raw_table(db));
    let write = db.sync(&[&users]).with("raw_data_schema", db.namespace("raw")).with("disable_type_dedupe", true);
    write.run(records(&users, [2])).succeeded();
    assert_eq!(
        texts(db, &format!("SELECT json_extract(_airbyte_data, '$.id') FROM {raw_table} ORDER BY 1")),
        ["1", "2"]
    );
}
