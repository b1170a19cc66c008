//! Checks each stream of a catalog, and works out what a sync is to do with it.

use std::collections::HashSet;

use anyhow::Context;
use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;

use super::catalog::{Catalog, ConfiguredStream, SyncMode};
use crate::config::{Settings, UndeclaredFields};
use crate::error::config_error;
use crate::model::field_type::{self, FieldType};
use crate::model::kind::Kind;
use crate::model::stream::{Dedup, FieldPath, Job, Replaces, StreamSpec};
use crate::model::value::json;

const LENIENT_DEPTH: usize = 32;

/// Raw tables are never deduplicated.
pub fn from_catalog(catalog: &Catalog, settings: &Settings, job: Option<Job>) -> anyhow::Result<Vec<StreamSpec>> {
    let mut seen = HashSet::new();
    let checked = catalog.streams.iter().map(|configured| {
        let id = configured.stream.id();
        let spec = match seen.insert(id.clone()) {
            true => read(configured, settings, job),
            false => Err(config_error("the catalog lists it twice")),
        };
        spec.context(id)
    });
    checked.collect()
}

fn read(configured: &ConfiguredStream, settings: &Settings, job: Option<Job>) -> anyhow::Result<StreamSpec> {
    let schema: Value = read_leniently(configured.stream.json_schema, LENIENT_DEPTH)
        .map_err(|error| config_error(format!("its json_schema cannot be read: {error}")))?;
    let ids = [configured.generation_id, configured.minimum_generation_id, configured.sync_id];
    // The first job of a new installation has these ids too, and means them.
    let from_pyairbyte = ids == [Some(1); 3] && job.is_none();
    let [generation, minimum, _] = ids.map(Option::unwrap_or_default);
    let replaces = match configured.destination_sync_mode {
        SyncMode::Overwrite => Replaces::Everything,
        _ if minimum <= 0 || from_pyairbyte => Replaces::Nothing,
        _ if minimum <= generation => Replaces::GenerationsBelow(minimum),
        _ => {
            return Err(config_error(format!(
                "its minimum_generation_id {minimum} is above its generation_id {generation}"
            )));
        }
    };
    let deduplicates = configured.destination_sync_mode == SyncMode::AppendDedup && !settings.raw_tables;
    let fields: IndexMap<_, _, _> =
        properties(&schema)?.map(|(name, property)| (name.clone(), FieldType::of(property))).collect();
    Ok(StreamSpec {
        id: configured.stream.id(),
        field_literals: fields.keys().map(|name| json::quote(name).into()).collect(),
        keeps_undeclared: match settings.undeclared_fields {
            UndeclaredFields::Auto => fields.is_empty() || allows_other_properties(&schema),
            choice => choice == UndeclaredFields::Keep,
        },
        fields,
        dedup: deduplicates.then(|| dedup(configured, &schema)).transpose()?,
        replaces,
        generation,
        sync_id: configured.sync_id.or(job.map(|job| job.id)).unwrap_or(0),
        has_generation_ids: ids[..2].iter().any(Option::is_some),
        from_pyairbyte,
        is_full_refresh: configured.sync_mode.as_deref() == Some("full_refresh"),
        is_resumable: configured.stream.is_resumable == Some(true),
        job,
    })
}

/// A part that no tree holds, such as `"maximum": 1e999` or very deep nesting, gives no column its type, and becomes null.
fn read_leniently(json: &RawValue, depth: usize) -> serde_json::Result<Value> {
    let text = json.get();
    serde_json::from_str(text).or_else(|_| match text.as_bytes().first().filter(|_| depth > 0) {
        Some(b'{') => {
            let members: IndexMap<String, &RawValue> = serde_json::from_str(text)?;
            members.into_iter().map(|(key, value)| Ok((key, read_leniently(value, depth - 1)?))).collect()
        }
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(text)?;
            items.into_iter().map(|item| read_leniently(item, depth - 1)).collect()
        }
        _ => Ok(Value::Null),
    })
}

fn properties(schema: &Value) -> anyhow::Result<impl Iterator<Item = (&String, &Value)>> {
    let describes_an_object = schema.is_object() && FieldType::of(schema).kind.holds(Kind::Object);
    if !describes_an_object || !(schema["properties"].is_object() || schema["properties"].is_null()) {
        return Err(config_error("its json_schema must describe an object, with the fields under \"properties\""));
    }
    Ok(field_type::object_schemas(schema).into_iter().filter_map(|schema| schema["properties"].as_object()).flatten())
}

/// In so many words: JSON Schema allows them by default, but most sources do not mean it.
fn allows_other_properties(schema: &Value) -> bool {
    field_type::object_schemas(schema).into_iter().any(|schema| {
        matches!(schema["additionalProperties"], Value::Bool(true) | Value::Object(_))
            || schema["patternProperties"].as_object().is_some_and(|patterns| !patterns.is_empty())
    })
}

fn dedup(configured: &ConfiguredStream, schema: &Value) -> anyhow::Result<Dedup> {
    let resolve = |path: &Vec<String>, role: &str| {
        let root = path.first().and_then(|name| field_type::property(schema, name));
        let root = root.ok_or_else(|| {
            config_error(format!(
                "its {role} {:?} is not in its json_schema; refresh the source schema or choose another",
                path.join(".")
            ))
        })?;
        // An object may leave its own properties undeclared.
        let leaf = path[1..].iter().try_fold(root, |schema, name| field_type::property(schema, name));
        anyhow::Ok(FieldPath { path: path.clone(), field_type: FieldType::of(leaf.unwrap_or(&Value::Null)) })
    };
    let key: Vec<_> =
        configured.primary_key.iter().flatten().map(|path| resolve(path, "primary_key")).collect::<Result<_, _>>()?;
    if key.is_empty() {
        return Err(config_error("append_dedup needs a primary_key"));
    }
    let cursor = configured.cursor_field.as_ref().filter(|path| !path.is_empty());
    Ok(Dedup { key, cursor: cursor.map(|path| resolve(path, "cursor_field")).transpose()? })
}
