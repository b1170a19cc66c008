//! When staged rows go to their tables: at intervals, as a replacement completes, and at the end of the input.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use super::buffer::Buffer;
use super::checkpoints::Hold;
use super::schedule::{Job, Work};
use super::writers::Writers;
use super::{Run, limits};
use crate::error::transient_error;
use crate::model::stream::Replaces;
use crate::store::Timing;

#[derive(Clone, Copy, PartialEq)]
enum Replacement {
    /// There is none, or it has been published.
    None,
    Open,
    /// It waits for the tables that are related to it.
    Complete,
}

pub struct Publishing<'a> {
    run: &'a Run,
    writers: Arc<Writers>,
    replacements: Vec<Replacement>,
    overwrite_holds: Vec<Option<Hold>>,
    /// When each group with unmerged rows is due, by its first member. The earliest first.
    due: VecDeque<(Instant, usize)>,
    is_due: Vec<bool>,
}

impl<'a> Publishing<'a> {
    pub fn new(run: &'a Run, writers: Arc<Writers>) -> Self {
        let replacement = |replaces| if replaces == Replaces::Nothing { Replacement::None } else { Replacement::Open };
        let mut publishing = Self {
            run,
            writers,
            replacements: run.tables.iter().map(|table| replacement(table.spec.replaces)).collect(),
            overwrite_holds: vec![None; run.tables.len()],
            due: VecDeque::new(),
            is_due: vec![false; run.tables.len()],
        };
        limits::holds(run).for_each(|hold| run.checkpoints().hold(hold));
        (0..run.tables.len())
            .filter(|&stream| run.tables[stream].has_staged_rows())
            .for_each(|stream| publishing.note_row(stream));
        publishing
    }

    pub fn awaits_completion(&self, stream: usize) -> bool {
        self.replacements[stream] == Replacement::Open
    }

    /// Nothing carries over from a failed overwrite, so none of its rows is safe before the publish.
    /// A caller that keeps the state needs no hold, nor does the platform: each forgets that of such a stream.
    pub fn hold_if_overwriting(&mut self, stream: usize, line: u64) {
        let (spec, hold) = (&self.run.tables[stream].spec, &mut self.overwrite_holds[stream]);
        if spec.replaces == Replaces::Everything
            && spec.job.is_none()
            && !self.run.caller.keeps_state()
            && self.replacements[stream] != Replacement::None
            && hold.is_none()
        {
            self.run.checkpoints().hold(*hold.insert(Hold::of_overwrite(stream, line)));
        }
    }

    pub fn note_row(&mut self, stream: usize) {
        let table = &self.run.tables[stream];
        if table.is_merged() && !std::mem::replace(&mut self.is_due[table.group.members[0]], true) {
            self.due.push_back((Instant::now() + self.run.rules.settings.merge_interval(), table.group.members[0]));
        }
    }

    pub fn merge_overdue(&mut self, buffer: &mut Buffer) {
        while let Some((_, first)) = self.due.pop_front_if(|(due, _)| *due <= Instant::now()) {
            self.is_due[first] = false;
            let members = &self.run.tables[first].group.members;
            if members.iter().all(|&member| self.replacements[member] == Replacement::None)
                && !self.waits_for_state(first)
                && !self.run.tables[first].is_on_trial()
            {
                self.submit(buffer, members.to_vec(), Timing::Interim);
            }
        }
    }

    fn waits_for_state(&self, stream: usize) -> bool {
        self.run.tables[stream].group.members.iter().any(|&member| self.run.tables[member].spec.waits_for_state)
    }

    /// A table that is related to no other is published at once.
    pub fn complete(&mut self, buffer: &mut Buffer, stream: usize) {
        self.replacements[stream] = Replacement::Complete;
        let table = &self.run.tables[stream];
        if table.group.members.len() == 1 && !self.waits_for_state(stream) && !table.is_on_trial() {
            self.submit(buffer, vec![stream], Timing::Final);
        }
    }

    /// For the end of the input. A replacement that `has_failed` holds back the tables that are related to it.
    /// Unless the caller `keeps_all_rows`, those that wait for a STATE are left to the next run.
    pub fn finish(&mut self, buffer: &mut Buffer, has_failed: &[bool], keeps_all_rows: bool) -> anyhow::Result<()> {
        let (tables, mut result) = (&self.run.tables, Ok(()));
        for (_, table) in tables.iter().enumerate().filter(|(stream, table)| table.group.members[0] == *stream) {
            let is_ready = |&member: &usize| tables[member].is_merged() && !self.awaits_completion(member);
            let ready: Vec<_> = table.group.members.iter().copied().filter(is_ready).collect();
            match (ready.first(), table.group.members.iter().find(|&&member| has_failed[member])) {
                (None, _) => {}
                (Some(&first), _) if !keeps_all_rows && self.waits_for_state(first) => {}
                (Some(_), None) => self.submit(buffer, ready, Timing::Final),
                (Some(&held), Some(&failed)) => {
                    let (held, failed) = (&tables[held], &tables[failed]);
                    let message =
                        format!("{} keeps its old rows, as the related {} did not complete", held.name, failed.spec.id);
                    result = result.and(Err(transient_error(message).context(held.spec.id.clone())));
                }
            }
        }
        result
    }

    /// Call last, however the reading has ended.
    pub fn abandon_the_rest(&self) {
        let is_left =
            |&stream: &usize| self.replacements[stream] != Replacement::None || self.run.tables[stream].is_on_trial();
        for stream in (0..self.replacements.len()).filter(is_left) {
            self.writers.submit(Job {
                lane: self.run.tables[stream].group.members[0],
                stream,
                work: Work::Abandon,
                alone: true,
            });
        }
    }

    fn submit(&mut self, buffer: &mut Buffer, streams: Vec<usize>, timing: Timing) {
        let (stream, lane) = (streams[0], self.run.tables[streams[0]].group.members[0]);
        buffer.send(stream);
        streams.iter().for_each(|&stream| self.replacements[stream] = Replacement::None);
        let holds = streams.iter().filter_map(|&stream| self.overwrite_holds[stream].take()).collect();
        self.writers.submit(Job { lane, stream, work: Work::Publish { streams, timing, holds }, alone: true });
    }
}
