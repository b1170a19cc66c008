//! `max_changed_percent` and `max_rejected_percent`. Under either, no row is published and no STATE goes out until
//! the whole input has passed, so that a sync which fails can discard its rows.

use anyhow::Context;

use super::Run;
use super::checkpoints::Hold;
use super::reader::StreamProgress;
use crate::error::config_error;

/// They come before the first line.
pub fn holds(run: &Run) -> impl Iterator<Item = Hold> + use<> {
    let streams = if run.rules.settings.limits_losses() { run.tables.len() } else { 0 };
    (0..streams).map(|stream| Hold::of_overwrite(stream, 0))
}

/// `outcome` tells the user what became of the rows.
pub fn check(run: &Run, streams: &[StreamProgress], outcome: &str) -> anyhow::Result<()> {
    let settings = run.rules.settings;
    for ((table, tally), StreamProgress { read, changes, .. }) in run.tables.iter().zip(&run.tallies).zip(streams) {
        let exceeded =
            |limit: Option<f64>, count: u64| limit.filter(|limit| count as f64 * 100.0 > limit * *read as f64);
        let cause = if let Some(limit) = exceeded(settings.max_changed_percent, changes.records) {
            format!(
                "{} of its {read} records have values that do not fit ({}), and max_changed_percent is {limit}",
                changes.records,
                changes.summary()
            )
        } else if let Some(limit) = exceeded(settings.max_rejected_percent, tally.quarantined()) {
            format!("{} of its {read} records were rejected, and max_rejected_percent is {limit}", tally.quarantined())
        } else {
            continue;
        };
        return Err(config_error(format!("{cause}. {outcome}"))).context(table.spec.id.clone());
    }
    Ok(())
}
