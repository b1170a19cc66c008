//! An attempt's streams, and the catalogs that the two connectors get.

use super::{Connection, JobKind, Mode, SourceStream};
use crate::support::{Stream, Value, json};

/// A stream in one attempt.
pub struct Selected {
    /// Its place in the connection.
    pub index: usize,
    /// In a clear, its mode is always `Overwrite`.
    pub source: SourceStream,
    pub mapped: Stream,
    pub generation: i64,
    pub minimum_generation: i64,
}

pub fn select(connection: &Connection, job: &JobKind, generations: &[i64]) -> Vec<Selected> {
    let select = |(index, stream): (usize, &SourceStream)| {
        let (mode, truncates) = match job {
            JobKind::Sync => (stream.mode, false),
            JobKind::Refresh { streams, truncate } => (stream.mode, *truncate && streams.contains(&index)),
            JobKind::Clear(streams) if streams.contains(&index) => (Mode::Overwrite, true),
            JobKind::Clear(_) => return None,
        };
        let generation = generations[index];
        Some(Selected {
            index,
            source: SourceStream { mode, ..stream.clone() },
            mapped: connection.mapped(stream),
            generation,
            minimum_generation: if truncates || mode.overwrites() { generation } else { 0 },
        })
    };
    connection.streams.iter().enumerate().filter_map(select).collect()
}

pub fn for_source(streams: &[Selected]) -> Value {
    let streams = streams.iter().map(|stream| configured(&stream.source, stream.source.descriptor()));
    json!({"streams": streams.collect::<Value>()})
}

pub fn for_destination(connection: &Connection, streams: &[Selected], job_id: i64) -> Value {
    let streams = streams.iter().map(|stream| {
        let mut entry = configured(&stream.source, stream.mapped.descriptor());
        if connection.supports_refreshes {
            entry["destination_sync_mode"] = if stream.source.mode.dedups() { "append_dedup" } else { "append" }.into();
            entry["generation_id"] = stream.generation.into();
            entry["minimum_generation_id"] = stream.minimum_generation.into();
            entry["sync_id"] = job_id.into();
        }
        entry
    });
    json!({"streams": streams.collect::<Value>()})
}

fn configured(stream: &SourceStream, mut named: Value) -> Value {
    named["json_schema"] = stream.json_schema.clone();
    named["supported_sync_modes"] = json!(["full_refresh", "incremental"]);
    named["is_resumable"] = stream.is_resumable.into();
    let (sync_mode, cursor) =
        if stream.mode.is_full_refresh() { ("full_refresh", None) } else { ("incremental", Some(stream.cursor)) };
    json!({
        "stream": named,
        "sync_mode": sync_mode,
        "destination_sync_mode": match stream.mode {
            Mode::Append | Mode::FullRefreshAppend => "append",
            Mode::Dedup => "append_dedup",
            Mode::Overwrite | Mode::OverwriteDedup => "overwrite",
        },
        "cursor_field": cursor.as_slice(),
        "primary_key": [["id"]],
    })
}
