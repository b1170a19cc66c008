//! Where a schema declares its fields.

use super::*;

every_dialect!(a_root_may_be_a_reference_or_an_array_with_properties);

fn a_root_may_be_a_reference_or_an_array_with_properties(db: &Db) {
    let properties = json!({"id": {"type": "integer"}, "name": {"type": "string"}});
    let roots = [
        json!({"$ref": "#/definitions/user", "definitions": {"user": {"type": "object", "properties": properties}}}),
        json!({"type": "array", "properties": properties}),
        json!({"type": ["null", "array"], "items": {"type": "object", "properties": properties}}),
    ];
    for (number, root) in roots.into_iter().enumerate() {
        let stream = simple_stream(&format!("root_{number}")).dedup(&["id"]);
        load_by(with_root(db, &stream, root), &stream, json!([{"id": 1, "name": "old"}, {"id": 1, "name": "new"}]));
        db.assert_rows(&stream, &["id", "name"], json!([[1, "new"]]));
    }
}
