//! The connection's state in the platform's database, under the source's names.

use crate::support::{Value, json};

#[derive(Default)]
pub struct SavedState {
    /// Present if the source's states are GLOBAL.
    pub shared: Option<Value>,
    /// Each is a `stream_descriptor` and its `stream_state`.
    pub streams: Vec<Value>,
}

impl SavedState {
    pub fn save(&mut self, state: &Value) {
        if state["type"] == "GLOBAL" {
            self.shared = Some(state["global"]["shared_state"].clone());
            self.streams = state["global"]["stream_states"].as_array().unwrap().clone();
        } else {
            self.delete(state["stream"]["stream_descriptor"]["name"].as_str().unwrap());
            self.streams.push(state["stream"].clone());
        }
        self.streams.retain(|entry| !entry["stream_state"].is_null());
    }

    /// The shared state goes with the last stream's.
    pub fn delete(&mut self, stream: &str) {
        self.streams.retain(|entry| entry["stream_descriptor"]["name"] != stream);
        if self.streams.is_empty() {
            self.shared = None;
        }
    }

    /// The content of the source's `--state` file.
    pub fn for_source(&self) -> Vec<Value> {
        match &self.shared {
            Some(shared) => {
                vec![json!({"type": "GLOBAL", "global": {"shared_state": shared, "stream_states": self.streams}})]
            }
            None => self.streams.iter().map(|entry| json!({"type": "STREAM", "stream": entry})).collect(),
        }
    }
}
