//! Takes the increments at each interval, on a thread of its own, and starts whatever else shows the figures.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tracing::{info, warn};

use super::file::MetricsFile;
use super::progress::Progress;
use super::{Figures, Meter, Metrics, hottest, listener, stall, units};
use crate::config::Settings;

/// How long the end of a sync waits for a file that blocks, such as a pipe that nobody reads.
const FINISH_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Monitor {
    metrics: Arc<Metrics>,
    /// The sampler ends when this is dropped, and then drops the sender of `sampler_ended`.
    keep_sampling: Sender<()>,
    sampler_ended: Receiver<()>,
    has_file: bool,
    progress: Option<Progress>,
}

impl Monitor {
    pub fn start(metrics: Arc<Metrics>, settings: &Settings) -> Self {
        if let Some(address) = settings.metrics_listen() {
            listener::start(address, &metrics);
        }
        let second = Timestamp::now().as_second();
        let file = settings.metrics_file().map(|path| MetricsFile::new(path, metrics.tables.len(), second));
        let ((keep_sampling, stop), (ended, sampler_ended)) = (mpsc::channel(), mpsc::channel());
        let (has_file, interval) = (file.is_some(), settings.metrics_interval());
        let sampler = Sampler { metrics: metrics.clone(), file, has_warned: false };
        std::thread::spawn(move || {
            sampler.run(interval, &stop);
            drop(ended);
        });
        let progress = Progress::start(&metrics, settings.buffer_bytes());
        Self { metrics, keep_sampling, sampler_ended, has_file, progress }
    }

    /// Call when the writers have stopped, whether or not the sync has failed.
    pub fn finish(self) {
        drop(self.keep_sampling);
        if self.sampler_ended.recv_timeout(FINISH_TIMEOUT) == Err(RecvTimeoutError::Timeout) && self.has_file {
            warn!("Writing to metrics_file blocks, so the last figures are not in it");
        }
        let totals = self.metrics.totals();
        if let Some(progress) = self.progress {
            progress.close(self.metrics.named(&totals));
        }
        if let Some(line) = hottest::line("of this sync", self.metrics.named(&totals)) {
            info!(off_screen = true, "{line}");
        }
    }
}

struct Sampler {
    metrics: Arc<Metrics>,
    file: Option<MetricsFile>,
    has_warned: bool,
}

impl Sampler {
    fn run(mut self, interval: Duration, stop: &Receiver<()>) {
        // With nothing to write yet, this tells of a bad path at once.
        self.write(&[]);
        let period = format!("in the last {}", units::duration(interval.as_secs_f64()).replace(".0 s", " s"));
        // Half-way through a second, a little delay cannot change the whole second that the file shows.
        let millis_past_half = (Timestamp::now().as_millisecond() + 500).rem_euclid(1000) as u64;
        let mut due = Instant::now() + interval.saturating_sub(Duration::from_millis(millis_past_half));
        loop {
            let goes_on =
                stop.recv_timeout(due.saturating_duration_since(Instant::now())) == Err(RecvTimeoutError::Timeout);
            let increments: Vec<_> = self.metrics.tables.iter().map(Meter::take_increment).collect();
            self.write(&increments);
            if !goes_on {
                return;
            }
            if let Some(line) = hottest::line(&period, self.metrics.named(&increments)) {
                info!("{line}");
            }
            if let Some(line) = stall::line(&self.metrics, interval) {
                info!("{line}");
            }
            while due <= Instant::now() {
                due += interval;
            }
        }
    }

    fn write(&mut self, increments: &[Figures]) {
        if let Some(file) = &mut self.file
            && let Err(error) = file.append(&self.metrics.tables, increments, Timestamp::now().as_second())
            && !std::mem::replace(&mut self.has_warned, true)
        {
            warn!("Cannot write to metrics_file {}: {error}. The sync goes on", file.path.display());
        }
    }
}
