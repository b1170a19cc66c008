//! What the input of a custom connector means for an `overwrite` stream.

use crate::simulator::platform::Selected;
use crate::support::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    /// The records, if any, replace the table's rows.
    Complete,
    /// A `config_error`, as the end of input is not trusted.
    Refused,
    /// Records came, but the stream did not complete.
    Incomplete,
    /// A clear if the stream's last sync appended or deduped. Otherwise the rows stay.
    Silent,
    /// The rows stay.
    Unread,
}

pub fn verdict(input: &[Value], stream: &Selected, trusts_end_of_input: bool) -> Verdict {
    let last_record = input.iter().rposition(|message| message["record"]["stream"] == stream.mapped.name);
    let evidence = |message: &Value| state_of(message, stream);
    if let Some(last_record) = last_record {
        let has_stream_states = input.iter().any(|message| message["state"]["type"] == "STREAM");
        let is_closed = input[last_record..].iter().any(|message| evidence(message).is_some());
        return match trusts_end_of_input {
            false => Verdict::Refused,
            true if has_stream_states && !is_closed => Verdict::Incomplete,
            true => Verdict::Complete,
        };
    }
    let states: Vec<Value> = input.iter().filter_map(evidence).collect();
    let is_silent = !input.iter().any(|message| message["type"] == "RECORD");
    let is_reset = states.iter().any(|state| state.is_null() || *state == json!({}));
    if (trusts_end_of_input && !states.is_empty()) || (is_silent && is_reset) {
        Verdict::Complete
    } else if is_silent {
        Verdict::Silent
    } else {
        Verdict::Unread
    }
}

/// The stream's state in a message that names it. In a GLOBAL state, `{}` only means that it has not been read yet.
fn state_of(message: &Value, stream: &Selected) -> Option<Value> {
    let state = &message["state"];
    if state["stream"]["stream_descriptor"] == stream.mapped.descriptor() {
        return Some(state["stream"]["stream_state"].clone());
    }
    let mut entries = state["global"]["stream_states"].as_array()?.iter();
    let entry = entries.find(|entry| entry["stream_descriptor"] == stream.source.descriptor())?;
    Some(entry["stream_state"].clone()).filter(|state| *state != json!({}))
}
