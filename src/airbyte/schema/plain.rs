//! Reads a schema as Airbyte's destinations and release 0.1.0 do. Their columns are known by this, so it must not change.

use std::collections::HashMap;

use serde_json::Value;

use crate::model::field_type::Reading;
use crate::model::kind::Kind;

pub fn reading(schema: &Value) -> Reading {
    let mut options = Vec::new();
    collect_options(schema, &mut options);
    Reading::of(options)
}

/// Of a field that is declared twice, the last schema holds.
pub fn fields(root: &Value) -> HashMap<&str, &Value> {
    let all = object_schemas(root).into_iter().filter_map(|schema| schema["properties"].as_object()).flatten();
    all.map(|(name, schema)| (name.as_str(), schema)).collect()
}

fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    ["oneOf", "anyOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten()
}

/// The schema and, if it is a union, its options: any of them may declare properties.
fn object_schemas(schema: &Value) -> Vec<&Value> {
    std::iter::once(schema).chain(alternatives(schema).flat_map(object_schemas)).collect()
}

pub fn property<'a>(schema: &'a Value, name: &str) -> Option<&'a Value> {
    object_schemas(schema).into_iter().find_map(|schema| schema["properties"].get(name))
}

fn collect_options(schema: &Value, options: &mut Vec<Kind>) {
    let mut add = |kind| options.push(kind);
    match &schema["type"] {
        Value::String(name) => named(name, schema).into_iter().for_each(add),
        Value::Array(names) => {
            names.iter().filter_map(|name| named(name.as_str().unwrap_or("null"), schema)).for_each(add)
        }
        _ if schema["$ref"].is_string() => add(well_known(schema["$ref"].as_str().unwrap_or_default())),
        _ if alternatives(schema).next().is_some() => {
            alternatives(schema).for_each(|option| collect_options(option, options))
        }
        _ if schema["properties"].is_object() => add(Kind::Object),
        _ => add(Kind::Json),
    }
}

fn named(name: &str, schema: &Value) -> Option<Kind> {
    Some(match (name, schema["format"].as_str(), schema["airbyte_type"].as_str()) {
        ("null", ..) => return None,
        ("string", Some("date"), _) => Kind::Date,
        ("string", Some("date-time"), Some("timestamp_without_timezone")) => Kind::Timestamp,
        ("string", Some("date-time"), _) => Kind::TimestampTz,
        ("string", Some("time"), Some("time_without_timezone")) => Kind::Time,
        ("string", Some("time"), _) => Kind::TimeTz,
        ("string", ..) => Kind::Text,
        ("integer" | "int", ..) | ("number", _, Some("integer")) => Kind::Integer,
        ("number", ..) => Kind::Number,
        ("boolean", ..) => Kind::Boolean,
        ("object", ..) => Kind::Object,
        ("array", ..) => Kind::Array,
        _ => Kind::Json,
    })
}

fn well_known(reference: &str) -> Kind {
    match reference.strip_prefix("WellKnownTypes.json#/definitions/").unwrap_or_default() {
        "String" | "BinaryData" => Kind::Text,
        "Integer" => Kind::Integer,
        "Number" => Kind::Number,
        "Boolean" => Kind::Boolean,
        "Date" => Kind::Date,
        "TimestampWithTimezone" => Kind::TimestampTz,
        "TimestampWithoutTimezone" => Kind::Timestamp,
        "TimeWithTimezone" => Kind::TimeTz,
        "TimeWithoutTimezone" => Kind::Time,
        _ => Kind::Json,
    }
}
