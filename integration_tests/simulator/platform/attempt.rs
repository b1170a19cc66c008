//! An attempt that is over.

use super::Selected;
use super::container::Run;
use crate::support::Value;

pub struct Attempt {
    /// From 0.
    pub number: u32,
    pub streams: Vec<Selected>,
    pub source_succeeded: bool,
    pub run: Run,
}

impl Attempt {
    pub fn succeeded(&self) -> bool {
        self.source_succeeded && !self.run.interrupted && self.run.outcome.code == Some(0)
    }

    /// The `data` of each record that was sent for the stream, and whether a STATE that covers it came back.
    pub fn records(&self, stream: &Selected) -> Vec<(&Value, bool)> {
        let echoed = self.run.outcome.states().into_iter().filter(|state| covers(state, stream));
        let last_id = echoed.map(|state| &state["id"]).next_back();
        let input = &self.run.input;
        let covered = last_id.and_then(|id| input.iter().position(|message| message["state"]["id"] == *id));
        let records = input.iter().enumerate().filter(|(_, message)| message["record"]["stream"] == stream.mapped.name);
        records.map(|(line, message)| (&message["record"]["data"], line < covered.unwrap_or(0))).collect()
    }

    /// Each stream's STATEs come back whole, in order and with the platform's counts. At exit 0, all of them have.
    pub(super) fn assert_states_are_echoed(&self) {
        let outcome = &self.run.outcome;
        for stream in &self.streams {
            let sent = self.run.input.iter().filter_map(|message| message.get("state"));
            let mut expected: Vec<Value> = sent.filter(|state| covers(state, stream)).cloned().collect();
            for state in &mut expected {
                state["destinationStats"] = state["sourceStats"].clone();
            }
            let echoed: Vec<Value> =
                outcome.states().into_iter().filter(|state| covers(state, stream)).cloned().collect();
            if outcome.code != Some(0) {
                expected.truncate(echoed.len());
            }
            assert_eq!(echoed, expected, "the STATEs of {}", stream.mapped.name);
        }
    }
}

fn covers(state: &Value, stream: &Selected) -> bool {
    state["type"] == "GLOBAL" || state["stream"]["stream_descriptor"]["name"] == stream.mapped.name
}
