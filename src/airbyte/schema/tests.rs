use serde_json::{Value, json};

use super::references::MOST_STEPS;
use super::{Schema, plain};
use crate::model::field_type::FieldType;
use crate::model::kind::Kind::{self, *};

fn fields(root: &Value) -> Vec<(String, Kind)> {
    Schema::read(root).unwrap().fields().map(|(name, field_type)| (name, field_type.kind)).collect()
}

fn type_of(schema: &Value) -> FieldType {
    let root = json!({
        "$id": "https://example.com/root.json",
        "properties": {"field": schema, "other": {"type": "boolean"}},
        "definitions": {"text": {"type": "string"}, "a/b c~": {"type": "integer"}, "loop": to("#/definitions/loop")},
        "$defs": {
            "day": {"$anchor": "day", "$ref": "#/definitions/text", "format": "date"},
            "price": {"$id": "price.json", "oneOf": [{"type": "null"}, {"type": "number"}]},
        },
    });
    Schema::read(&root).unwrap().fields().next().unwrap().1
}

fn to(reference: &str) -> Value {
    json!({"$ref": reference})
}

fn string(format: &str) -> Value {
    json!({"type": "string", "format": format})
}

/// Also that neither a new column nor one of 0.1.0 would change in the next sync, as a key or not.
#[track_caller]
fn assert_kinds(cases: &[(Kind, Value)]) {
    for (kind, schema) in cases {
        let (field_type, before) = (type_of(schema), plain::reading(schema).kind);
        let mut key = field_type.clone();
        key.make_key();
        assert_eq!(field_type.kind, *kind, "{schema}");
        for column in [*kind, key.kind, before] {
            assert_eq!([field_type.widen(column), key.widen(column)], [column; 2], "{schema}");
        }
        assert_eq!(field_type.kind_in(before), before, "{schema}");
    }
}

#[test]
fn references_are_followed_inside_the_schema_only() {
    assert_kinds(&[
        (Text, to("#/definitions/text")),
        (Date, to("#/$defs/day")),
        (Date, to("#day")),
        (Boolean, to("#/properties/other")),
        (Integer, to("#/definitions/a~1b%20c~0")),
        (Number, to("#/$defs/price/oneOf/1")),
        (Number, to("price.json")),
        (Text, to("https://example.com/root.json#/definitions/text")),
        (Object, to("#")),
        (Timestamp, to("WellKnownTypes.json#/definitions/TimestampWithoutTimezone")),
        (TimestampTz, json!({"$ref": "#/definitions/text", "format": "date-time"})),
        (Date, json!({"type": ["null", "string"], "$ref": "#/$defs/day"})),
        (Integer, json!({"type": "integer", "$ref": "#/definitions/text"})),
        (Text, json!({"type": "string", "$ref": "elsewhere.json"})),
        (Json, to("elsewhere.json#/definitions/text")),
        (Json, to("#/definitions/absent")),
        (Json, to("#/definitions/%é")),
        (Json, to("#/definitions/loop")),
    ]);
}

#[test]
fn keywords_give_a_type_without_naming_one() {
    assert_kinds(&[
        (Text, json!({"enum": ["a", null]})),
        (Integer, json!({"enum": [1, 2]})),
        (Number, json!({"enum": [1, 2.5]})),
        (Number, json!({"type": "number", "enum": [1, 2]})),
        (Json, json!({"enum": [1, "a"]})),
        (Json, json!({"enum": []})),
        (Boolean, json!({"const": true})),
        (Text, json!({"oneOf": [{"const": "a"}, {"const": "b"}, {"const": null}]})),
        (Array, json!({"items": {"type": "integer"}})),
        (Array, json!({"prefixItems": []})),
        (Object, json!({"properties": {}, "anyOf": [{"required": ["a"]}, {"required": ["b"]}]})),
        (Date, json!({"format": "date"})),
        (Integer, json!({"type": "integer", "nullable": true})),
        (Json, json!({"not": {"type": "string"}})),
        (Json, json!(true)),
        (Json, json!(false)),
    ]);
}

#[test]
fn all_of_intersects_and_a_union_takes_the_type_that_holds_it() {
    assert_kinds(&[
        (Text, json!({"allOf": [to("#/definitions/text"), {"description": "a"}, true]})),
        (Date, json!({"allOf": [{"type": "string"}, {"format": "date"}]})),
        (Integer, json!({"allOf": [{"type": "number"}, {"type": ["integer", "string"]}]})),
        (Json, json!({"allOf": [{"type": "number"}, {"type": "string"}]})),
        (Integer, json!({"anyOf": [{"type": "integer"}, false]})),
        (Json, json!({"anyOf": [{"type": "integer"}, true]})),
        (Date, json!({"anyOf": [{"type": "string"}, {"type": "null"}], "format": "date"})),
        (Number, json!({"type": ["integer", "number"]})),
        (TimestampTz, json!({"oneOf": [string("date"), string("date-time")]})),
        (Text, json!({"type": "string", "anyOf": [{"format": "date"}, {"maxLength": 0}]})),
        (Json, json!({"type": ["integer", "string"]})),
    ]);
}

