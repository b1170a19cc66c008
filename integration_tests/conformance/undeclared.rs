//! Fields that a stream's schema does not declare.

use crate::support::*;

every_dialect!(
    a_stream_without_properties_keeps_every_field,
    the_schema_decides_unless_the_config_does,
    an_update_replaces_the_kept_fields,
    a_kept_field_can_become_the_key,
    a_respelled_name_fills_its_field_and_is_not_kept_twice,
    kept_fields_are_exact_or_flagged_with_a_bounded_number_of_flags,
);
every_dialect!(needs [Namespaces]: a_raw_table_keeps_them_in_its_data);
every_dialect!(only [redshift]: the_largest_go_when_they_do_not_fit_together);
every_dialect!(only [doris]: a_name_that_json_cannot_hold_is_flagged);

const OVERFLOW: &str = "_airbyte_overflow";

fn keeping(db: &Db, stream: &Stream) -> Write {
    db.sync(&[stream]).with("undeclared_fields", "keep")
}

fn a_stream_without_properties_keeps_every_field(db: &Db) {
    let events = Stream::new("events");
    let data = [r#"{"a":1,"b":{"c":[true]},"n":null}"#, r#"{"a":1,"\u0061":2,"b":3,"b":null}"#, "{}"];
    let outcome = db.sync(&[&events]).run(data.map(|data| events.record(data)));
    assert_eq!(outcome.succeeded().warnings(), [""; 0]);
    db.assert_rows(&events, &[OVERFLOW], json!([[{"a": 1, "b": {"c": [true]}}], [{"a": 2}], [null]]));
}

fn the_schema_decides_unless_the_config_does(db: &Db) {
    let cases = [
        ("auto", "additionalProperties", json!(true), true),
        ("auto", "additionalProperties", json!({"type": "string"}), true),
        ("auto", "patternProperties", json!({"^n": {}}), true),
        ("auto", "additionalProperties", json!(false), false),
        ("keep", "additionalProperties", json!(false), true),
        ("drop", "additionalProperties", json!(true), false),
    ];
    for (number, (setting, keyword, value, is_kept)) in cases.into_iter().enumerate() {
        let stream = simple_stream(&format!("case_{number}"));
        let mut write = db.sync(&[&stream]).with("undeclared_fields", setting);
        write.catalog["streams"][0]["stream"]["json_schema"][keyword] = value;
        let outcome = write.run([stream.record(json!({"id": 1, "nickname": "a"}))]);
        if is_kept {
            assert_eq!(outcome.succeeded().warnings(), [""; 0]);
            db.assert_rows(&stream, &["id", OVERFLOW], json!([[1, {"nickname": "a"}]]));
        } else {
            outcome.succeeded().warned(&["nickname", "undeclared_fields"]);
            assert!(!db.columns(&db.table(&stream)).contains_key(&db.fold(OVERFLOW)));
        }
    }
}

fn an_update_replaces_the_kept_fields(db: &Db) {
    let users = users().dedup(&["id"]);
    db.sync(&[&users]).run(records(&users, [1])).succeeded();
    for data in [[json!({"id": 1, "a": 1}), json!({"id": 2, "a": 2})], [json!({"id": 1, "b": 1}), json!({"id": 2})]] {
        keeping(db, &users).run(data.map(|data| users.record(data))).succeeded();
    }
    db.assert_rows(&users, &["id", OVERFLOW], json!([[1, {"b": 1}], [2, null]]));
}

fn a_kept_field_can_become_the_key(db: &Db) {
    let (bare, users) = (Stream::new("users"), users().dedup(&["id"]));
    db.sync(&[&bare]).run(records(&bare, [1, 2])).succeeded();
    db.sync(&[&users]).run([users.record(json!({"id": 2, "name": "new"}))]).succeeded();
    db.assert_rows(&users, &["id", "name", OVERFLOW], json!([[1, null, {"id": 1}], [2, "new", null]]));
}

fn a_respelled_name_fills_its_field_and_is_not_kept_twice(db: &Db) {
    let users = users().field("userId", Kind::Integer).generation(1, 1, 1);
    let replayed = json!({"id": 1, "userid": 10, "other": 1, "_airbyte_raw_id": "x", "_airbyte_meta": {}});
    let lines = [users.record(replayed), users.record(json!({"id": 2, "userid": 20, "userId": 21}))];
    keeping(db, &users).run(lines).succeeded();
    db.assert_rows(&users, &["userId", OVERFLOW], json!([[10, {"other": 1}], [21, {"userid": 20}]]));
}

fn kept_fields_are_exact_or_flagged_with_a_bounded_number_of_flags(db: &Db) {
    let users = users();
    let deep = |fields| (0..fields).map(|field| format!(r#""f{field}":{},"#, nested(250))).collect::<String>();
    let lines = [1, 100].map(|id| users.record(format!(r#"{{"id":{id},{}"fine":1}}"#, deep(id))));
    keeping(db, &users).run(lines).succeeded().warned(&["did not fit", "101"]);

    db.assert_rows(&users, &[OVERFLOW], json!([[{"fine": 1}], [{"fine": 1}]]));
    let changes: Vec<_> = db.rows_by_id(&users).iter().map(Row::changes).collect();
    assert_eq!((changes[0].len(), &changes[0][0]["field"]), (1, &json!("f0")));
    assert_eq!((changes[1].len(), &changes[1][16]["field"]), (17, &json!(db.fold(OVERFLOW))));
}

fn a_raw_table_keeps_them_in_its_data(db: &Db) {
    let (users, raw_schema) = (users(), db.namespace("raw"));
    let write = keeping(db, &users).with("disable_type_dedupe", true).with("raw_data_schema", raw_schema.as_str());
    write.run([users.record(json!({"nickname": "a", "id": 1}))]).succeeded();
    let table = db.locate_raw(&raw_schema, &format!("{}_raw__stream_users", db.schema()));
    assert_eq!(db.rows_of(&table, &[])[0]["_airbyte_data"], json!({"id": 1, "nickname": "a"}));
}

fn the_largest_go_when_they_do_not_fit_together(db: &Db) {
    let users = users();
    let wide = |id: i64, fields: usize, bytes: usize| {
        let mut data: Value = (0..fields).map(|field| (format!("f{field}"), "x".repeat(bytes))).collect();
        (data["id"], data["name"], data["small"]) = (id.into(), "n".repeat(65_000).into(), 1.into());
        users.record(data)
    };
    keeping(db, &users).run([wide(1, 17, 60_000), wide(2, 20_000, 60)]).succeeded();

    for (row, flags) in db.rows_by_id(&users).iter().zip([1, 17]) {
        assert_eq!((row["name"].text().len(), &row[OVERFLOW].json()["small"]), (65_000, &json!(1)));
        assert_eq!(row.changes().len(), flags);
        assert_eq!(row.changes()[0]["reason"], "DESTINATION_RECORD_SIZE_LIMITATION");
    }
}

fn a_name_that_json_cannot_hold_is_flagged(db: &Db) {
    let (events, long) = (Stream::new("events"), "n".repeat(256));
    db.sync(&[&events]).run([events.record(json!({&long: 1, "a": 2}))]).succeeded();
    db.assert_rows(&events, &[OVERFLOW], json!([[{"a": 2}]]));
    assert_eq!(db.rows(&events)[0].changes()[0]["field"], long);
}
