//! Releases each STATE once nothing before it in the input is still owed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Context;

use super::Caller;
use super::state_queues::{Queue, StateQueues, Waiting};
use crate::airbyte::state::close_echo;

const NO_ROOM: &str = "Cannot keep waiting STATE messages in a temporary file; check the room in TMPDIR";

/// Keeps back every STATE that covers its stream from its line on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hold {
    line: u64,
    stream: usize,
    /// An overwrite's hold may start on the same line as its first batch's.
    until_published: bool,
}

impl Hold {
    pub fn of_batch(stream: usize, line: u64) -> Self {
        Self { line, stream, until_published: false }
    }

    pub fn of_overwrite(stream: usize, line: u64) -> Self {
        Self { line, stream, until_published: true }
    }
}

#[derive(Default)]
struct Pending {
    holds: BTreeSet<Hold>,
    waiting: Queue,
}

impl Pending {
    fn first_held_line(&self) -> u64 {
        self.holds.first().map_or(u64::MAX, |hold| hold.line)
    }
}

pub struct Checkpoints {
    caller: Arc<dyn Caller>,
    streams: Vec<Pending>,
    overall: Pending,
    of_unknown_streams: Queue,
    state_queues: StateQueues,
    /// Quarantined records that no STATE has counted yet: by stream, then by the line of the STATE before them.
    rejected: BTreeMap<usize, BTreeMap<u64, u64>>,
}

impl Checkpoints {
    pub fn new(streams: usize, caller: Arc<dyn Caller>) -> Self {
        Self {
            caller,
            streams: (0..streams).map(|_| Pending::default()).collect(),
            overall: Pending::default(),
            of_unknown_streams: Queue::default(),
            state_queues: StateQueues::new(),
            rejected: BTreeMap::new(),
        }
    }

    pub fn hold(&mut self, hold: Hold) {
        self.streams[hold.stream].holds.insert(hold);
        self.overall.holds.insert(hold);
    }

    pub fn has_holds(&self) -> bool {
        !self.overall.holds.is_empty()
    }

    pub fn count_rejected(&mut self, stream: usize, after_state: u64) {
        *self.rejected.entry(stream).or_default().entry(after_state).or_default() += 1;
    }

    pub fn add(&mut self, state: Waiting) -> anyhow::Result<()> {
        // A stream's STATE does not overtake one that covers all streams.
        let pending = match state.stream {
            Some(stream) if self.overall.waiting.first_line().is_none() => &mut self.streams[stream],
            _ => &mut self.overall,
        };
        if pending.holds.is_empty() {
            self.emit(state);
            return Ok(());
        }
        self.state_queues.push(&mut pending.waiting, &state).context(NO_ROOM)
    }

    /// It counts no record. But it may be a known stream's under another name, so it waits for all before it.
    pub fn add_of_unknown_stream(&mut self, line: u64, open_echo: String) -> anyhow::Result<()> {
        let state = Waiting { line, stream: Some(self.streams.len()), records: 0, open_echo };
        if self.overall.holds.is_empty() {
            self.emit(state);
            return Ok(());
        }
        self.state_queues.push(&mut self.of_unknown_streams, &state).context(NO_ROOM)
    }

    pub fn release(&mut self, hold: Hold) -> anyhow::Result<()> {
        self.streams[hold.stream].holds.remove(&hold);
        self.overall.holds.remove(&hold);
        for scope in [Some(hold.stream), None] {
            loop {
                let pending = scope.map_or(&mut self.overall, |stream| &mut self.streams[stream]);
                let first_held = pending.first_held_line();
                let Some(state) = self.state_queues.pop_before(&mut pending.waiting, first_held).context(NO_ROOM)?
                else {
                    break;
                };
                self.emit(state);
            }
        }
        let first_held = self.overall.first_held_line();
        while let Some(state) =
            self.state_queues.pop_before(&mut self.of_unknown_streams, first_held).context(NO_ROOM)?
        {
            self.emit(state);
        }
        Ok(())
    }

    fn emit(&mut self, state: Waiting) {
        let (covered, mut rejected) = (state.stream.map_or(0..=usize::MAX, |stream| stream..=stream), 0);
        for (_, counts) in self.rejected.range_mut(covered) {
            let later = counts.split_off(&state.line);
            rejected += std::mem::replace(counts, later).into_values().sum::<u64>();
        }
        self.caller.acknowledge(close_echo(state.open_echo, state.records, rejected));
    }
}