#[test]
fn older_sources_have_spellings_of_their_own() {
    let detailed = |name, detail| json!({"type": ["null", name], "airbyte_type": detail});
    assert_kinds(&[
        (Number, detailed("string", "decimal")),
        (Number, detailed("string", "big_number")),
        (Number, detailed("string", "big_integer")),
        (Number, detailed("integer", "big_integer")),
        (Integer, detailed("number", "integer")),
        (Text, detailed("string", "timestamp_with_timezone")),
        (Date, json!({"type": "date"})),
        (Timestamp, json!({"type": ["null", "timestamp_without_timezone"]})),
        (Timestamp, json!({"type": "datetime", "airbyte_type": "TIMESTAMP_WITHOUT_TIMEZONE"})),
        (Time, json!({"type": "time_without_timezone"})),
        (Text, json!({"type": ["NULL", "STRING"]})),
        (Number, json!({"type": [null, "float"]})),
        (Boolean, json!({"type": {"type": "bool"}})),
        (Integer, json!("integer")),
        (Text, json!(["null", "string"])),
        (TimestampTz, string("datetime")),
        (TimestampTz, string("Date_Time")),
        (Text, string("timestamp")),
        (Text, string("int64")),
        (Integer, json!({"type": "integer", "format": "date-time"})),
        (Json, json!({"type": "timestamp"})),
    ]);
}

#[test]
fn singer_taps_have_spellings_of_their_own() {
    assert_kinds(&[
        (Number, string("singer.decimal")),
        (Number, json!({"type": ["null", "string", "number"], "format": "singer.decimal"})),
        (TimestampTz, json!({"anyOf": [string("date-time"), {"type": ["string", "null"]}]})),
        (Text, json!({"anyOf": [string("singer.decimal"), {"type": ["string", "null"]}]})),
        (Json, json!({"type": ["null", "string", "integer"], "format": "date-time"})),
    ]);
}

#[test]
fn a_key_of_several_types_takes_the_narrowest_that_holds_them() {
    for (kind, schema) in [
        (Text, json!({"type": ["integer", "string"]})),
        (Text, json!({"anyOf": [string("date-time"), {"type": "string"}]})),
        (Number, json!({"type": ["integer", "number"]})),
        (Json, json!({"type": ["integer", "object"]})),
        (Json, json!({})),
    ] {
        let mut key = type_of(&schema);
        key.make_key();
        assert_eq!(key.kind, kind, "{schema}");
    }
}

#[test]
fn references_are_followed_up_to_the_limit() {
    for (steps, kind) in [(MOST_STEPS, Integer), (MOST_STEPS + 1, Json)] {
        let mut chain: Vec<_> = (1..steps).map(|next| to(&format!("#/chain/{next}"))).collect();
        chain.push(json!({"type": "integer"}));
        let root = json!({"chain": chain, "properties": {"far": to("#/chain/0"), "near": to("#/chain/9")}});
        assert_eq!(fields(&root), [("far".into(), kind), ("near".into(), Integer)]);
    }
}

#[test]
fn a_field_may_be_declared_in_several_parts_of_the_root() {
    let root = json!({
        "properties": {"a": {"description": "a"}},
        "oneOf": [{"properties": {"b": {"type": "integer"}}}, {"properties": {"b": {"type": "number"}}}],
        "allOf": [to("#/$defs/base")],
        "then": {"properties": {"c": {"type": "boolean"}}},
        "$defs": {"base": {"properties": {"a": string("date")}, "additionalProperties": true}},
    });
    assert_eq!(fields(&root), [("a".into(), Date), ("b".into(), Number), ("c".into(), Boolean)]);
    assert!(Schema::read(&root).unwrap().allows_other_properties());
}

#[test]
fn a_nested_path_is_followed_through_references() {
    let root = json!({"properties": {"id": {"type": "integer"}, "parent": to("#")}});
    let kind = |path: [&str; 3]| Schema::read(&root).unwrap().nested(&path.map(String::from)).map(|found| found.kind);
    assert_eq!([kind(["parent", "parent", "id"]), kind(["parent", "absent", "id"])], [Some(Integer), None]);
}
