//! The type that a new column gets.

use super::*;

every_dialect!(
    older_sources_and_singer_taps_get_typed_columns,
    a_big_integer_is_stored_exactly,
    an_unsigned_64_bit_integer_fits_a_wider_column_of_the_users,
);
every_dialect!(only [sqlite]: cycles_and_references_that_multiply_cost_nothing);

fn older_sources_and_singer_taps_get_typed_columns(db: &Db) {
    let instant_or_text = json!({"anyOf": [{"type": "string", "format": "date-time"}, {"type": ["string", "null"]}]});
    let stream = Stream::new("spelled")
        .field_with_schema("price", Kind::Number, json!({"type": ["null", "string"], "airbyte_type": "decimal"}))
        .field_with_schema("tax", Kind::Number, json!({"type": ["string", "number"], "format": "singer.decimal"}))
        .field_with_schema("day", Kind::Date, json!({"type": "date"}))
        .field_with_schema("wall", Kind::Timestamp, json!({"type": ["null", "timestamp_without_timezone"]}))
        .field_with_schema("seen", Kind::TimestampTz, instant_or_text)
        .field_with_schema("state", Kind::Text, json!({"enum": ["open", "closed", null]}))
        .field_with_schema("due", Kind::Date, json!({"$ref": "#/properties/day"}));
    let data = json!({
        "price": "1.25", "tax": "0.5", "day": "2024-01-31", "wall": "2024-01-31 10:00:00",
        "seen": "2024-01-31T10:00:00+01:00", "state": "open", "due": "2024/02/01",
    });
    for _ in 0..2 {
        load(db, &stream, json!([data]));
        assert_types(db, &stream);
    }
    let row = json!([1.25, 0.5, "2024-01-31", "2024-01-31T09:00:00Z", "open", "2024-02-01"]);
    db.assert_rows(&stream, &["price", "tax", "day", "seen", "state", "due"], json!([row, row]));
}

/// No float holds it. SQLite has no wider integer than 64 bits.
fn a_big_integer_is_stored_exactly(db: &Db) {
    let big = if db.dialect() == "sqlite" { i64::MAX as u64 } else { u64::MAX };
    let schema = |name| json!({"type": name, "airbyte_type": "big_integer"});
    let stream = Stream::new("big").field_with_schema("a", Kind::Number, schema("string"));
    let stream = stream.field_with_schema("b", Kind::Number, schema("integer"));
    for _ in 0..2 {
        load(db, &stream, json!([{"a": big.to_string(), "b": big}]));
    }
    db.assert_rows(&stream, &["a", "b"], json!([[big, big], [big, big]]));
}

fn an_unsigned_64_bit_integer_fits_a_wider_column_of_the_users(db: &Db) {
    let schema = json!({"type": "number", "airbyte_type": "integer"});
    let stream = |name| Stream::new(name).field_with_schema("id", Kind::Integer, schema.clone());
    // Snowflake's integers have 38 digits.
    if db.dialect() != "snowflake" {
        let narrow = stream("narrow");
        let outcome = db.sync(&[&narrow]).run([narrow.record(json!({"id": u64::MAX}))]);
        outcome.succeeded().warned(&["did not fit", "wider type"]);
    }

    let (wide, id) = (stream("wide").dedup(&["id"]), db.sql_column("id"));
    let sql_type = if db.dialect() == "sqlite" { "TEXT" } else { "decimal(20,0)" };
    db.execute(&format!("CREATE TABLE {} ({id} {sql_type}) {}", db.sql_table("wide"), db.table_options(&id)));
    load(db, &wide, json!([{"id": u64::MAX}, {"id": u64::MAX - 1}, {"id": u64::MAX}]));
    let stored = db.query(&format!("SELECT {id} FROM {} ORDER BY 1", db.sql_table("wide")));
    assert_eq!(stored, [u64::MAX - 1, u64::MAX].map(|id| [Some(id.to_string())]));
}

fn cycles_and_references_that_multiply_cost_nothing(db: &Db) {
    let to = |name: &str| json!({"$ref": format!("#/$defs/{name}")});
    let mut definitions = json!({"loop": {"anyOf": [to("loop"), to("loop")]}, "0": {"type": "integer"}});
    for level in 1..=25 {
        definitions[level.to_string()] = json!({"allOf": vec![to(&(level - 1).to_string()); 10]});
    }
    let schema = json!({
        "$defs": definitions,
        "allOf": [{"$ref": "#"}, to("loop"), to("25")],
        "properties": {"id": to("25"), "looped": to("loop")},
    });
    let stream = Stream::new("odd").field("id", Kind::Integer).field("looped", Kind::Json);
    load_by(with_root(db, &stream, schema), &stream, json!([{"id": "1", "looped": [1]}]));
    db.assert_rows(&stream, &["id", "looped"], json!([[1, [1]]]));
}
