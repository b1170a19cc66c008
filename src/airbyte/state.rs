//! STATE messages: what one covers, and how it is echoed.

use anyhow::{Context, bail};
use indexmap::IndexMap;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::message::{from_json, from_part};
use crate::model::stream::StreamId;
use crate::model::value::json::quote;

pub struct State {
    pub scope: Scope,
    /// The platform numbers the states that pass through it.
    pub has_id: bool,
    pub source_record_count: Option<f64>,
    /// The message as sent, left open at the place of `destinationStats`; see [`close_echo`].
    pub open_echo: String,
}

pub enum Scope {
    Stream(Entry),
    /// Covers all streams, and names these.
    Global(Vec<Entry>),
    /// Covers and names all streams.
    Legacy,
}

/// What a STATE says of one stream.
#[derive(Deserialize)]
#[serde(expecting = "an object with a \"stream_descriptor\"")]
pub struct Entry {
    #[serde(rename = "stream_descriptor")]
    pub stream: StreamId,
    #[serde(rename = "stream_state", default, deserialize_with = "content")]
    pub content: Content,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Content {
    /// Null or absent: the platform is clearing the stream.
    #[default]
    Reset,
    /// `{}`
    Empty,
    Position,
}

fn content<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Content, D::Error> {
    let text = <&RawValue>::deserialize(deserializer)?.get();
    Ok(match text.strip_prefix('{').map(str::trim_ascii) {
        Some("}") => Content::Empty,
        None if text == "null" => Content::Reset,
        _ => Content::Position,
    })
}

#[derive(Deserialize)]
struct Parts {
    #[serde(rename = "type")]
    kind: Option<String>,
    stream: Option<Entry>,
    global: Option<GlobalState>,
    /// PyAirbyte's spelling.
    global_: Option<GlobalState>,
    #[serde(rename = "sourceStats")]
    source_stats: Option<Stats>,
}

#[derive(Deserialize)]
#[serde(expecting = "\"global\" to be an object")]
struct GlobalState {
    stream_states: Option<Vec<Entry>>,
}

#[derive(Deserialize)]
#[serde(expecting = "\"sourceStats\" to be an object")]
struct Stats {
    #[serde(rename = "recordCount")]
    record_count: Option<f64>,
}

type Members<'a> = IndexMap<String, &'a RawValue>;

impl State {
    pub(super) fn parse(message: &str) -> anyhow::Result<Self> {
        let mut envelope: Members = from_json(message)?;
        let state = envelope.shift_remove("state").map(RawValue::get).filter(|state| state.starts_with('{'));
        let state = state.context("a STATE needs a \"state\" object")?;
        let mut members: Members = from_json(state)?;
        members.shift_remove("destinationStats");
        // Read from the members, in which a repeated key is one: PyAirbyte's cache sends `global_` twice.
        let parts: Parts = from_part(&serde_json::to_string(&members)?, "state")?;
        let scope = match (parts.kind.as_deref(), parts.stream, parts.global.or(parts.global_)) {
            (Some("STREAM") | None, Some(stream), _) => Scope::Stream(stream),
            (Some("STREAM"), None, _) => bail!("a STREAM state needs a \"stream\""),
            (Some("LEGACY"), ..) | (None, None, None) => Scope::Legacy,
            (_, _, global) => Scope::Global(global.and_then(|global| global.stream_states).unwrap_or_default()),
        };
        let open = |members: &Members| {
            members.iter().fold("{".to_owned(), |text, (key, value)| text + &quote(key) + ":" + value.get() + ",")
        };
        Ok(Self {
            scope,
            has_id: members.get("id").is_some_and(|id| id.get() != "null"),
            source_record_count: parts.source_stats.and_then(|stats| stats.record_count),
            // A bare CR is legal between JSON tokens, and ends a line for the platform.
            open_echo: (open(&envelope) + "\"state\":" + &open(&members)).replace('\r', " "),
        })
    }
}

/// The protocol's counts are doubles, written with a decimal point.
pub fn close_echo(mut echo: String, records: u64, rejected: u64) -> String {
    echo += &format!("\"destinationStats\":{{\"recordCount\":{}.0", records - rejected);
    if rejected > 0 {
        echo += &format!(",\"rejectedRecordCount\":{rejected}.0");
    }
    echo + "}}}"
}
