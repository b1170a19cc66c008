//! The sync modes once more, as plainly as they can be put: on rows in memory.

use std::collections::BTreeMap;

use super::fixtures::DELETED_AT;
use crate::support::*;

/// Where a test does not choose another.
pub const KEY: [&str; 2] = ["a", "b"];
pub const CURSOR: &str = "at";

#[derive(Clone, Debug)]
pub struct Record {
    /// Has every field that its catalog declared.
    pub data: Value,
    pub emitted_at: i64,
    /// Counted over all runs.
    pub line: i64,
    pub generation: i64,
}

impl Record {
    fn key(&self, fields: &[String]) -> Vec<String> {
        fields.iter().map(|field| self.data[field].to_string()).collect()
    }

    fn age(&self) -> (Option<i64>, i64, i64) {
        (self.data[CURSOR].as_i64(), self.emitted_at, self.line)
    }

    fn is_snapshot(&self) -> bool {
        self.data[CURSOR].is_null()
    }

    fn is_delete(&self) -> bool {
        !self.data[DELETED_AT].is_null()
    }

    fn fill_nulls_from(&mut self, other: &Self) {
        let fields = self.data.as_object_mut().unwrap().iter_mut();
        for (field, value) in fields.filter(|(field, value)| value.is_null() && *field != CURSOR) {
            *value = other.data[field].clone();
        }
    }

    /// A cursor says nothing of a snapshot, or of what follows one.
    fn beats(&self, stored: &Self, follows_snapshot: bool) -> bool {
        let by_emission = follows_snapshot || self.is_snapshot() || stored.is_snapshot();
        let emission = |record: &Self| by_emission.then_some(record.emitted_at);
        (emission(self), self.age()) >= (emission(stored), stored.age())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Append,
    Dedup,
    Refresh,
    DedupRefresh,
    Overwrite,
}

impl Mode {
    pub const ALL: [Self; 5] = [Self::Append, Self::Dedup, Self::Refresh, Self::DedupRefresh, Self::Overwrite];

    pub fn deduplicates(self) -> bool {
        matches!(self, Self::Dedup | Self::DedupRefresh)
    }

    pub fn refreshes(self) -> bool {
        matches!(self, Self::Refresh | Self::DedupRefresh)
    }

    pub fn configure(self, stream: Stream, generation: i64) -> Stream {
        let stream = stream.generation(generation, if self.refreshes() { generation } else { 0 }, 100);
        match self {
            Self::Append | Self::Refresh => stream,
            Self::Dedup | Self::DedupRefresh => stream.dedup(&KEY).cursor(CURSOR),
            Self::Overwrite => stream.overwrite(),
        }
    }
}

/// What a run's catalog says of its stream. Every dedup has the same cursor.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub mode: Mode,
    pub generation: i64,
    /// Empty unless the mode deduplicates.
    pub key: Vec<String>,
    pub fields: Vec<String>,
}

impl Run {
    pub fn configure(&self, stream: Stream) -> Stream {
        let stream = self.mode.configure(stream, self.generation);
        let key: Vec<&str> = self.key.iter().map(String::as_str).collect();
        if key.is_empty() { stream } else { stream.dedup(&key) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Complete,
    SourceDied,
    /// Once its records are acknowledged.
    Killed,
}

/// The rows that one run staged, or several runs that were all alike.
pub struct Part {
    run: Run,
    records: Vec<Record>,
}

impl Part {
    /// Its own key. Without one, that of the run that takes it, if it has those fields.
    fn key<'a>(&'a self, taker: &'a Run) -> &'a [String] {
        let borrows = self.run.key.is_empty() && taker.key.iter().all(|field| self.run.fields.contains(field));
        if borrows { &taker.key } else { &self.run.key }
    }
}

#[derive(Default)]
pub struct Model {
    pub hard_deletes: bool,
    pub stored: Vec<Record>,
    /// Oldest first.
    pub staged: Vec<Part>,
}

impl Model {
    pub fn sync(&mut self, run: &Run, records: &[Record], ending: Ending) {
        if run.mode == Mode::Overwrite {
            if ending == Ending::Complete {
                (self.stored, self.staged) = (records.to_vec(), Vec::new());
            }
            return;
        }
        match self.staged.last_mut() {
            Some(newest) if newest.run == *run => newest.records.extend_from_slice(records),
            _ => self.staged.push(Part { run: run.clone(), records: records.to_vec() }),
        }
        let left_staged = match (run.mode, ending) {
            (Mode::Dedup, Ending::Killed) => 1,
            (Mode::Append | Mode::Dedup, _) => 0,
            (_, Ending::Complete) => {
                self.stored.retain(|record| record.generation >= run.generation);
                self.staged.retain(|part| part.run.generation >= run.generation);
                0
            }
            _ => self.staged.len(),
        };
        while self.staged.len() > left_staged {
            self.apply_oldest_part(run);
        }
    }

    fn apply_oldest_part(&mut self, taker: &Run) {
        let part = self.staged.remove(0);
        let key = part.key(taker).to_vec();
        if key.is_empty() {
            return self.stored.extend(part.records);
        }
        let deletes = self.merge(part.records, &key, part.run.mode.deduplicates());
        // The table keeps no trace of a delete, so an older update in the next part would bring the row back.
        if let Some(next) = self.staged.first_mut().filter(|next| next.key(taker) == key) {
            next.records.extend(deletes);
        }
    }

    /// Returns the hard deletes that were the newest of their key. Only a dedup notes what a soft delete lacks.
    fn merge(&mut self, mut records: Vec<Record>, fields: &[String], keeps_values: bool) -> Vec<Record> {
        records.sort_by_key(Record::age);
        let mut by_key: BTreeMap<_, Vec<_>> = BTreeMap::new();
        records.into_iter().for_each(|record| by_key.entry(record.key(fields)).or_default().push(record));
        let mut winning_deletes = Vec::new();
        for (key, mut records) in by_key {
            let snapshot_at = records.iter().filter(|it| it.is_snapshot()).map(|it| it.emitted_at).max();
            records.sort_by_key(|record| Some(record.emitted_at) >= snapshot_at);
            let mut winner = records.pop().unwrap();
            if winner.is_delete() && !self.hard_deletes && keeps_values {
                let stored = self.stored.iter().filter(|row| row.key(fields) == key).max_by_key(|row| row.age());
                let staged = records.iter().rfind(|record| !record.is_delete());
                let staged = staged.filter(|staged| stored.is_none_or(|stored| staged.beats(stored, false)));
                staged.or(stored).into_iter().for_each(|last| winner.fill_nulls_from(last));
            }
            let deletes = self.hard_deletes && winner.is_delete();
            if deletes {
                winning_deletes.push(winner.clone());
            }
            match self.stored.iter_mut().filter(|row| row.key(fields) == key).max_by_key(|row| row.age()) {
                Some(newest) if !winner.beats(newest, snapshot_at.is_some()) => {}
                _ if deletes => self.stored.retain(|row| row.key(fields) != key),
                Some(newest) => {
                    // A column outside the part keeps its value.
                    for (field, value) in newest.data.as_object().unwrap() {
                        winner.data.as_object_mut().unwrap().entry(field).or_insert(value.clone());
                    }
                    *newest = winner;
                }
                None => self.stored.push(winner),
            }
        }
        winning_deletes
    }
}
