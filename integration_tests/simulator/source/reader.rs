//! One read of the source: its position, and the messages that it has printed.

use super::Protocol;
use crate::simulator::platform::stream_state;
use crate::support::{EMITTED_AT, Value, json};

pub struct Reader<'a> {
    /// The catalog's streams.
    pub streams: &'a [Value],
    /// The one being read.
    pub current: usize,
    /// Each stream's state. That of an unread stream is `{}`.
    pub states: Vec<Value>,
    pub log_position: usize,
    pub messages: Vec<Value>,
    /// For each message, the STREAM state to close with if the source fails in its place.
    pub closing_states: Vec<Value>,
}

impl<'a> Reader<'a> {
    /// Without a saved position, the log is read from its end.
    pub fn new(streams: &'a [Value], saved: &[Value], log_end: usize) -> Self {
        let global = saved.first().and_then(|state| state.get("global"));
        let entries: Vec<&Value> = match global {
            Some(global) => global["stream_states"].as_array().unwrap().iter().collect(),
            None => saved.iter().map(|state| &state["stream"]).collect(),
        };
        let state_of = |stream: &Value| {
            let entry = entries.iter().find(|entry| entry["stream_descriptor"] == descriptor(stream));
            entry.map_or(json!({}), |entry| entry["stream_state"].clone())
        };
        Self {
            streams,
            current: 0,
            states: streams.iter().map(state_of).collect(),
            log_position: global.map_or(log_end, |global| global["shared_state"]["log"].as_u64().unwrap() as usize),
            messages: Vec::new(),
            closing_states: Vec::new(),
        }
    }

    pub fn record(&mut self, data: Value, emitted_at: i64) {
        let stream = &self.streams[self.current]["stream"];
        let record =
            json!({"stream": stream["name"], "namespace": stream["namespace"], "data": data, "emitted_at": emitted_at});
        self.print(json!({"type": "RECORD", "record": record}));
    }

    pub fn status(&mut self, status: &str) {
        let status = json!({"stream_descriptor": descriptor(&self.streams[self.current]), "status": status});
        let trace = json!({"type": "STREAM_STATUS", "emitted_at": EMITTED_AT, "stream_status": status});
        self.print(json!({"type": "TRACE", "trace": trace}));
    }

    pub fn checkpoint(&mut self, protocol: Protocol) {
        if protocol != Protocol::Cdc {
            return self.print(self.current_state());
        }
        // The bulk CDK lists every stream in every state.
        let entry = |(stream, state)| json!({"stream_descriptor": descriptor(stream), "stream_state": state});
        let entries: Value = self.streams.iter().zip(&self.states).map(entry).collect();
        let global = json!({"shared_state": {"log": self.log_position}, "stream_states": entries});
        self.print(json!({"type": "STATE", "state": {"type": "GLOBAL", "global": global}}));
    }

    fn current_state(&self) -> Value {
        let state = &self.states[self.current];
        let state = if *state == json!({}) { json!({"__ab_no_cursor_state_message": true}) } else { state.clone() };
        stream_state(descriptor(&self.streams[self.current]), state)
    }

    fn print(&mut self, message: Value) {
        self.closing_states.push(self.current_state());
        self.messages.push(message);
    }
}

fn descriptor(configured: &Value) -> Value {
    let stream = &configured["stream"];
    match stream.get("namespace") {
        Some(namespace) => json!({"name": stream["name"], "namespace": namespace}),
        None => json!({"name": stream["name"]}),
    }
}
