//! Compares the source's counts of records with ours.
//!
//! A source that reads partitions at once counts by partition, not by position, so only the sums must agree.

use std::collections::BTreeMap;

use tracing::warn;

const MOST_WARNINGS: usize = 5;

#[derive(Default)]
struct Sums {
    sent: f64,
    arrived: u64,
    /// The line of the STATE from which on they have differed.
    differ_since: Option<u64>,
}

/// By the stream that the STATEs cover, or `None` for all.
#[derive(Default)]
pub struct SourceCounts(BTreeMap<Option<usize>, Sums>);

impl SourceCounts {
    pub fn add(&mut self, stream: Option<usize>, line: u64, sent: f64, arrived: u64) {
        let sums = self.0.entry(stream).or_default();
        sums.sent += sent;
        sums.arrived += arrived;
        sums.differ_since = (sums.sent != sums.arrived as f64).then(|| sums.differ_since.unwrap_or(line));
    }

    pub fn warn_of_differences(&self) {
        let differing = self.0.values().filter_map(|sums| Some((sums, sums.differ_since?)));
        for (Sums { sent, arrived, .. }, line) in differing.take(MOST_WARNINGS) {
            warn!(
                "The sourceStats of the STATEs say that {sent} records were sent, but {arrived} arrived. \
                 They differ from input line {line} on"
            );
        }
    }
}
