//! What a source printed, and how it ended.

use crate::support::{Value, error_trace, json};

pub struct SourceOutput {
    pub messages: Vec<Value>,
    pub succeeded: bool,
}

impl SourceOutput {
    pub fn complete(messages: Vec<Value>) -> Self {
        Self { messages, succeeded: true }
    }

    /// The same source, failing after this many lines.
    pub fn dying_after(mut self, lines: usize) -> Self {
        self.messages.truncate(lines);
        self.messages.push(serde_json::from_str(&error_trace()).unwrap());
        Self { succeeded: false, ..self }
    }
}

pub fn stream_state(descriptor: Value, state: Value) -> Value {
    json!({"type": "STATE", "state": {"type": "STREAM", "stream": {"stream_descriptor": descriptor, "stream_state": state}}})
}
