//! Saves a sync's state as it changes, on a thread of its own, so that no writer waits for it.

use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::Context;
use tracing::warn;

use super::SyncState;
use crate::error::transient_error;
use crate::store::{HEARTBEAT, StateStore};

/// Between two saves that nobody waits for.
const PAUSE: Duration = Duration::from_millis(200);

struct Shared {
    state: SyncState,
    changes: u64,
    saved: u64,
    /// The change that someone waits to see saved.
    awaited: u64,
    failure: Option<String>,
    is_closed: bool,
}

pub struct Keeper {
    shared: Arc<(Mutex<Shared>, Condvar)>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Keeper {
    pub fn start(store: Box<dyn StateStore>, state: SyncState) -> Self {
        let shared = Shared { state, changes: 0, saved: 0, awaited: 0, failure: None, is_closed: false };
        let shared = Arc::new((Mutex::new(shared), Condvar::new()));
        let thread = std::thread::spawn({
            let shared = shared.clone();
            move || {
                let result = keep(store, &shared.0, &shared.1);
                shared.0.lock().unwrap().failure = result.err().map(|error| format!("{error:#}"));
                shared.1.notify_all();
            }
        });
        Self { shared, thread: Mutex::new(Some(thread)) }
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.0.lock().unwrap()
    }

    /// The change is saved only along with a later one.
    pub fn prepare<T>(&self, change: impl FnOnce(&mut SyncState) -> T) -> T {
        change(&mut self.shared().state)
    }

    /// The change is saved soon.
    pub fn change<T>(&self, change: impl FnOnce(&mut SyncState) -> T) -> T {
        let mut shared = self.shared();
        shared.changes += 1;
        self.shared.1.notify_all();
        change(&mut shared.state)
    }

    /// Returns once the change is saved.
    pub fn save(&self, change: impl FnOnce(&mut SyncState)) -> anyhow::Result<()> {
        self.change(change);
        let mut shared = self.shared();
        shared.awaited = shared.changes;
        self.shared.1.notify_all();
        drop(self.shared.1.wait_while(shared, |shared| shared.saved < shared.awaited && shared.failure.is_none()));
        self.check()
    }

    pub fn check(&self) -> anyhow::Result<()> {
        self.shared().failure.clone().map_or(Ok(()), |failure| Err(transient_error(failure)))
    }

    /// Saves what is left, and lets the next run begin.
    pub fn close(&self) {
        self.shared().is_closed = true;
        self.shared.1.notify_all();
        drop(self.thread.lock().unwrap().take().map(JoinHandle::join));
    }
}

fn keep(mut store: Box<dyn StateStore>, shared: &Mutex<Shared>, signal: &Condvar) -> anyhow::Result<()> {
    let mut heartbeat = Instant::now() + HEARTBEAT;
    loop {
        let is_calm = |shared: &mut Shared| shared.awaited <= shared.saved && !shared.is_closed;
        let now = signal.wait_timeout_while(shared.lock().unwrap(), PAUSE, is_calm).unwrap().0;
        let (changes, is_closed) = (now.changes, now.is_closed);
        let text = (changes > now.saved).then(|| serde_json::to_string(&now.state)).transpose()?;
        drop(now);

        let mut is_ours = text.map_or(Ok(true), |text| store.save(&text)).context("Cannot save the state")?;
        if is_ours && Instant::now() >= heartbeat {
            is_ours = store.keep_alive().context("Cannot save the state")?;
            heartbeat = Instant::now() + HEARTBEAT;
        }
        anyhow::ensure!(is_ours, "Another sync of this name has taken over, as this one had lost its connection");
        shared.lock().unwrap().saved = changes;
        signal.notify_all();
        if is_closed {
            store.release().unwrap_or_else(|fault| warn!("The next sync may have to wait two minutes: {fault}"));
            return Ok(());
        }
    }
}
