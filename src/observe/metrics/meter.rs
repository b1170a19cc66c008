//! One table's counters. They are touched once a batch, never once a record.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::{Figures, Metric};

pub struct Meter {
    pub table: String,
    /// Lent to a writer, so that retries show while they go on.
    pub retries: Arc<AtomicU64>,
    /// How many rows the source expects to send, or 0.
    pub estimate: AtomicU64,
    state: Mutex<State>,
}

struct State {
    total: Figures,
    increment: Figures,
    writers: i64,
    timed_until: Instant,
    /// When the first writer began, or one last finished.
    progressed_at: Instant,
}

impl State {
    fn add(&mut self, metric: Metric, amount: i64) {
        self.total.add(metric, amount);
        self.increment.add(metric, amount);
    }
}

impl Meter {
    pub fn new(table: String) -> Self {
        let (total, increment) = (Figures::default(), Figures::default());
        let state = Mutex::new(State {
            total,
            increment,
            writers: 0,
            timed_until: Instant::now(),
            progressed_at: Instant::now(),
        });
        Self { table, retries: Arc::default(), estimate: AtomicU64::new(0), state }
    }

    /// Adds the time and retries of jobs under way, so that a table that is stuck shows as hot and not as idle.
    fn state(&self) -> MutexGuard<'_, State> {
        let (mut state, now) = (self.state.lock().unwrap(), Instant::now());
        let micros = (now - state.timed_until).as_micros() as i64 * state.writers;
        state.timed_until = now;
        state.add(Metric::WriteTime, micros);
        state.add(Metric::Retries, self.retries.swap(0, Relaxed) as i64);
        state
    }

    /// All in one step, so that no interval gets a batch's rows without its bytes.
    pub fn add<const N: usize>(&self, amounts: [(Metric, usize); N]) {
        let mut state = self.state();
        amounts.into_iter().for_each(|(metric, amount)| state.add(metric, amount as i64));
    }

    /// For rows that were written to staging, then refused by the final table.
    pub fn withdraw(&self, rows: u64) {
        let mut state = self.state();
        state.add(Metric::WrittenRows, -(rows as i64));
        state.add(Metric::WithdrawnRows, rows as i64);
        state.add(Metric::RejectedRows, rows as i64);
    }

    pub(super) fn add_writers(&self, change: i64) {
        let mut state = self.state();
        if change < 0 || state.writers == 0 {
            state.progressed_at = state.timed_until;
        }
        state.writers += change;
    }

    /// `None` if no writer is at work on the table.
    pub(super) fn unanswered_for(&self) -> Option<Duration> {
        let state = self.state();
        (state.writers > 0).then(|| state.progressed_at.elapsed())
    }

    pub fn total(&self) -> Figures {
        self.state().total
    }

    /// What was added since the last call.
    pub(super) fn take_increment(&self) -> Figures {
        std::mem::take(&mut self.state().increment)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn increments_add_up_to_the_total() {
        let meter = Meter::new("users".into());
        meter.add([(Metric::WrittenRows, 5), (Metric::LargestRecord, 90)]);
        let first = meter.take_increment();
        meter.add([(Metric::LargestRecord, 40)]);
        meter.withdraw(2);
        let second = meter.take_increment();

        assert_eq!([second[Metric::WrittenRows], second[Metric::LargestRecord]], [-2, 40]);
        assert_eq!([meter.total()[Metric::WrittenRows], meter.total()[Metric::LargestRecord]], [3, 90]);
        assert_eq!([first, second].iter().sum::<Figures>(), meter.total());
        assert!(meter.take_increment().is_idle());
    }
}
