//! Live progress and the closing table, when stderr is a terminal.

use std::collections::VecDeque;
use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use console::Term;
use indicatif::{ProgressBar, ProgressStyle};

use super::ranking::Ranking;
use super::{Figures, Metric, Metrics, units};
use crate::airbyte::terminal;

const FRAME: Duration = Duration::from_millis(200);
/// Rows are committed in bursts, so the rate is taken over this many frames.
const RATE_FRAMES: usize = 25;

const WITHOUT_ESTIMATE: &str = "{spinner:.cyan} {wide_msg}";
const WITH_ESTIMATE: &str = "{spinner:.cyan} {wide_msg}\n  {wide_bar:.cyan/dim} {prefix}";

pub struct Progress {
    keep_drawing: Sender<()>,
    painter: JoinHandle<()>,
}

impl Progress {
    pub fn start(metrics: &Arc<Metrics>, buffer_bytes: usize) -> Option<Self> {
        if !std::io::stderr().is_terminal() {
            return None;
        }
        let mut painter =
            Painter { metrics: metrics.clone(), bar: ProgressBar::no_length(), buffer_bytes, recent: VecDeque::new() };
        let (keep_drawing, stop) = mpsc::channel();
        terminal::keep_below(Some(painter.bar.clone()));
        let painter = std::thread::spawn(move || {
            painter.draw();
            while stop.recv_timeout(FRAME) == Err(RecvTimeoutError::Timeout) {
                painter.draw();
            }
            terminal::keep_below(None);
        });
        Some(Self { keep_drawing, painter })
    }

    pub fn close<'a>(self, tables: impl Iterator<Item = (&'a str, &'a Figures)>) {
        drop(self.keep_drawing);
        let _ = self.painter.join();
        let (ranking, width) = (Ranking::new(tables, Metric::WriteTime), Term::stderr().size().1.into());
        if !ranking.total.is_idle() {
            terminal::print(&format!("\n{}", ranking.text(usize::MAX, width, console::colors_enabled_stderr())));
        }
    }
}

struct Painter {
    metrics: Arc<Metrics>,
    bar: ProgressBar,
    buffer_bytes: usize,
    /// The rows done at each of the last frames.
    recent: VecDeque<(Instant, i64)>,
}

impl Painter {
    fn draw(&mut self) {
        let (metrics, totals) = (&self.metrics, self.metrics.totals());
        let done_of = |figures: &Figures| figures[Metric::WrittenRows] + figures[Metric::RejectedRows];
        let total: Figures = totals.iter().sum();
        let (done, read) = (done_of(&total), metrics.records_read.load(Relaxed) as i64);

        let (since, done_then) = self.recent.front().copied().unwrap_or((metrics.started, 0));
        let rate = (done - done_then) as f64 / since.elapsed().as_secs_f64();
        self.recent.push_back((Instant::now(), done));
        if self.recent.len() > RATE_FRAMES {
            self.recent.pop_front();
        }

        let estimates = metrics.tables.iter().map(|meter| meter.estimate.load(Relaxed));
        let expected = expected_rows(metrics.estimate.load(Relaxed), estimates.zip(totals.iter().map(done_of)));
        if let Some(expected) = expected.map(|rows| rows.max(read)) {
            let left = (expected - done) as f64 / rate;
            let left =
                if left.is_normal() { format!(", {} left", units::duration(left.ceil())) } else { String::new() };
            let share = units::percent(done as f64, expected as f64);
            let left = left.replace(".0 s", " s");
            self.bar.set_prefix(format!("{share:>5} of about {}{left:<14}", units::count(expected)));
            self.bar.update(|state| {
                state.set_len(expected as u64);
                state.set_pos(done as u64);
            });
        }
        if let Ok(style) = ProgressStyle::with_template(expected.map_or(WITHOUT_ESTIMATE, |_| WITH_ESTIMATE)) {
            self.bar.set_style(style.progress_chars("━╸─").tick_chars("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏ "));
        }
        self.bar.set_message(format!(
            "{} read · {} written · {}/s · buffer {} · {}",
            units::count(read.max(done)),
            units::figure(&total, Metric::WrittenRows),
            units::count(rate as i64),
            units::percent(metrics.buffered_bytes.load(Relaxed) as f64, self.buffer_bytes as f64),
            units::counted(metrics.busy_writers.load(Relaxed) as i64, "writer"),
        ));
        self.bar.tick();
    }
}

/// `streams` has each one's estimate and rows done. A stream that outgrows its estimate makes the bar longer.
fn expected_rows(of_sync: u64, streams: impl Iterator<Item = (u64, i64)>) -> Option<i64> {
    let signed = |estimate: u64| i64::try_from(estimate).unwrap_or(i64::MAX);
    let (mut is_known, mut rows) = (of_sync > 0, 0_i64);
    for (estimate, done) in streams {
        is_known |= estimate > 0;
        rows = rows.saturating_add(signed(estimate).max(done));
    }
    is_known.then_some(rows.max(signed(of_sync)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expects_what_was_estimated_and_never_less_than_is_done() {
        assert_eq!(expected_rows(0, [(0, 5)].into_iter()), None);
        assert_eq!(expected_rows(0, [(100, 5), (10, 30), (0, 7)].into_iter()), Some(137));
        assert_eq!(expected_rows(500, [(100, 5), (0, 7)].into_iter()), Some(500));
        assert_eq!(expected_rows(0, [(u64::MAX, 0); 2].into_iter()), Some(i64::MAX));
    }
}
