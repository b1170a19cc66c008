//! What has become of one stream's records. The exit code rests on this.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

#[derive(Default)]
pub struct Tally {
    written: AtomicI64,
    quarantined: AtomicU64,
    /// Of the rows that earlier runs staged.
    quarantined_earlier: AtomicU64,
    changed_values: AtomicU64,
}

impl Tally {
    pub fn add_written(&self, rows: u64) {
        self.written.fetch_add(rows as i64, Relaxed);
    }

    pub fn add_quarantined(&self, rows: u64) {
        self.quarantined.fetch_add(rows, Relaxed);
    }

    pub fn add_changed_values(&self, values: u64) {
        self.changed_values.fetch_add(values, Relaxed);
    }

    /// For rows that were staged, and then rejected by the table. A merge does not tell whose they were, so they count
    /// as this run's as far as it has written any. Returns how many do.
    pub fn withdraw(&self, rows: u64) -> u64 {
        let own = rows.min(self.written() as u64);
        self.written.fetch_sub(own as i64, Relaxed);
        self.add_quarantined(own);
        self.quarantined_earlier.fetch_add(rows - own, Relaxed);
        own
    }

    pub fn quarantined_earlier(&self) -> u64 {
        self.quarantined_earlier.load(Relaxed)
    }

    pub fn written(&self) -> i64 {
        self.written.load(Relaxed)
    }

    pub fn quarantined(&self) -> u64 {
        self.quarantined.load(Relaxed)
    }

    pub fn changed_values(&self) -> u64 {
        self.changed_values.load(Relaxed)
    }
}
