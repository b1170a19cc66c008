//! Keys and cursors that the schema leaves out, or gives several types.

use super::*;

every_dialect!(
    a_key_of_several_scalar_types_is_text,
    an_undeclared_key_and_cursor_get_columns,
    an_undeclared_key_finds_the_rows_that_were_appended,
    an_undeclared_nested_key_finds_the_rows_that_were_appended,
    a_key_that_leaves_the_schema_keeps_its_column,
);

const OVERFLOW: &str = "_airbyte_overflow";

fn a_key_of_several_scalar_types_is_text(db: &Db) {
    let users = users().field_with_schema("id", Kind::Text, json!({"type": ["null", "integer", "string"]}));
    load(db, &users.clone().dedup(&["id"]), json!([{"id": 1, "name": "old"}, {"id": "1", "name": "new"}]));
    load(db, &users, json!([{"id": 2, "name": "old"}]));
    load(db, &users.clone().dedup(&["id"]), json!([{"id": "2", "name": "new"}]));
    db.assert_rows(&users, &["id", "name"], json!([["1", "new"], ["2", "new"]]));
}

fn an_undeclared_key_and_cursor_get_columns(db: &Db) {
    let stream = Stream::new("users").field("name", Kind::Text).dedup(&["id"]).cursor("version");
    // Snowflake's emulator orders a VARIANT by its text.
    let newest = if db.dialect() == "snowflake" { 90 } else { 10 };
    load(db, &stream, json!([{"id": 1, "version": newest, "name": "new"}, {"id": "1", "version": 9, "name": "old"}]));
    load(db, &stream, json!([{"id": 1, "version": 8, "name": "older"}, {"id": "a", "name": "other"}]));
    db.assert_rows(&stream, &["id", "name"], json!([["1", "new"], ["a", "other"]]));
}

fn an_undeclared_key_finds_the_rows_that_were_appended(db: &Db) {
    let (bare, keyed) = (Stream::new("events"), Stream::new("events").dedup(&["id"]));
    for id in [1, 2] {
        load(db, &bare, json!([{"id": id, "v": "appended"}]));
        load(db, &keyed, json!([{"id": id.to_string(), "v": "updated"}]));
    }
    db.assert_rows(&keyed, &["id", OVERFLOW], json!([["1", {"v": "updated"}], ["2", {"v": "updated"}]]));
}

fn an_undeclared_nested_key_finds_the_rows_that_were_appended(db: &Db) {
    let (bare, keyed) = (Stream::new("events"), Stream::new("events").dedup(&["owner.id"]));
    load(db, &bare, json!([{"owner": {"id": 1}, "v": "appended"}]));
    load(db, &keyed, json!([{"owner": {"id": "1"}, "v": "updated"}]));
    db.assert_rows(&keyed, &["_airbyte_path_owner_id", OVERFLOW], json!([["1", {"v": "updated"}]]));
}

fn a_key_that_leaves_the_schema_keeps_its_column(db: &Db) {
    load(db, &users().dedup(&["id"]), json!([{"id": 1, "name": "old"}]));
    load(db, &Stream::new("users").field("name", Kind::Text).dedup(&["id"]), json!([{"id": 1, "name": "new"}]));
    assert_types(db, &users());
    db.assert_rows(&users(), &["id", "name"], json!([[1, "new"]]));
}
