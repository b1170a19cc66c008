//! From stdin to committed rows and acknowledged STATEs, within one byte budget.
//!
//! One thread parses and encodes records into batches. Writer threads commit them and release the checkpoints.

mod backlog;
mod batch;
mod budget;
mod buffer;
mod ceiling;
mod checkpoints;
mod completion;
mod jobs;
mod reader;
mod schedule;
mod source_counts;
mod source_names;
mod spill;
mod spool;
mod summary;
mod writers;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use self::checkpoints::Checkpoints;
use self::reader::{Reader, WriterFailed};
use self::writers::Writers;
use crate::destination::Link;
use crate::destination::link::Site;
use crate::metrics::{Metrics, Monitor, Wait, verdict};
use crate::protocol::lines::Lines;
use crate::protocol::output;
use crate::table::Table;

/// After one batch has failed, how long the others under way get to commit and earn their STATEs.
const GRACE: Duration = Duration::from_secs(5);

/// What the reader and the writers share. Streams are known by their position in `tables`.
struct Run {
    site: &'static Site,
    tables: Vec<Table>,
    metrics: Arc<Metrics>,
    checkpoints: Mutex<Checkpoints>,
}

impl Run {
    fn checkpoints(&self) -> MutexGuard<'_, Checkpoints> {
        self.checkpoints.lock().unwrap()
    }
}

pub fn run(link: Link<'static>, tables: Vec<Table>, started: Instant) -> anyhow::Result<()> {
    let site = link.site;
    let metrics = Arc::new(Metrics::new(tables.iter().map(|table| table.name.to_string()), started));
    let monitor = Monitor::start(metrics.clone(), &site.settings);
    let checkpoints = Mutex::new(Checkpoints::new(tables.len()));
    let run = Arc::new(Run { site, tables, metrics, checkpoints });
    let writers = Writers::start(run.clone(), link);
    let mut reader = Reader::new(&run, writers.clone());

    let read = reader.read(Lines::new(std::io::stdin(), site.settings.max_record_bytes()));
    let ended = if read.is_ok() { reader.end_input() } else { Ok(()) };
    // Whatever ended the reading, the records before it are sound and their STATEs worth earning.
    reader.buffer.send_all();
    let drained = run.metrics.waiting_for(Wait::Drain, || writers.drain(GRACE));
    monitor.finish();
    summary::warn_of_losses(&run, &reader.streams);
    let (link, read) = match (drained, read) {
        (Err(failure), Err(first)) if !first.is::<WriterFailed>() => {
            output::log_error(format!("The records read until then could not all be written: {failure:#}"));
            return Err(first);
        }
        (Err(failure), _) => return Err(failure),
        (Ok(link), read) => (link, read),
    };
    if let (Some(ledger), Some(mut link)) = (&site.ledger, link)
        && let Err(fault) = ledger.clear(&mut link)
    {
        output::warn(format!("Cannot clear this sync's commit tokens, which a later sync will remove: {fault}"));
    }
    read.and(ended).and_then(|()| output::check_open()).and_then(|()| summary::account(&run, &reader.streams))?;
    output::info(verdict::line(&run.metrics, &site.settings, site.dialect().limits().writers));
    Ok(())
}
