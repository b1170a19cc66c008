//! One table that the rules allow, and what a load may turn it into.

use std::collections::HashSet;
use std::fmt;

use super::completing::Verdict;
use super::load::Load;

/// Rows sort by key, and then from loser to winner.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub id: i64,
    pub version: i64,
    pub serial: i64,
    pub deleted: bool,
    pub generation: i64,
    pub job: u32,
    /// If not, it was sent but never acknowledged, and is stored once or not at all.
    pub certain: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Table {
    rows: Vec<Row>,
    /// Left by an append or dedup that failed. They may show now, and must once another has finished.
    pending: Vec<Row>,
    /// Left by a refresh that did not complete. They must not show.
    staged: Vec<Row>,
    has_unique_keys: bool,
    last_sync_appended: bool,
}

impl Table {
    pub fn after(&self, load: &Load) -> Vec<Self> {
        match load.overwrite {
            Some(verdict) => self.after_overwrite(load, verdict),
            None if load.minimum_generation > 0 => self.after_refresh(load),
            None => self.after_append(load),
        }
    }

    fn after_overwrite(&self, load: &Load, verdict: Verdict) -> Vec<Self> {
        let is_clear = verdict == Verdict::Silent && self.last_sync_appended;
        let publishes = load.input_ended && (verdict == Verdict::Complete || is_clear);
        let mut tables = Vec::new();
        if publishes {
            tables.push(Self { rows: all_certain(&load.rows), ..Self::default() });
        } else if load.exited_0 {
            tables.push(Self { last_sync_appended: false, ..self.clone() });
        }
        if !load.exited_0 {
            tables.push(self.clone());
            // A failed overwrite may count as the last sync. A failed clear may not, or its retry would do nothing.
            if load.had_records {
                tables.push(Self { last_sync_appended: false, ..self.clone() });
            }
        }
        tables
    }

    fn after_refresh(&self, load: &Load) -> Vec<Self> {
        let mut tables = Vec::new();
        if load.got_complete_status {
            let mut rows = [&self.rows[..], &self.pending, &self.staged, &all_certain(&load.rows)].concat();
            rows.retain(|row| row.generation >= load.minimum_generation);
            let rows = if load.dedups { winners(rows) } else { rows };
            tables.push(Self { rows, has_unique_keys: load.dedups, ..Self::default() });
        }
        if !(load.got_complete_status && load.exited_0) {
            let mut table = self.clone();
            // Those of earlier attempts go only when a replacement is published.
            table.staged.extend(&load.rows);
            tables.push(table);
        }
        tables
    }

    fn after_append(&self, load: &Load) -> Vec<Self> {
        let mut table = Self { has_unique_keys: load.dedups, last_sync_appended: true, ..self.clone() };
        table.pending.append(&mut table.staged);
        remove_earlier_attempts(&mut table.rows, load);
        remove_earlier_attempts(&mut table.pending, load);
        // Rows that are taken over may be merged apart from the new ones, so a resent update can undo their delete
        // until the source has resent that too.
        let is_settled = !load.dedups || load.source_succeeded || table.pending.is_empty();
        table.pending.extend(&load.rows);
        if load.exited_0 && is_settled {
            table.rows.append(&mut table.pending);
            if load.dedups {
                table.rows = winners(table.rows);
            }
        }
        if load.rows.iter().any(|row| row.certain) || load.exited_0 {
            return vec![table];
        }
        // It may have been killed before it reached the database.
        vec![Self { last_sync_appended: self.last_sync_appended, ..table.clone() }, table]
    }

    /// `found` holds the serial of each row in the database, sorted.
    pub fn allows(&self, found: &[i64]) -> bool {
        let known = |serial: &i64| self.rows.iter().chain(&self.pending).find(|row| row.serial == *serial);
        let Some(rows) = found.iter().map(known).collect::<Option<Vec<_>>>() else { return false };
        let is_merging = self.has_unique_keys && !self.pending.is_empty();
        found.is_sorted_by(|a, b| a < b)
            && (!self.has_unique_keys || distinct_keys(rows))
            && (is_merging || self.rows.iter().all(|row| !row.certain || found.contains(&row.serial)))
    }

    /// A row that may or may not have been written cannot come or go later.
    pub fn narrow_to(&mut self, found: &[i64]) {
        if self.pending.is_empty() {
            self.rows.retain(|row| found.contains(&row.serial));
            self.rows = all_certain(&self.rows);
        }
    }

    pub fn holds(&self, id: i64, version: i64) -> bool {
        self.rows.iter().any(|row| (row.id, row.version) == (id, version))
    }

    pub fn is_deduped(&self) -> bool {
        let rows = || self.rows.iter().chain(&self.pending).chain(&self.staged);
        distinct_keys(rows()) && !rows().any(|row| row.deleted)
    }
}

/// A retry that starts a full-refresh append over removes them first. One that failed early may not have got that far.
fn remove_earlier_attempts(rows: &mut Vec<Row>, load: &Load) {
    let Some((job, generation)) = load.restarts else { return };
    let is_stale = |row: &Row| row.job == job && row.generation < generation;
    if load.rows.iter().any(|row| row.certain) || (load.exited_0 && load.source_succeeded) {
        rows.retain(|row| !is_stale(row));
    }
    rows.iter_mut().filter(|row| is_stale(row)).for_each(|row| row.certain = false);
}

fn all_certain(rows: &[Row]) -> Vec<Row> {
    rows.iter().map(|&row| Row { certain: true, ..row }).collect()
}

fn distinct_keys<'a>(rows: impl IntoIterator<Item = &'a Row>) -> bool {
    let mut ids = HashSet::new();
    rows.into_iter().all(|row| ids.insert(row.id))
}

/// Each key's best certain row, and the uncertain ones that would beat it, less deletes.
fn winners(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort();
    let of_key = |rows: &[Row]| {
        let contenders = &rows[rows.iter().rposition(|row| row.certain).unwrap_or(0)..];
        contenders.iter().map(|&row| Row { certain: row.certain && contenders.len() == 1, ..row }).collect::<Vec<_>>()
    };
    rows.chunk_by(|a, b| a.id == b.id).flat_map(of_key).filter(|row| !row.deleted).collect()
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.serial, if self.certain { "" } else { "?" })
    }
}
