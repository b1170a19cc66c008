//! Writer threads, each with its own connection. They come and go with the backlog.

use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use tracing::info;

use super::schedule::{Job, Schedule};
use super::{Run, work};
use crate::store::Store;

const IDLE_LIFE: Duration = Duration::from_secs(10);
/// How long we make do with the writers that we have, once the server has refused another.
const REFUSAL_PAUSE: Duration = Duration::from_secs(10);

struct State {
    schedule: Schedule,
    /// Including one that is connecting.
    writers: usize,
    connected: usize,
    refused_at: Option<Instant>,
    failure: Option<anyhow::Error>,
    stopped: bool,
    /// The stores of writers that have stopped.
    returned: Vec<Box<dyn Store>>,
}

pub struct Writers {
    run: Arc<Run>,
    state: Mutex<State>,
    work_arrived: Condvar,
    work_ended: Condvar,
}

impl Writers {
    pub fn start(run: Arc<Run>, store: Box<dyn Store>) -> Arc<Self> {
        let schedule = Schedule::new(run.tables.len());
        let state = State {
            schedule,
            writers: 1,
            connected: 1,
            refused_at: None,
            failure: None,
            stopped: false,
            returned: Vec::new(),
        };
        let writers =
            Arc::new(Self { run, state: Mutex::new(state), work_arrived: Condvar::new(), work_ended: Condvar::new() });
        let first = writers.clone();
        std::thread::spawn(move || first.write(store));
        writers
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn submit(self: &Arc<Self>, job: Job) {
        let mut state = self.state();
        state.schedule.add(job);
        self.spawn_if_needed(&mut state);
    }

    fn spawn_if_needed(self: &Arc<Self>, state: &mut State) {
        if !state.schedule.has_startable_job() {
            return;
        }
        let may_grow = state.writers < self.run.most_writers()
            && state.refused_at.is_none_or(|refused_at| refused_at.elapsed() > REFUSAL_PAUSE);
        if state.writers > state.schedule.running {
            self.work_arrived.notify_one();
        } else if may_grow {
            state.writers += 1;
            let writers = self.clone();
            std::thread::spawn(move || writers.connect_and_write());
        }
    }

    fn connect_and_write(self: Arc<Self>) {
        let store = self.run.vendor.connect();
        let mut state = self.state();
        match store {
            Ok(store) => {
                state.connected += 1;
                drop(state);
                self.write(store);
            }
            Err(refusal) => {
                state.writers -= 1;
                if state.refused_at.replace(Instant::now()).is_none() {
                    info!("Going on with {} connections, as another was refused: {refusal}", state.connected);
                }
                self.work_arrived.notify_one();
            }
        }
    }

    fn write(self: &Arc<Self>, mut store: Box<dyn Store>) {
        let (mut state, mut idle_since) = (self.state(), Instant::now());
        while !state.stopped {
            let Some(job) = state.schedule.start() else {
                if idle_since.elapsed() >= IDLE_LIFE && state.connected > 1 {
                    break;
                }
                state = self.work_arrived.wait_timeout(state, IDLE_LIFE).unwrap().0;
                continue;
            };
            self.spawn_if_needed(&mut state);
            drop(state);

            let (lane, bytes) = (job.lane, job.bytes());
            let result = work::run(&self.run, &mut *store, job);
            (state, idle_since) = (self.state(), Instant::now());
            state.schedule.end(lane, bytes);
            if let Err(failure) = result {
                state.failure.get_or_insert(failure);
                state.stopped = true;
            }
            self.work_ended.notify_all();
        }
        (state.writers, state.connected) = (state.writers - 1, state.connected - 1);
        if state.stopped {
            state.returned.push(store);
            self.work_ended.notify_all();
        }
    }

    pub fn has_failed(&self) -> bool {
        self.state().failure.is_some()
    }

    /// Waits until `ready` holds or a job fails, for at most `timeout`. `ready` is asked again after each job.
    pub fn wait_until(&self, timeout: Duration, ready: impl Fn() -> bool) {
        drop(self.work_ended.wait_timeout_while(self.state(), timeout, |state| state.failure.is_none() && !ready()));
    }

    /// Runs every job, unless one fails; jobs under way then get `grace` to end. Returns a store that is free.
    pub fn drain(&self, grace: Duration) -> anyhow::Result<Option<Box<dyn Store>>> {
        let mut state = self
            .work_ended
            .wait_while(self.state(), |state| state.failure.is_none() && !state.schedule.is_idle())
            .unwrap();
        state.stopped = true;
        self.work_arrived.notify_all();
        let (mut state, _) = self.work_ended.wait_timeout_while(state, grace, |state| state.connected > 0).unwrap();
        // The others are closed now: a server that is reached by HTTP does not see the process end.
        let (failure, mut stores) = (state.failure.take(), std::mem::take(&mut state.returned));
        drop(state);
        failure.map_or(Ok(stores.pop()), Err)
    }
}
