//! How much load each table takes and where a sync's time goes. Nothing here can fail a sync.

mod figures;
pub mod file;
mod hottest;
mod listener;
mod meter;
mod monitor;
mod openmetrics;
mod progress;
pub mod ranking;
mod stall;
pub mod units;
pub mod verdict;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

pub use self::figures::{Figures, Metric};
pub use self::meter::Meter;
pub use self::monitor::Monitor;

/// What keeps the reading thread from its work. The rest of its time is our own.
#[derive(Clone, Copy)]
pub enum Wait {
    /// Connecting, and making the tables.
    Setup,
    Source,
    /// The buffer is full.
    Room,
    /// The input has ended, and the writers have not.
    Drain,
}

pub struct Metrics {
    /// In the catalog's order.
    pub tables: Vec<Meter>,
    pub records_read: AtomicU64,
    /// How many rows the source expects to send over all streams, or 0.
    pub estimate: AtomicU64,
    pub buffered_bytes: Arc<AtomicUsize>,
    busy_writers: AtomicUsize,
    started: Instant,
    waited_nanos: [AtomicU64; 4],
    /// The wait for the source, as of the last input.
    waited_at_input: AtomicU64,
}

impl Metrics {
    /// Call when the tables are ready: the time since `started` counts as setup.
    pub fn new(tables: impl Iterator<Item = String>, started: Instant) -> Self {
        let metrics = Self {
            tables: tables.map(Meter::new).collect(),
            records_read: AtomicU64::new(0),
            estimate: AtomicU64::new(0),
            buffered_bytes: Arc::default(),
            busy_writers: AtomicUsize::new(0),
            started,
            waited_nanos: Default::default(),
            waited_at_input: AtomicU64::new(0),
        };
        metrics.add_wait(Wait::Setup, started);
        metrics
    }

    fn add_wait(&self, wait: Wait, since: Instant) {
        self.waited_nanos[wait as usize].fetch_add(since.elapsed().as_nanos() as u64, Relaxed);
    }

    fn waited(&self, wait: Wait) -> Duration {
        Duration::from_nanos(self.waited_nanos[wait as usize].load(Relaxed))
    }

    pub fn note_input(&self) {
        self.waited_at_input.store(self.waited_nanos[Wait::Source as usize].load(Relaxed), Relaxed);
    }

    fn silence(&self) -> Duration {
        self.waited(Wait::Source).saturating_sub(Duration::from_nanos(self.waited_at_input.load(Relaxed)))
    }

    /// For the reading thread only.
    pub fn waiting_for<T>(&self, wait: Wait, block: impl FnOnce() -> T) -> T {
        let since = Instant::now();
        let result = block();
        self.add_wait(wait, since);
        result
    }

    /// Counts the time that `job` takes as the table's write time.
    pub fn writing_to<T>(&self, table: usize, job: impl FnOnce() -> T) -> T {
        self.busy_writers.fetch_add(1, Relaxed);
        self.tables[table].add_writers(1);
        let result = job();
        self.tables[table].add_writers(-1);
        self.busy_writers.fetch_sub(1, Relaxed);
        result
    }

    fn totals(&self) -> Vec<Figures> {
        self.tables.iter().map(Meter::total).collect()
    }

    /// Pairs each table's figures with its name.
    fn named<'a>(&'a self, figures: &'a [Figures]) -> impl Iterator<Item = (&'a str, &'a Figures)> {
        self.tables.iter().map(|meter| meter.table.as_str()).zip(figures)
    }
}
