//! What has become of one stream's records. The exit code rests on this.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

#[derive(Default)]
pub struct Tally {
    /// Below 0 if rows that an earlier run staged were quarantined.
    written: AtomicI64,
    quarantined: AtomicU64,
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

    /// For rows that were staged, and then rejected by the table.
    pub fn withdraw(&self, rows: u64) {
        self.written.fetch_sub(rows as i64, Relaxed);
        self.add_quarantined(rows);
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
