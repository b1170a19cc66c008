//! Tables that Airbyte's destination-postgres made, in its versions 2 and 3, are adopted as they are.

use super::fixtures::*;
use crate::support::*;

every_dialect!(only [postgres]:
    a_version_3_table_is_carried_on_with_its_index,
    a_version_2_table_keeps_its_types,
    a_version_2_table_is_found_under_its_own_names,
    colliding_columns_of_version_2_are_told_apart_by_case,
    duplicate_null_keys_stay_and_gain_no_more,
    rows_still_untyped_in_a_raw_table_stop_the_sync,
    a_version_2_raw_table_is_carried_on,
);
every_dialect!(missing_airbyte_columns_are_added, rows_without_a_generation_are_the_oldest);

pub const VERSION_3: &str = "_airbyte_raw_id varchar NOT NULL, _airbyte_extracted_at timestamptz NOT NULL, \
                             _airbyte_meta jsonb NOT NULL, _airbyte_generation_id bigint NOT NULL";
const VERSION_2: &str = "_airbyte_raw_id varchar(36) NOT NULL, _airbyte_extracted_at timestamptz NOT NULL, \
                         _airbyte_generation_id bigint, _airbyte_meta jsonb NOT NULL";
/// Values for the columns of `VERSION_2`.
const STAMP_2: &str = "md5(random()::text), '2023-01-01', NULL, '{\"changes\": []}'";

/// Values for the columns of `VERSION_3`.
pub fn stamp_3(raw_id: &str, generation: i64) -> String {
    format!("'{raw_id}', '2023-01-01', '{{\"sync_id\": 7, \"changes\": []}}', {generation}")
}

fn a_version_3_table_is_carried_on_with_its_index(db: &Db) {
    db.execute(&format!(
        "CREATE TABLE people ({VERSION_3}, id bigint, v varchar); CREATE INDEX idx_pk_people ON people (id);
         INSERT INTO people VALUES ({}, 1, 'theirs'), ({}, 2, 'theirs')",
        stamp_3("a", 4),
        stamp_3("b", 4),
    ));
    let columns = db.columns(&db.table(&people()));
    load_data(db, &people().dedup(&["id"]), json!([{"id": 2, "v": "ours"}, {"id": 3, "v": "ours"}]));
    db.assert_rows(&people(), &["id", "v"], json!([[1, "theirs"], [2, "ours"], [3, "ours"]]));
    assert!(db.columns(&db.table(&people())).iter().eq(&columns), "the columns changed");
    assert_eq!(db.number("SELECT count(*) FROM pg_index WHERE indrelid = 'people'::regclass"), 1);
}

fn a_version_2_table_keeps_its_types(db: &Db) {
    db.execute(&format!(
        "CREATE TABLE people (id bigint, price decimal(38,9), either varchar, {VERSION_2});
         INSERT INTO people VALUES (1, 1.5, 'text', {STAMP_2})"
    ));
    let stream = Stream::new("people").fields([("id", Kind::Integer), ("price", Kind::Number)]);
    let stream = stream.field_with_schema("either", Kind::Text, json!({"type": ["string", "integer"]}));
    let columns = db.columns(&db.table(&stream));
    load_data(db, &stream, json!([{"id": 2, "price": 0.1234567891, "either": 5}, {"id": 3, "price": 1e30}]));
    assert!(db.columns(&db.table(&stream)).iter().eq(&columns), "the columns changed");
    db.assert_rows(&stream, &["price", "either"], json!([[1.5, "text"], [0.123456789, "5"], [null, null]]));
    let changes = |row: &Row| row.changes().iter().map(|change| change["change"].clone()).collect::<Value>();
    assert_eq!(db.rows_by_id(&stream).iter().map(changes).collect::<Value>(), json!([[], ["TRUNCATED"], ["NULLED"]]));
}

/// Version 2 cut a long name plainly, and put nothing before a leading digit.
fn a_version_2_table_is_found_under_its_own_names(db: &Db) {
    let long = "a".repeat(70);
    for (name, table) in [("2024 sales", "2024_sales"), (&long, &long[..63])] {
        db.execute(&format!(
            r#"CREATE TABLE "{table}" ("1st" bigint, {long:.63} bigint, {VERSION_2}); INSERT INTO "{table}" VALUES (1, 1, {STAMP_2})"#
        ));
        let stream = Stream::new(name).fields([("1st", Kind::Integer), (&long, Kind::Integer)]);
        load_data(db, &stream, json!([{"1st": 2, &long: 3}]));
        db.assert_rows(&Stream::new(table), &["1st", &long[..63]], json!([[1, 1], [2, 3]]));
        assert_eq!(db.columns(&db.locate(None, table)).len(), 6);
    }
    assert_eq!(db.data_tables().len(), 2);
}

