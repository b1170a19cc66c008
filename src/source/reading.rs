//! A source's `read`, as the pipeline's caller.

use std::sync::{Arc, Mutex};

use tracing::warn;

use super::process::{Output, Process};
use super::{Keeper, Source, SyncState};
use crate::pipeline::{Caller, SourceEnd};

pub struct Reading {
    keeper: Arc<Keeper>,
    /// `None` once it is stopped.
    running: Mutex<Option<(Process, Source)>>,
}

impl Reading {
    pub fn start(source: Source, catalog: &str, keeper: Arc<Keeper>) -> anyhow::Result<(Self, Output)> {
        let (process, stdout) = source.read(catalog, keeper.prepare(|state| state.for_source())?.as_deref())?;
        Ok((Self { keeper, running: Mutex::new(Some((process, source))) }, stdout))
    }

    /// A writer that is stuck on the database may keep `self` alive.
    pub fn stop(&self) {
        self.running.lock().unwrap().take();
    }
}

impl Caller for Reading {
    fn acknowledge(&self, message: String) {
        // Its rows then count as unsaved, and the source sends them again.
        if self.keeper.change(|state| state.acknowledge(&message)).is_none() {
            warn!("A STATE of the source was not saved, as it is malformed or names no stream of the catalog");
        }
    }

    fn check(&self) -> anyhow::Result<()> {
        self.running.lock().unwrap().iter_mut().for_each(|(process, _)| process.stop_stragglers());
        self.keeper.check()
    }

    fn control(&self, message: &[u8]) -> anyhow::Result<()> {
        self.running.lock().unwrap().iter_mut().try_for_each(|(_, source)| source.config.update(message))
    }

    fn source_end(&self) -> SourceEnd {
        let failure = self.running.lock().unwrap().as_mut().and_then(|(process, _)| process.failure());
        failure.map_or(SourceEnd::Succeeded, SourceEnd::Failed)
    }

    fn keeps_state(&self) -> bool {
        true
    }

    fn keep_all_rows(&self) -> anyhow::Result<()> {
        self.keeper.save(SyncState::keep_all_rows)
    }
}
