//! A column that has the type which Airbyte's connectors and release 0.1.0 give its field stays as it is.

use super::*;

every_dialect!(
    a_column_keeps_its_type_and_takes_what_it_took,
    a_text_or_json_key_and_cursor_go_on_merging,
    a_column_widens_when_its_field_really_changes,
);

/// The stream with the plainest schema for each field's kind, which makes the columns that 0.1.0 made.
fn as_before(stream: &Stream) -> Stream {
    stream.clone().fields(stream.kinds.clone())
}

fn a_column_keeps_its_type_and_takes_what_it_took(db: &Db) {
    let stream = Stream::new("kept")
        .field_with_schema("price", Kind::Text, json!({"type": "string", "format": "singer.decimal"}))
        .field_with_schema("day", Kind::Json, json!({"type": "date"}))
        .field_with_schema("tags", Kind::Json, json!({"items": {}}))
        .field_with_schema("big", Kind::Integer, json!({"type": "integer", "airbyte_type": "big_integer"}));
    let data = json!([{"price": "n/a", "day": "soon", "tags": {}, "big": 1}]);
    load(db, &as_before(&stream), data.clone());
    load(db, &stream, data);
    assert_types(db, &stream);
    let row = json!(["n/a", "soon", {}, 1]);
    db.assert_rows(&stream, &["price", "day", "tags", "big"], json!([row, row]));
}

fn a_text_or_json_key_and_cursor_go_on_merging(db: &Db) {
    let cursors = [
        (Kind::Text, json!({"type": "string", "format": "datetime"})),
        (Kind::Text, json!({"type": "string", "airbyte_type": "big_integer"})),
        (Kind::Json, json!({"anyOf": [{"type": "string", "format": "date-time"}, {"type": "string"}]})),
    ];
    for (number, (kind, schema)) in cursors.into_iter().enumerate() {
        let stream = simple_stream(&format!("kept_{number}")).field_with_schema("at", kind, schema);
        let stream = stream.field_with_schema("id", Kind::Json, json!({"type": ["integer", "string"]}));
        let stream = stream.dedup(&["id"]).cursor("at");
        load(db, &as_before(&stream), json!([{"id": 1, "at": "a", "name": "old"}]));
        load(db, &stream, json!([{"id": 1, "at": "b", "name": "new"}]));
        assert_types(db, &stream);
        db.assert_rows(&stream, &["id", "at", "name"], json!([[1, "b", "new"]]));
    }
}

fn a_column_widens_when_its_field_really_changes(db: &Db) {
    let stream = |kind, values| Stream::new("sizes").field_with_schema("size", kind, json!({"enum": values}));
    load(db, &stream(Kind::Integer, json!([1, 2])), json!([{"size": 1}]));
    assert_types(db, &stream(Kind::Integer, json!([])));
    let wider = stream(Kind::Number, json!([1, 1.5]));
    load(db, &wider, json!([{"size": 1.5}]));
    db.assert_rows(&wider, &["size"], json!([[1], [1.5]]));
}
