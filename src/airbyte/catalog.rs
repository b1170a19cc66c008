//! The configured catalog, as sent.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::error::config_error;
use crate::model::stream::{StreamId, unless_empty};

#[derive(Deserialize)]
pub struct Catalog<'a> {
    #[serde(borrow)]
    pub streams: Vec<ConfiguredStream<'a>>,
}

#[derive(Deserialize)]
pub struct ConfiguredStream<'a> {
    #[serde(borrow)]
    pub stream: Stream<'a>,
    /// How the source reads: `full_refresh` or `incremental`.
    pub sync_mode: Option<String>,
    pub destination_sync_mode: SyncMode,
    pub cursor_field: Option<Vec<String>>,
    pub primary_key: Option<Vec<Vec<String>>>,
    pub generation_id: Option<i64>,
    pub minimum_generation_id: Option<i64>,
    pub sync_id: Option<i64>,
}

#[derive(Deserialize)]
pub struct Stream<'a> {
    name: String,
    #[serde(default, deserialize_with = "unless_empty")]
    namespace: Option<String>,
    pub is_resumable: Option<bool>,
    /// Left as text so that thousands of schemas are never all trees at once.
    #[serde(borrow)]
    pub json_schema: &'a RawValue,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SyncMode {
    Append,
    AppendDedup,
    Overwrite,
}

impl<'a> Catalog<'a> {
    pub fn parse(text: &'a str) -> anyhow::Result<Self> {
        serde_json::from_str(text).map_err(|error| {
            let expected = if error.is_data() { "a valid configured catalog" } else { "valid JSON" };
            config_error(format!("The catalog is not {expected}: {error}"))
        })
    }
}

impl Stream<'_> {
    pub fn id(&self) -> StreamId {
        StreamId { name: self.name.clone(), namespace: self.namespace.clone() }
    }
}