fn colliding_columns_of_version_2_are_told_apart_by_case(db: &Db) {
    db.execute(&format!(
        r#"CREATE TABLE older ("Id" bigint, id bigint, a_b bigint, a_b_1 bigint, {VERSION_2});
           CREATE TABLE newer ({VERSION_3}, "Id" bigint, id_1 bigint, a_b bigint, a_b_1 bigint)"#
    ));
    for (table, second) in [("older", "id"), ("newer", "id_1")] {
        let stream = Stream::new(table).fields(["Id", "id", "a b", "a-b"].map(|name| (name, Kind::Integer)));
        load_data(db, &stream, json!([{"Id": 1, "id": 2, "a b": 3, "a-b": 4}]));
        db.assert_rows(&stream, &["Id", second, "a_b", "a_b_1"], json!([[1, 2, 3, 4]]));
        assert_eq!(db.columns(&db.table(&stream)).len(), 8);
    }
}

/// Version 3 never matched a null key to a stored row.
fn duplicate_null_keys_stay_and_gain_no_more(db: &Db) {
    db.execute(&format!(
        "CREATE TABLE people ({VERSION_3}, id bigint, v varchar); INSERT INTO people VALUES ({}, NULL, 'a'), ({}, NULL, 'b')",
        stamp_3("a", 0),
        stamp_3("b", 0),
    ));
    for v in ["c", "d"] {
        load_data(db, &people().dedup(&["id"]), json!([{"id": null, "v": v}]));
        db.assert_rows(&people(), &["v"], json!([["a"], [v]]));
    }
}

/// Holds a record with the id 1 that is not typed yet.
fn version_2_raw_table(db: &Db) -> String {
    let table = format!("{}.{}_raw__stream_people", db.namespace("raw"), db.schema());
    db.execute(&format!(
        r#"CREATE SCHEMA {};
           CREATE TABLE {table} (_airbyte_raw_id varchar PRIMARY KEY, _airbyte_data jsonb,
             _airbyte_extracted_at timestamptz DEFAULT now(), _airbyte_loaded_at timestamptz,
             _airbyte_meta jsonb, _airbyte_generation_id bigint);
           INSERT INTO {table} (_airbyte_raw_id, _airbyte_data) VALUES ('a', '{{"id": 1}}')"#,
        db.namespace("raw"),
    ));
    table
}

fn rows_still_untyped_in_a_raw_table_stop_the_sync(db: &Db) {
    let raw_table = version_2_raw_table(db);
    db.execute(&format!("CREATE TABLE people (id bigint, v varchar, {VERSION_2})"));
    let write = db.sync(&[&people()]).with("raw_data_schema", db.namespace("raw"));
    for _ in 0..2 {
        write.run(records(&people(), [2])).failed("config_error").mentions(&["raw__stream_people", "Airbyte"]);
    }
    assert_no_rows(db, &people());
    db.execute(&format!("UPDATE {raw_table} SET _airbyte_loaded_at = now()"));
    write.run(records(&people(), [2])).succeeded();
    assert_eq!((db.ids(&people()), db.number(&format!("SELECT count(*) FROM {raw_table}"))), (vec![2], 1));
}

fn a_version_2_raw_table_is_carried_on(db: &Db) {
    let raw_table = version_2_raw_table(db);
    let write = db.sync(&[&people()]).with("raw_data_schema", db.namespace("raw")).with("disable_type_dedupe", true);
    write.run(records(&people(), [2])).succeeded();
    assert_eq!(db.number(&format!("SELECT sum((_airbyte_data ->> 'id')::int) FROM {raw_table}")), 1 + 2);
}

/// Holds the id 1, and none of Airbyte's columns.
fn bare_table(db: &Db) {
    let (table, id) = (db.sql_table("people"), db.sql_column("id"));
    db.execute(&format!("CREATE TABLE {table} ({id} {}) {}", db.sql_type(Kind::Integer), db.table_options(&id)));
    db.execute(&format!("INSERT INTO {table} VALUES (1)"));
}

fn missing_airbyte_columns_are_added(db: &Db) {
    bare_table(db);
    load_data(db, &people().generation(3, 0, 20).dedup(&["id"]), json!([{"id": 1, "v": "ours"}]));
    let fields = ["id", "v", "_airbyte_extracted_at", "_airbyte_generation_id", "_airbyte_meta"];
    db.assert_rows(&people(), &fields, json!([[1, "ours", "2024-01-01T00:00:00Z", 3, {"sync_id": 20, "changes": []}]]));
}

fn rows_without_a_generation_are_the_oldest(db: &Db) {
    bare_table(db);
    let refresh = refresh(people(), 1);
    db.sync(&[&refresh]).with("replace_foreign_rows", true).run(completed(&refresh, [2])).succeeded();
    assert_eq!(db.ids(&people()), [2]);
}
