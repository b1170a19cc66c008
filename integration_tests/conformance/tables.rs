use std::collections::HashSet;

use crate::support::*;

every_dialect!(
    a_table_has_our_four_columns_and_then_one_for_each_field,
    a_row_says_when_and_by_which_sync_it_was_extracted,
    an_emitted_at_that_only_makes_sense_in_seconds_is_read_so,
    missing_generation_and_sync_ids_count_as_zero,
    appending_keeps_earlier_rows_and_repeats,
    a_stream_without_fields_or_without_records_gets_its_table,
    an_absent_field_is_null_even_if_required,
    the_last_of_a_repeated_field_is_stored,
    undeclared_fields_are_left_out_with_one_warning_a_stream,
    a_lower_cased_and_cleaned_name_fills_its_declared_field,
    a_field_is_filled_under_pyairbytes_spelling_but_not_by_another_word,
    two_processes_may_append_to_one_new_table,
);
every_dialect!(needs [Namespaces]:
    streams_of_one_name_in_two_namespaces_stay_apart,
    a_raw_table_holds_each_record_as_one_json_value,
);

const OWN_COLUMNS: [&str; 4] = ["_airbyte_raw_id", "_airbyte_extracted_at", "_airbyte_meta", "_airbyte_generation_id"];

fn a_table_has_our_four_columns_and_then_one_for_each_field(db: &Db) {
    let stream = Stream::new("typed").fields(Kind::ALL.map(|kind| (format!("a_{kind:?}").to_lowercase(), kind)));
    db.sync(&[&stream]).run([stream.record("{}")]).succeeded();

    let columns: Vec<(String, String)> = db.columns(&db.table(&stream)).into_iter().collect();
    let (own, fields) = columns.split_at(4);
    assert_eq!(own.iter().map(|(name, _)| name.clone()).collect::<Vec<_>>(), OWN_COLUMNS.map(|name| db.fold(name)));
    let expected: Vec<_> =
        stream.kinds.iter().map(|(field, kind)| (db.fold(field), db.sql_type(*kind).to_owned())).collect();
    assert_eq!(fields, expected);
    assert_eq!((db.data_tables(), db.staging_tables()), (vec![db.table(&stream).name], vec![]));
}

fn a_row_says_when_and_by_which_sync_it_was_extracted(db: &Db) {
    let users = users().generation(3, 0, 42);
    db.sync(&[&users]).run([users.record_at(json!({"id": 1}), EMITTED_AT + 1)]).succeeded();
    db.assert_rows(&users, &OWN_COLUMNS[1..], json!([["2024-01-01T00:00:00.001Z", {"sync_id": 42, "changes": []}, 3]]));
}

fn an_emitted_at_that_only_makes_sense_in_seconds_is_read_so(db: &Db) {
    let (users, cases) = (
        users(),
        [
            (978_307_199, "1970-01-12T07:45:07.199Z"),
            (978_307_200, "2001-01-01T00:00:00Z"),
            (1_704_067_200, "2024-01-01T00:00:00Z"),
            (94_694_399_999, "4970-09-29T23:59:59Z"),
            (94_694_400_000, "1973-01-01T00:00:00Z"),
        ],
    );
    let outcome = db.sync(&[&users]).run(cases.map(|(emitted_at, _)| users.record_at("{}", emitted_at)));
    assert_eq!(outcome.succeeded().warnings(), [""; 0]);
    db.assert_rows(&users, &OWN_COLUMNS[1..2], cases.iter().map(|(_, stored)| json!([stored])).collect());
}

fn missing_generation_and_sync_ids_count_as_zero(db: &Db) {
    let users = users();
    db.sync(&[&users]).run(records(&users, [1])).succeeded();
    db.assert_rows(&users, &OWN_COLUMNS[2..], json!([[{"sync_id": 0, "changes": []}, 0]]));
}

fn appending_keeps_earlier_rows_and_repeats(db: &Db) {
    // A key means nothing to an append.
    let users = users().set("primary_key", json!([["id"]]));
    db.sync(&[&users]).run(records(&users, [1, 1, 2])).succeeded();
    db.sync(&[&users]).run(records(&users, [2, 3])).succeeded();

    assert_eq!(db.ids(&users), [1, 1, 2, 2, 3]);
    let raw_id = |row: &Row| uuid::Uuid::parse_str(&row["_airbyte_raw_id"].text()).unwrap();
    let raw_ids: HashSet<_> = db.rows(&users).iter().map(raw_id).collect();
    assert!(raw_ids.len() == 5 && raw_ids.iter().all(|id| id.get_version_num() == 7), "{raw_ids:?}");
}

fn a_stream_without_fields_or_without_records_gets_its_table(db: &Db) {
    let (bare, quiet) = (Stream::new("bare"), simple_stream("quiet"));
    db.sync(&[&bare, &quiet]).run([bare.record("{}"), bare.record("{}")]).succeeded();
    assert_eq!((db.count(&bare), db.columns(&db.table(&bare)).len()), (2, 5));
    assert_eq!((db.count(&quiet), db.columns(&db.table(&quiet)).len()), (0, 6));
}

fn an_absent_field_is_null_even_if_required(db: &Db) {
    let users = users().field_with_schema("name", Kind::Text, json!({"type": "string", "default": "nobody"}));
    let mut write = db.sync(&[&users]);
    write.catalog["streams"][0]["stream"]["json_schema"]["required"] = json!(["id", "name"]);
    write.run([users.record(json!({"id": 1, "name": "a"})), users.record(json!({"id": 2}))]).succeeded();

    db.assert_rows(&users, &["id", "name"], json!([[1, "a"], [2, null]]));
    assert!(db.rows(&users).iter().all(|row| row.changes().is_empty()));
}

