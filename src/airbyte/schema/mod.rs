//! Reads a stream's JSON Schema: which fields it declares, and of what types.

mod plain;
mod references;
mod spellings;
#[cfg(test)]
mod tests;
mod variants;

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::Value;

use self::references::{MOST_STEPS, References};
use self::variants::{Reader, Variants};
use crate::error::config_error;
use crate::model::field_type::FieldType;
use crate::model::kind::Kind;

/// A subschema that describes a value.
#[derive(Clone, Copy)]
struct Part<'a> {
    schema: &'a Value,
    /// It holds for every value, and not only in one branch of a union.
    is_certain: bool,
}

type Properties<'a> = IndexMap<&'a str, Vec<Part<'a>>>;

pub struct Schema<'a> {
    root: &'a Value,
    reader: Reader<'a>,
    /// All that describe a record.
    record: Vec<Part<'a>>,
    fields: Properties<'a>,
}

impl<'a> Schema<'a> {
    pub fn read(root: &'a Value) -> anyhow::Result<Self> {
        let mut reader = Reader::new(References::new(root));
        let mut record = expand(&reader.references, &[Part { schema: root, is_certain: true }]);
        // Some sources describe the API's response, of which each record is an item.
        let is_array = reader.variants(root).includes(Kind::Array);
        if is_array && properties(&record).is_empty() {
            let items = record.iter().map(|part| Part { schema: &part.schema["items"], ..*part });
            record.extend(expand(&reader.references, &items.collect::<Vec<_>>()));
        }
        let fields = properties(&record);
        let describes_an_object = root.is_object() && plain::reading(root).kind.holds(Kind::Object);
        let is_usable = describes_an_object || (is_array && !fields.is_empty());
        if !is_usable || !(root["properties"].is_object() || root["properties"].is_null()) {
            return Err(config_error("its json_schema must describe an object, with the fields under \"properties\""));
        }
        Ok(Self { root, reader, record, fields })
    }

    pub fn fields(&mut self) -> impl Iterator<Item = (String, FieldType)> {
        let (plain, reader) = (plain::fields(self.root), &mut self.reader);
        self.fields.iter().map(move |(&name, parts)| {
            let plain = plain.get(name).copied().unwrap_or(parts[0].schema);
            (name.to_owned(), field_type(reader, parts, plain))
        })
    }

    /// The type of a property at any depth.
    pub fn nested(&mut self, path: &[String]) -> Option<FieldType> {
        let (field, below) = path.split_first()?;
        let parts = below.iter().try_fold(self.fields.get(field.as_str())?.clone(), |parts, name| {
            properties(&expand(&self.reader.references, &parts)).swap_remove(name.as_str())
        })?;
        let plain = path.iter().try_fold(self.root, |schema, name| plain::property(schema, name));
        Some(field_type(&mut self.reader, &parts, plain.unwrap_or(&Value::Null)))
    }

    /// In so many words: JSON Schema allows them by default, but most sources do not mean it.
    pub fn allows_other_properties(&self) -> bool {
        self.record.iter().any(|Part { schema, .. }| {
            let allows = |keyword| matches!(schema[keyword], Value::Bool(true) | Value::Object(_));
            allows("additionalProperties")
                || allows("unevaluatedProperties")
                || schema["patternProperties"].as_object().is_some_and(|patterns| !patterns.is_empty())
        })
    }
}

/// The parts, and all that they refer to or combine, each once. The order is that of the columns.
fn expand<'a>(references: &References<'a>, parts: &[Part<'a>]) -> Vec<Part<'a>> {
    let (mut all, mut seen) = (Vec::new(), HashSet::new());
    let mut pending: Vec<_> = parts.iter().rev().map(|&part| (part, 0)).collect();
    while let Some((part @ Part { schema, is_certain }, steps)) = pending.pop() {
        if steps > MOST_STEPS || !seen.insert((std::ptr::from_ref(schema), is_certain)) {
            continue;
        }
        all.push(part);
        let listed = |keyword| schema[keyword].as_array().into_iter().flatten();
        let branches = listed("oneOf").chain(listed("anyOf")).map(|schema| Part { schema, is_certain: false });
        let target = schema["$ref"].as_str().and_then(|reference| references.find(reference));
        let shared = listed("allOf").chain(target).map(|schema| Part { schema, is_certain });
        let dependent = schema["dependentSchemas"].as_object().into_iter().flat_map(|schemas| schemas.values());
        let conditional = ["then", "else"].into_iter().filter_map(|keyword| schema.get(keyword)).chain(dependent);
        let inner = branches.chain(shared).chain(conditional.map(|schema| Part { schema, is_certain: false }));
        pending.extend(inner.rev().map(|part| (part, steps + 1)));
    }
    all
}

fn properties<'a>(parts: &[Part<'a>]) -> Properties<'a> {
    let mut properties = Properties::new();
    for part in parts {
        for (name, schema) in part.schema["properties"].as_object().into_iter().flatten() {
            properties.entry(name).or_default().push(Part { schema, ..*part });
        }
    }
    properties
}

/// Branches of a union give a field its type only if nothing else does.
fn field_type<'a>(reader: &mut Reader<'a>, parts: &[Part<'a>], plain: &Value) -> FieldType {
    let (certain, branches): (Vec<&Part>, Vec<&Part>) = parts.iter().partition(|part| part.is_certain);
    let mut variants = certain.iter().fold(Variants::any(), |all, part| all.and(&reader.variants(part.schema)));
    if variants == Variants::any() && !branches.is_empty() {
        variants = Variants::union(branches.iter().map(|part| reader.variants(part.schema)));
    }
    let mut described = expand(&reader.references, parts);
    let items: Vec<_> = described.iter().map(|part| Part { schema: &part.schema["items"], ..*part }).collect();
    described.extend(expand(&reader.references, &items));
    let is_base64 = described.iter().any(|part| spellings::declares_base64(part.schema));
    FieldType::new(variants.reading(), plain::reading(plain), variants.is_big_integer(), is_base64)
}
