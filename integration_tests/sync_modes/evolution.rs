//! A table follows its stream's schema without losing a value.

use super::fixtures::*;
use crate::support::*;

every_dialect!(
    a_new_field_adds_a_nullable_column,
    columns_outside_the_catalog_keep_their_values,
    a_column_widens_and_never_narrows,
    a_changed_type_widens_to_one_that_holds_every_old_value,
    a_field_in_the_overflow_column_can_become_the_key,
);
every_dialect!(only [postgres]:
    a_zoneless_timestamp_widens_as_utc_whatever_the_session_zone,
);
every_dialect!(only [doris]: a_number_is_not_widened_to_json_that_would_round_it);
every_dialect!(only [sqlite]: a_view_survives_a_change_of_type);

fn with_v(kind: Kind) -> Stream {
    people().field("v", kind)
}

fn a_new_field_adds_a_nullable_column(db: &Db) {
    load(db, &people(), [1]);
    let wider = people().fields(Kind::ALL.map(|kind| (format!("new_{kind:?}").to_lowercase(), kind)));
    load_data(db, &wider, json!([{"id": 2, "new_integer": 7}]));
    db.assert_rows(&wider, &["id", "new_integer", "new_object"], json!([[1, null, null], [2, 7, null]]));
    let columns = db.columns(&db.table(&wider));
    for (field, kind) in &wider.kinds {
        assert_eq!(columns[&db.fold(field)], db.sql_type(*kind));
    }
}

fn columns_outside_the_catalog_keep_their_values(db: &Db) {
    load_data(db, &people(), json!([{"id": 1, "v": "history"}, {"id": 2, "v": "history"}]));
    let (table, note) = (db.sql_table("people"), db.sql_column("note"));
    db.execute(&format!("ALTER TABLE {table} ADD COLUMN {note} {}", db.sql_type(Kind::Text)));
    db.execute(&format!("UPDATE {table} SET {note} = 'mine'"));
    let narrower = Stream::new("people").field("id", Kind::Integer);
    load(db, &narrower, [3]);
    load(db, &narrower.clone().dedup(&["id"]), [2]);
    let expected = json!([[1, "history", "mine"], [2, "history", "mine"], [3, null, null]]);
    db.assert_rows(&people(), &["id", "v", "note"], expected);
    load(db, &narrower.overwrite(), [4]);
    db.assert_rows(&people(), &["id", "v", "note"], json!([[4, null, null]]));
}

fn a_column_widens_and_never_narrows(db: &Db) {
    let steps = [
        (Kind::Integer, json!(12), Kind::Integer, json!([[12]])),
        (Kind::Number, json!(1.5), Kind::Number, json!([[12], [1.5]])),
        (Kind::Integer, json!(3), Kind::Number, json!([[12], [1.5], [3]])),
        (Kind::Text, json!("abc"), Kind::Text, json!([["12"], ["1.5"], ["3"], ["abc"]])),
        (Kind::Integer, json!(4), Kind::Text, json!([["12"], ["1.5"], ["3"], ["abc"], ["4"]])),
    ];
    for (declared, value, column, expected) in steps {
        load_data(db, &with_v(declared), json!([{"v": value}]));
        // Snowflake's FLOAT would round stored integers.
        let is_decimal = db.dialect() == "snowflake" && column == Kind::Number;
        let sql_type = if is_decimal { "NUMBER(38,9)" } else { db.sql_type(column) };
        assert_eq!(db.columns(&db.table(&people()))[&db.fold("v")], sql_type);
        db.assert_rows(&with_v(column), &["v"], expected);
    }
    assert!(db.rows(&people()).iter().all(|row| row.changes().is_empty()));
}

