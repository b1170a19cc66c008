//! Says what a sync that makes no progress is waiting for.

use std::time::Duration;

use super::{Metrics, units};
use crate::model::names::listed;

/// `None` unless one wait has lasted for the whole `interval`.
pub fn line(metrics: &Metrics, interval: Duration) -> Option<String> {
    let spell = |time: Duration| units::duration(time.as_secs_f64());
    let stuck = metrics.tables.iter().filter_map(|meter| {
        let time = meter.unanswered_for().filter(|&time| time >= interval)?;
        Some(format!("{} for {}", meter.table, spell(time)))
    });
    match (listed(stuck).as_str(), metrics.silence()) {
        ("", silence) => {
            (silence >= interval).then(|| format!("Waiting for the source: no input for {}", spell(silence)))
        }
        (tables, _) => Some(format!("Waiting for the database: on {tables}")),
    }
}
