//! The heat map's columns: equal steps of time, with each long pause folded into one.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::history::{Span, TableHistory};
use crate::observe::metrics::Metric;

pub const LEVELS: usize = 8;
const DAY: i64 = 86_400;
const ROUND_STEPS: [i64; 17] = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200];
/// A pause is drawn to scale unless it is longer than both.
const PAUSE_SECONDS: i64 = 60;
const PAUSE_COLUMNS: i64 = 6;

fn round_steps() -> impl Iterator<Item = i64> {
    ROUND_STEPS.into_iter().chain((0..32).map(|doublings| DAY << doublings))
}

fn format(second: i64, pattern: &str) -> String {
    Timestamp::from_second(second).map(|time| time.strftime(pattern).to_string()).unwrap_or_default()
}

pub fn period(start: i64, end: i64) -> String {
    let full = "%Y-%m-%d %H:%M:%S";
    let end_pattern = if start.div_euclid(DAY) == end.div_euclid(DAY) { "%H:%M:%S" } else { full };
    format!("{} to {} UTC", format(start, full), format(end, end_pattern))
}

/// 0 for nothing, else 1 to `LEVELS`. The square root keeps quiet tables visible beside a hot one.
pub fn level(value: f64, hottest: f64) -> usize {
    if value > 0.0 { (((value / hottest).sqrt() * LEVELS as f64).ceil() as usize).clamp(1, LEVELS) } else { 0 }
}

pub fn peak<'a>(cells: impl IntoIterator<Item = &'a f64>) -> f64 {
    cells.into_iter().copied().fold(0.0, f64::max)
}

pub struct Timeline {
    pub step: i64,
    /// The second at which each begins, or `None` for a pause.
    pub columns: Vec<Option<i64>>,
}

impl Timeline {
    /// With the shortest step that fits.
    pub fn new(spans: &BTreeSet<Span>, most_columns: usize) -> Self {
        round_steps()
            .find_map(|step| Self::with_step(spans, step, most_columns))
            .unwrap_or(Self { step: 1, columns: Vec::new() })
    }

    fn with_step(spans: &BTreeSet<Span>, step: i64, most_columns: usize) -> Option<Self> {
        let (mut columns, mut covered_until) = (Vec::new(), None);
        for &(start, end) in spans {
            let start = start - start.rem_euclid(step);
            let next = covered_until.get_or_insert(start);
            if start - *next > PAUSE_SECONDS.max(PAUSE_COLUMNS * step) {
                columns.push(None);
                *next = start;
            }
            while *next < end {
                columns.push(Some(*next));
                *next += step;
                if columns.len() > most_columns {
                    return None;
                }
            }
        }
        Some(Self { step, columns })
    }

    pub fn has_pauses(&self) -> bool {
        self.columns.contains(&None)
    }

    pub fn step_text(&self) -> String {
        match self.step {
            step @ ..60 => format!("{step} s"),
            step @ ..3600 => format!("{} min", step / 60),
            step @ ..DAY => format!("{} h", step / 3600),
            step => format!("{} d", step / DAY),
        }
    }

    /// Shares each increment out over the columns that its interval covers.
    pub fn cells<'a>(&self, tables: impl IntoIterator<Item = &'a TableHistory>, metric: Metric) -> Vec<f64> {
        let starts: Vec<_> = self.columns.iter().enumerate().filter_map(|(at, start)| Some((at, (*start)?))).collect();
        let mut cells = vec![0.0; self.columns.len()];
        for &((start, end), figures) in tables.into_iter().flat_map(|table| &table.increments) {
            let first = starts.partition_point(|&(_, column_start)| column_start + self.step <= start);
            for &(at, column_start) in starts[first..].iter().take_while(|&&(_, column_start)| column_start < end) {
                let overlap = end.min(column_start + self.step) - start.max(column_start);
                cells[at] += figures.value(metric) * overlap as f64 / (end - start) as f64;
            }
        }
        cells
    }

    /// Labels for the axis, each with its column. `columns_for` says how many a label of some length takes up.
    pub fn ticks(&self, columns_for: impl Fn(usize) -> usize) -> Vec<(usize, String)> {
        let days: BTreeSet<_> = self.columns.iter().flatten().map(|start| start.div_euclid(DAY)).collect();
        let pattern = match self.step {
            DAY.. => "%Y-%m-%d",
            _ if days.len() > 1 => "%b %-d %H:%M",
            60.. => "%H:%M",
            _ => "%H:%M:%S",
        };
        let (room, count) = (columns_for(format(20 * DAY, pattern).len()), self.columns.len());
        let finest = if days.len() > 1 { 60 } else { 1 };
        let spacing = round_steps().find(|&it| it % self.step == 0 && it >= finest.max(room as i64 * self.step));

        let begins_a_stretch = |&at: &usize| at == 0 || self.columns[at - 1].is_none();
        let is_round = |&at: &usize| self.columns[at].zip(spacing).is_some_and(|(start, spacing)| start % spacing == 0);
        let mut ticks = BTreeSet::new();
        for at in (0..count).filter(begins_a_stretch).chain((0..count).filter(is_round)) {
            if (at == 0 || at + room <= count) && ticks.iter().all(|&other: &usize| other.abs_diff(at) >= room) {
                ticks.insert(at);
            }
        }
        ticks.into_iter().filter_map(|at| Some((at, format(self.columns[at]?, pattern)))).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::observe::metrics::Figures;

    #[test]
    fn folds_the_pause_between_two_syncs() {
        let timeline = Timeline::new(&[(0, 15), (15, 20), (30, 40), (DAY, DAY + 10)].into(), 8);
        assert_eq!(timeline.columns, [Some(0), Some(10), Some(20), Some(30), None, Some(DAY)]);
        assert_eq!(timeline.ticks(|_| 1), [(0, "Jan 1 00:00".to_owned()), (5, "Jan 2 00:00".to_owned())]);
    }

    /// Each with its end, its length and its rows.
    fn increments() -> impl Strategy<Value = Vec<(i64, i64, i64)>> {
        let reaches = (1..9_u32).prop_map(|digits| 10_i64.pow(digits));
        reaches.prop_flat_map(|reach| proptest::collection::vec((-reach..reach, 1..100_i64, 1..1000_i64), 1..30))
    }

    proptest! {
        #![proptest_config(crate::property::seeded(200))]

        #[test]
        fn the_cells_add_up_to_the_total_at_any_width(increments in increments(), width in 10..120_usize) {
            let mut table = TableHistory::default();
            for (end, seconds, rows) in increments {
                let mut figures = Figures::default();
                figures.add(Metric::WrittenRows, rows);
                table.total.absorb(&figures);
                table.increments.push(((end - seconds, end), figures));
            }
            let timeline = Timeline::new(&table.increments.iter().map(|&(span, _)| span).collect(), width);
            let sum: f64 = timeline.cells([&table], Metric::WrittenRows).iter().sum();
            prop_assert!(timeline.columns.len() <= width);
            prop_assert_eq!(sum.round(), table.total.value(Metric::WrittenRows));
        }
    }
}
