//! The user's config: its form, its validation, and the settings that all dialects share.

pub mod form;
pub mod jdbc;
pub mod memory;
pub mod secrets;
pub mod streams;
pub mod validate;

use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::streams::StreamSettings;
use crate::error::config_error;
use crate::model::stream::StreamId;

pub const BYTE_ORDER_MARK: char = '\u{feff}';

/// `role` is what the user calls the file.
pub fn read_text_file(path: &Path, role: &str) -> anyhow::Result<String> {
    let mut text = std::fs::read_to_string(path)
        .map_err(|error| config_error(format!("Cannot read the {role} file {}: {error}", path.display())))?;
    if text.starts_with(BYTE_ORDER_MARK) {
        text.remove(0);
    }
    Ok(text)
}

pub fn read(path: &Path) -> anyhow::Result<Value> {
    match serde_json::from_str(&read_text_file(path, "config")?) {
        Ok(config @ Value::Object(_)) => Ok(config),
        Ok(_) => Err(config_error(format!("The config file {} must hold a JSON object", path.display()))),
        Err(error) => Err(config_error(format!("The config file {} is not valid JSON: {error}", path.display()))),
    }
}

/// Takes the keys that `T` knows from a validated config.
pub fn section<T: DeserializeOwned>(config: &Value) -> anyhow::Result<T> {
    // serde's message would quote the value, which may be a secret.
    T::deserialize(config).map_err(|_| anyhow::anyhow!("The config passed validation but cannot be read"))
}

/// The defaults are in `spec/shared.json`.
#[derive(Deserialize)]
pub struct Settings {
    pub buffer_size_mib: usize,
    max_record_mib: usize,
    flush_interval_seconds: f64,
    pub retry_seconds: f64,
    pub max_rows_per_insert: usize,
    pub max_writers: usize,
    pub on_rejected_row: OnRejectedRow,
    pub undeclared_fields: UndeclaredFields,
    pub trust_end_of_input: bool,
    pub replace_foreign_rows: bool,
    pub allow_non_durable: bool,
    merge_interval_seconds: f64,
    pub merge_commit_rows: Option<u64>,
    pub naming: Naming,
    pub namespace_format: String,
    #[serde(default)]
    pub table_prefix: String,
    #[serde(default)]
    pub streams: Vec<StreamSettings>,
    pub schema_changes: SchemaChanges,
    pub max_changed_percent: Option<f64>,
    pub max_rejected_percent: Option<f64>,
    pub cdc_deletion_mode: DeletionMode,
    #[serde(rename = "disable_type_dedupe")]
    pub raw_tables: bool,
    pub raw_data_schema: String,
    #[serde(default)]
    pub drop_cascade: bool,
    metrics_file: Option<String>,
    metrics_listen: Option<String>,
    metrics_interval_seconds: f64,
}

impl Settings {
    pub fn buffer_bytes(&self) -> usize {
        self.buffer_size_mib.saturating_mul(1 << 20)
    }

    pub fn max_record_bytes(&self) -> usize {
        self.max_record_mib << 20
    }

    pub fn flush_interval(&self) -> Duration {
        Duration::from_secs_f64(self.flush_interval_seconds)
    }

    pub fn merge_interval(&self) -> Duration {
        Duration::from_secs_f64(self.merge_interval_seconds)
    }

    pub fn metrics_file(&self) -> Option<&Path> {
        self.metrics_file.as_deref().filter(|path| !path.is_empty()).map(Path::new)
    }

    pub fn metrics_listen(&self) -> Option<&str> {
        self.metrics_listen.as_deref().map(str::trim).filter(|address| !address.is_empty())
    }

    pub fn metrics_interval(&self) -> Duration {
        Duration::from_secs_f64(self.metrics_interval_seconds)
    }

    /// An entry that names the namespace goes before one that does not.
    pub fn stream(&self, id: &StreamId) -> Option<&StreamSettings> {
        self.streams.iter().filter(|entry| entry.covers(id)).max_by_key(|entry| entry.id.namespace.is_some())
    }

    /// Whether rows and STATEs wait until the whole input has been judged.
    pub fn limits_losses(&self) -> bool {
        self.max_changed_percent.is_some() || self.max_rejected_percent.is_some()
    }

    pub fn quarantines(&self) -> bool {
        self.on_rejected_row == OnRejectedRow::Quarantine
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnRejectedRow {
    Fail,
    Quarantine,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum UndeclaredFields {
    Auto,
    Keep,
    Drop,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Naming {
    Airbyte,
    Source,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SchemaChanges {
    Apply,
    AddOnly,
    Fail,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum DeletionMode {
    #[serde(rename = "Hard delete")]
    Hard,
    #[serde(rename = "Soft delete")]
    Soft,
}