fn a_changed_type_widens_to_one_that_holds_every_old_value(db: &Db) {
    use Kind::*;
    // The old and the new type, the column that holds both, and each value as sent and then as stored.
    let cases = [
        (Boolean, Integer, Text, json!([true, 5]), json!(["true", "5"])),
        (Integer, Boolean, Text, json!([9007199254740993_i64, false]), json!(["9007199254740993", "false"])),
        (
            Date,
            Timestamp,
            Timestamp,
            json!(["2024-01-31", "2024-02-01T10:00:00"]),
            json!(["2024-01-31T00:00:00", "2024-02-01T10:00:00"]),
        ),
        (
            Timestamp,
            TimestampTz,
            TimestampTz,
            json!(["2024-01-31T10:00:00.5", "2024-01-31T10:00:00+01:00"]),
            json!(["2024-01-31T10:00:00.5Z", "2024-01-31T09:00:00Z"]),
        ),
        (
            TimestampTz,
            Date,
            TimestampTz,
            json!(["2024-01-31T10:00:00Z", "2024-02-01"]),
            json!(["2024-01-31T10:00:00Z", "2024-02-01T00:00:00Z"]),
        ),
        (Date, Integer, Text, json!(["2024-01-31", 5]), json!(["2024-01-31", "5"])),
        (Text, Object, Json, json!(["{\"a\": 1", {"a": 1}]), json!(["{\"a\": 1", {"a": 1}])),
        (Integer, Array, Json, json!([5, [5]]), json!([5, [5]])),
        (Boolean, Json, Json, json!([true, "true"]), json!([true, "true"])),
        (Object, Text, Json, json!([{"a": 1}, "12"]), json!([{"a": 1}, "12"])),
        (Object, Array, Json, json!([{"a": 1}, [1]]), json!([{"a": 1}, [1]])),
    ];
    let field = |number: usize| format!("v{number}");
    let stream = |kinds: Vec<Kind>| people().fields(kinds.into_iter().enumerate().map(|(at, kind)| (field(at), kind)));
    for side in [0, 1] {
        let mut data = json!({"id": side});
        cases.iter().enumerate().for_each(|(at, case)| data[field(at)] = case.3[side].clone());
        load_data(db, &stream(cases.iter().map(|case| [case.0, case.1][side]).collect()), json!([data, {"id": 2}]));
    }
    let rows = db.rows_by_id(&stream(cases.iter().map(|case| case.2).collect()));
    for (at, (old, new, _, _, stored)) in cases.iter().enumerate() {
        let found: Value = rows.iter().map(|row| row[&field(at)].json()).collect();
        assert_eq!(found, json!([stored[0], stored[1], null, null]), "from {old:?} to {new:?}");
    }
}

fn a_field_in_the_overflow_column_can_become_the_key(db: &Db) {
    let wide =
        people().fields((0..2100).map(|number| (format!("f{number}"), Kind::Boolean))).field("last", Kind::Integer);
    load_data(db, &wide, json!([{"id": 1, "last": 7}, {"id": 2, "last": 8}]));
    load_data(db, &wide.clone().dedup(&["last"]), json!([{"id": 3, "last": 7}]));
    db.assert_rows(&wide, &["id", "last"], json!([[2, 8], [3, 7]]));
}

fn table_with_views(db: &Db) {
    load_data(db, &with_v(Kind::Integer), json!([{"id": 1, "v": 5}]));
    db.execute(
        "CREATE VIEW of_values AS SELECT v FROM people; CREATE VIEW on_top AS SELECT v FROM of_values;
         CREATE VIEW of_ids AS SELECT id FROM people",
    );
}

fn a_zoneless_timestamp_widens_as_utc_whatever_the_session_zone(db: &Db) {
    let (role, schema) = (db.namespace("west"), db.schema());
    db.execute(&format!(
        "CREATE ROLE {role} LOGIN PASSWORD 'west'; GRANT ALL ON SCHEMA {schema} TO {role};
         ALTER ROLE {role} SET TimeZone = 'America/Los_Angeles'; ALTER ROLE {role} SET DateStyle = 'German'"
    ));
    let run = |stream: &Stream, data: Value| {
        let write = db.sync(&[stream]).with("username", role.as_str()).with("password", "west");
        write.run([stream.record(data)]).succeeded();
    };
    let before = with_v(Kind::Timestamp).field("day", Kind::Date);
    run(&before, json!({"v": "2024-03-10T02:30:00", "day": "2024-01-31"}));
    let after = with_v(Kind::TimestampTz).field("day", Kind::Text);
    run(&after, json!({}));
    db.assert_rows(&after, &["v", "day"], json!([["2024-03-10T02:30:00Z", "2024-01-31"], [null, null]]));
}

fn a_view_survives_a_change_of_type(db: &Db) {
    table_with_views(db);
    load_data(db, &people(), json!([{"id": 2, "v": "007"}]));
    assert_eq!(db.query("SELECT v FROM on_top ORDER BY v").concat(), [Some("007".to_owned()), Some("5".to_owned())]);
}

fn a_number_is_not_widened_to_json_that_would_round_it(db: &Db) {
    let (before, after) = (with_v(Kind::Number), with_v(Kind::Json));
    let data = [r#"{"id":1,"v":-1.5}"#, r#"{"id":2,"v":1234567890.123456789}"#];
    db.sync(&[&before]).run(data.map(|data| before.record(data))).succeeded();
    db.sync(&[&after]).run(records(&after, [3])).failed("config_error").mentions(&["\"v\"", "15 digits"]);
    db.execute(&format!("DELETE FROM {} WHERE id = 2", db.sql_table("people")));
    load(db, &after, [3]);
    db.assert_rows(&after, &["id", "v"], json!([[1, -1.5], [3, null]]));
}
