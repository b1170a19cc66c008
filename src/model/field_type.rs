//! Reads a field's JSON Schema the way Airbyte's destinations do.

use serde_json::Value;

use super::form::declares_base64;
use super::kind::Kind;

#[derive(Clone, Debug, PartialEq)]
pub struct FieldType {
    pub kind: Kind,
    /// The options of a union, whose `kind` is `Json`.
    options: Vec<Kind>,
    pub is_base64: bool,
}

impl FieldType {
    pub fn of(schema: &Value) -> Self {
        let mut options = Vec::new();
        collect_options(schema, &mut options);
        let is_base64 = declares_base64(schema);
        match options[..] {
            [kind] => Self { kind, options: Vec::new(), is_base64 },
            _ => Self { kind: Kind::Json, options, is_base64 },
        }
    }

    /// The kind that a column of kind `current` must become. One that holds every option of a union stays.
    pub fn widen(&self, current: Kind) -> Kind {
        let holds_all = !self.options.is_empty() && self.options.iter().all(|&option| current.holds(option));
        if holds_all { current } else { current.widen(self.kind) }
    }
}

fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    ["oneOf", "anyOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten()
}

/// The schema and, if it is a union, its options: any of them may declare properties.
pub fn object_schemas(schema: &Value) -> Vec<&Value> {
    std::iter::once(schema).chain(alternatives(schema).flat_map(object_schemas)).collect()
}

pub fn property<'a>(schema: &'a Value, name: &str) -> Option<&'a Value> {
    object_schemas(schema).into_iter().find_map(|schema| schema["properties"].get(name))
}

fn collect_options(schema: &Value, options: &mut Vec<Kind>) {
    let mut add = |kind| {
        if !options.contains(&kind) {
            options.push(kind);
        }
    };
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
