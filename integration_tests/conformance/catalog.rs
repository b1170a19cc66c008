use crate::support::*;

every_dialect!(
    a_catalog_may_have_a_byte_order_mark_explicit_nulls_and_unknown_keys,
    an_invalid_catalog_is_refused_before_anything_is_created,
    a_catalog_file_that_cannot_be_read_is_named,
    a_schema_may_be_very_deep_or_hold_any_number,
    json_schemas_give_the_types_that_airbyte_gives,
);
every_dialect!(only [sqlite]: the_output_of_discover_is_recognised);

fn a_catalog_may_have_a_byte_order_mark_explicit_nulls_and_unknown_keys(db: &Db) {
    let keys = ["cursor_field", "primary_key", "generation_id", "minimum_generation_id", "sync_id"];
    let users = keys.iter().fold(users(), |users, key| users.set(key, Value::Null)).set("from_the_future", true);
    let mut catalog = catalog(&[&users]);
    catalog["streams"][0]["stream"]["namespace"] = Value::Null;

    let mut write =
        Connector::new(&["write"]).config(&db.config()).file("catalog", format!("\u{feff}{catalog:#}")).start();
    write.send(records(&users, [1]));
    write.close().succeeded();
    assert_eq!(db.ids(&users), [1]);
}

fn an_invalid_catalog_is_refused_before_anything_is_created(db: &Db) {
    let (good, users) = (simple_stream("good"), users());
    let with_schema = |schema: Value| {
        let mut catalog = catalog(&[&good, &users]);
        catalog["streams"][1]["stream"]["json_schema"] = schema;
        catalog
    };
    let catalogs: [(Value, &[&str]); 6] = [
        (catalog(&[&good, &users, &users]), &["users", "twice"]),
        (catalog(&[&good, &users.clone().set("destination_sync_mode", "upsert")]), &["upsert", "append_dedup"]),
        (with_schema(json!({"type": "array"})), &["users", "json_schema"]),
        (with_schema(json!({"type": "object", "properties": ["id"]})), &["users", "properties"]),
        // What `discover` prints, before anyone has configured it.
        (json!({"streams": [{"name": "users", "json_schema": {}}]}), &["configured catalog"]),
        (json!({}), &["streams"]),
    ];
    for (catalog, words) in catalogs {
        Write::new(db.config(), catalog).run(records(&good, [1])).failed("config_error").mentions(words);
    }
    assert_eq!(db.tables(), [""; 0]);
}

fn a_catalog_file_that_cannot_be_read_is_named(db: &Db) {
    let write = Connector::new(&["write"]).config(&db.config());
    let absent = write.clone().argument("--catalog").argument("absent.json");
    absent.run().failed("config_error").mentions(&["catalog", "absent.json"]);
    write.file("catalog", "{\n\"streams\": [,").run().failed("config_error").mentions(&["catalog", "JSON", "line 2"]);
}

fn a_schema_may_be_very_deep_or_hold_any_number(db: &Db) {
    let stream = Stream::new("odd")
        .field_with_schema("size", Kind::Number, json!({"anyOf": [{"type": "number", "maximum": "HUGE"}]}))
        .field_with_schema("tree", Kind::Object, json!({"type": "object", "properties": {"child": "DEEP"}}));
    let deep = r#"{"properties":{"child":"#.repeat(500) + "{}" + &"}}".repeat(500);
    let catalog = catalog(&[&stream]).to_string().replace(r#""HUGE""#, "1e999").replace(r#""DEEP""#, &deep);
    let mut write = Connector::new(&["write"]).config(&db.config()).file("catalog", catalog).start();
    write.send([stream.record(json!({"size": "1.5", "tree": {"child": {}}}))]);
    write.close().succeeded();
    db.assert_rows(&stream, &["size", "tree"], json!([[1.5, {"child": {}}]]));
}

fn json_schemas_give_the_types_that_airbyte_gives(db: &Db) {
    let well_known = |name: &str| json!({"$ref": format!("WellKnownTypes.json#/definitions/{name}")});
    let schemas = [
        (Kind::Text, json!({"type": "string", "format": "email", "maxLength": 3})),
        (Kind::Text, json!({"type": "string", "airbyte_type": "timestamp_with_timezone"})),
        (Kind::Text, well_known("BinaryData")),
        (Kind::Integer, json!({"type": "number", "airbyte_type": "integer"})),
        (Kind::Integer, json!({"oneOf": [{"type": "null"}, {"type": "integer"}]})),
        (Kind::Integer, well_known("Integer")),
        (Kind::Number, json!({"type": ["number", "null"], "airbyte_type": "big_number"})),
        (Kind::TimestampTz, json!({"type": "string", "format": "date-time"})),
        (Kind::Timestamp, well_known("TimestampWithoutTimezone")),
        (Kind::TimeTz, json!({"type": "string", "format": "time"})),
        (Kind::Date, json!({"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}]})),
        (Kind::Object, json!({"properties": {"inner": {"type": "integer"}}})),
        (Kind::Array, json!({"type": "array", "items": {"type": "integer"}})),
        (Kind::Json, json!({"type": ["string", "integer"]})),
        (Kind::Json, json!({"type": "null"})),
        (Kind::Json, json!({"type": "mystery"})),
        (Kind::Json, json!(true)),
    ];
    let declare = |stream: Stream, (number, (kind, schema)): (usize, &(Kind, Value))| {
        stream.field_with_schema(&format!("f{number}"), *kind, schema.clone())
    };
    let stream = schemas.iter().enumerate().fold(Stream::new("typed"), declare);
    db.sync(&[&stream]).run([stream.record("{}")]).succeeded();

    let columns = db.columns(&db.table(&stream));
    for ((field, kind), (_, schema)) in stream.kinds.iter().zip(&schemas) {
        assert_eq!(columns[&db.fold(field)], db.sql_type(*kind), "{schema}");
    }
}

fn the_output_of_discover_is_recognised(db: &Db) {
    let found = json!({"streams": [{"name": "users", "json_schema": {}}]});
    let (message, log) = (json!({"type": "CATALOG", "catalog": found}), json!({"type": "LOG"}));
    for catalog in [found.to_string(), message.to_string(), format!("{log}\n{message}\n")] {
        let write = Connector::new(&["write"]).config(&db.config()).file("catalog", catalog);
        write.run().failed("config_error").mentions(&["discover", "destination_sync_mode"]);
    }
}
