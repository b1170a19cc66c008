//! The Airbyte protocol: what comes in on stdin and in the catalog, and what goes out on stdout.

pub mod catalog;
pub mod lines;
pub mod message;
pub mod output;
pub mod platform;
mod scan;
pub mod source_report;
pub mod state;
pub mod terminal;

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Deserializer, Serialize};

use crate::error::config_error;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(expecting = "\"stream_descriptor\" to be an object")]
pub struct StreamId {
    pub name: String,
    #[serde(default, deserialize_with = "unless_empty", skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

impl fmt::Display for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "stream {:?} in namespace {namespace:?}", self.name),
            None => write!(f, "stream {:?}", self.name),
        }
    }
}

fn unless_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.filter(|text| !text.is_empty()))
}

const BYTE_ORDER_MARK: char = '\u{feff}';

/// `role` is what the user calls the file.
pub fn read_text_file(path: &Path, role: &str) -> anyhow::Result<String> {
    let mut text = std::fs::read_to_string(path)
        .map_err(|error| config_error(format!("Cannot read the {role} file {}: {error}", path.display())))?;
    if text.starts_with(BYTE_ORDER_MARK) {
        text.remove(0);
    }
    Ok(text)
}