fn the_last_of_a_repeated_field_is_stored(db: &Db) {
    let users = users();
    db.sync(&[&users]).run([users.record(r#"{"id":"x","name":"a","id":2,"name":null}"#)]).succeeded();
    db.assert_rows(&users, &["id", "name"], json!([[2, null]]));
    assert_eq!(db.rows(&users)[0].changes(), [Value::Null; 0]);
}

fn undeclared_fields_are_left_out_with_one_warning_a_stream(db: &Db) {
    let (users, orders) = (users(), simple_stream("orders"));
    let lines = [
        users.record(json!({"id": 1, "nickname": "a"})),
        orders.record(json!({"id": 1, "coupon": "b"})),
        users.record(json!({"shoe_size": 40, "id": 2, "nickname": "c"})),
    ];
    let outcome = db.sync(&[&users, &orders]).run(lines);

    outcome.succeeded().warned(&["users", "nickname", "shoe_size"]).warned(&["orders", "coupon"]);
    assert_eq!(outcome.warnings().len(), 2, "{outcome:?}");
    assert_eq!(db.data_columns(&db.table(&users)), ["id", "name"].map(|field| db.fold(field)));
    db.assert_rows(&users, &["id", "name"], json!([[1, null], [2, null]]));
}

fn a_lower_cased_and_cleaned_name_fills_its_declared_field(db: &Db) {
    let fields = ["id", "First Name", "userId", "Twin", "TWIN"];
    let stream = Stream::new("people").fields(fields.map(|field| (field, Kind::Integer)));
    let lines = [
        stream.record(json!({"id": 1, "first_name": 10, "userid": 20})),
        // The declared field is not absent here, whichever comes first.
        stream.record(json!({"id": 2, "userid": 21, "userId": 22, "First Name": null, "first_name": 11})),
        // Two declared fields match.
        stream.record(json!({"id": 3, "twin": 30})),
    ];
    db.sync(&[&stream]).run(lines).succeeded().warned(&["twin"]);

    let columns = db.data_columns(&db.table(&stream));
    let expected = json!([[1, 10, 20, null, null], [2, null, 22, null, null], [3, null, null, null, null]]);
    db.assert_rows(&stream, &columns.iter().map(String::as_str).collect::<Vec<_>>(), expected);
}

fn a_field_is_filled_under_pyairbytes_spelling_but_not_by_another_word(db: &Db) {
    let fields = ["Größe", "Café", "Unit  Price", "住所", "Цена"];
    let stream = Stream::new("items").fields(fields.map(|field| (field, Kind::Integer)));
    let data = json!({"gr__e": 1, "caf_": 2, "unit__price": 3, "電話": 4, "цена": 5});
    db.sync(&[&stream]).run([stream.record(data)]).succeeded().warned(&["電話"]);

    let columns = db.data_columns(&db.table(&stream));
    db.assert_rows(&stream, &columns.iter().map(String::as_str).collect::<Vec<_>>(), json!([[1, 2, 3, null, 5]]));
}

fn two_processes_may_append_to_one_new_table(db: &Db) {
    let users = users();
    let write = db.sync(&[&users]).with("max_rows_per_insert", 40);
    let mut both = [write.start(), write.start()];
    both[0].send(records(&users, 1..=200));
    both[1].send(records(&users, 201..=400));
    for running in both {
        running.close().succeeded();
    }
    assert_eq!(db.ids(&users), (1..=400).collect::<Vec<_>>());
    assert_eq!(db.data_tables(), [db.table(&users).name]);
}

fn streams_of_one_name_in_two_namespaces_stay_apart(db: &Db) {
    let (plain, crm, shop) =
        (users(), users().namespace(&db.namespace("crm")), users().namespace(&db.namespace("shop")));
    let lines = [records(&plain, [1]), records(&crm, [2, 3]), records(&shop, [4]), vec![crm.state(1)]];
    let outcome = db.sync(&[&plain, &crm, &shop]).run(lines.concat());

    assert_eq!(outcome.succeeded().counts(), [(2, 0)]);
    assert_eq!([db.ids(&plain), db.ids(&crm), db.ids(&shop)], [vec![1], vec![2, 3], vec![4]]);
}

fn a_raw_table_holds_each_record_as_one_json_value(db: &Db) {
    let (users, raw_schema) = (users().field("tags", Kind::Array).dedup(&["id"]), db.namespace("raw"));
    let data = [json!({"id": 1, "name": "a", "tags": ["x"]}), json!({"id": 1, "name": ""})];
    let write = db.sync(&[&users]).with("disable_type_dedupe", true).with("raw_data_schema", raw_schema.as_str());
    write.run(data.iter().map(|data| users.record(data))).succeeded();

    let longest_run = db.schema().split(|letter| letter != '_').map(str::len).max().unwrap().max(1);
    let name = format!("{}_raw{}stream_users", db.schema(), "_".repeat(longest_run + 1));
    let table = db.locate_raw(&raw_schema, &name);
    let rows = db.rows_of(&table, &[]);
    assert_eq!(
        rows.iter().map(|row| row["_airbyte_data"].clone()).collect::<HashSet<_>>(),
        data.map(Cell::from).into()
    );
    assert!(rows.iter().all(
        |row| row["_airbyte_loaded_at"].is_null() && row["_airbyte_extracted_at"] == json!("2024-01-01T00:00:00Z")
    ));
    assert_eq!(db.columns(&table).len(), 6);
    assert!(db.columns(&db.table(&users)).is_empty(), "there is no typed table beside it");
}
