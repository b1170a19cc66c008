//! From the source's output to the destination's input.

use std::collections::HashMap;

use super::{Connection, Selected, SourceOutput, stream_state};
use crate::support::{Value, json};

pub fn forward(connection: &Connection, streams: &[Selected], output: &SourceOutput) -> Vec<Value> {
    // The source's logs, errors and statuses never reach the destination.
    let forwarded = output.messages.iter().filter(|message| message["type"] == "RECORD" || message["type"] == "STATE");
    let mut input: Vec<Value> = forwarded.cloned().collect();
    if output.succeeded {
        inject_missing_states(&mut input, streams);
    }
    input.iter_mut().for_each(|message| map_names(message, streams));
    number_states(&mut input);
    if output.succeeded && connection.supports_refreshes {
        input.extend(streams.iter().map(|stream| serde_json::from_str(&stream.mapped.complete()).unwrap()));
    }
    input
}

/// A STATE that came back, as it is saved.
pub fn with_source_names(state: &Value, streams: &[Selected]) -> Value {
    let mut state = state.clone();
    if let Some(descriptor) = state.pointer_mut("/stream/stream_descriptor") {
        let stream = streams.iter().find(|stream| stream.mapped.descriptor() == *descriptor).unwrap();
        *descriptor = stream.source.descriptor();
    }
    state
}

fn inject_missing_states(input: &mut Vec<Value>, streams: &[Selected]) {
    if input.iter().any(|message| message["state"]["type"] == "GLOBAL") {
        return;
    }
    for Selected { source, .. } in streams {
        let names_it = |message: &Value| message["state"]["stream"]["stream_descriptor"]["name"] == source.name;
        if source.mode.is_full_refresh() && !source.is_resumable && !input.iter().any(names_it) {
            input.push(stream_state(source.descriptor(), json!({})));
        }
    }
}

/// The entries of a GLOBAL state keep the source's names.
fn map_names(message: &mut Value, streams: &[Selected]) {
    let mapped = |name: &Value| &streams.iter().find(|stream| *name == stream.source.name).unwrap().mapped;
    if let Some(record) = message.get_mut("record").and_then(Value::as_object_mut) {
        let stream = mapped(&record["stream"]);
        record.insert("stream".into(), stream.name.clone().into());
        record.remove("namespace");
        record.extend(stream.namespace.clone().map(|namespace| ("namespace".into(), namespace.into())));
    } else if let Some(descriptor) = message.pointer_mut("/state/stream/stream_descriptor") {
        *descriptor = mapped(&descriptor["name"]).descriptor();
    }
}

/// Gives each STATE its `id`, and the count of the records that it covers.
fn number_states(input: &mut [Value]) {
    let mut counts: HashMap<Value, f64> = HashMap::new();
    let mut id = 0;
    for message in input {
        if message["type"] == "RECORD" {
            *counts.entry(message["record"]["stream"].clone()).or_default() += 1.0;
            continue;
        }
        let state = &mut message["state"];
        let count = match state.pointer("/stream/stream_descriptor/name") {
            Some(name) => counts.remove(name).unwrap_or(0.0),
            None => counts.drain().fold(0.0, |sum, (_, count)| sum + count),
        };
        id += 1;
        state["id"] = id.into();
        state["sourceStats"] = json!({"recordCount": count});
    }
}
