//! What stands in for the source in a clear.

use super::saved_state::SavedState;
use super::{Selected, SourceOutput, stream_state};
use crate::support::{Value, json};

/// The cleared streams' state is already deleted. If no other stream has any, nothing resets them.
pub fn read(cleared: &[Selected], state: &SavedState) -> SourceOutput {
    let descriptors = cleared.iter().map(|stream| stream.source.descriptor());
    SourceOutput::complete(match &state.shared {
        _ if state.streams.is_empty() => Vec::new(),
        None => descriptors.map(|descriptor| stream_state(descriptor, Value::Null)).collect(),
        Some(shared) => {
            let resets = descriptors.map(|descriptor| json!({"stream_descriptor": descriptor}));
            let entries: Value = state.streams.iter().cloned().chain(resets).collect();
            let global = json!({"shared_state": shared, "stream_states": entries});
            vec![json!({"type": "STATE", "state": {"type": "GLOBAL", "global": global}})]
        }
    })
}
