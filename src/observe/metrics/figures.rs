//! What is measured for each table.

use std::ops::{Index, IndexMut};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Metric {
    /// Less the withdrawn ones, so an increment can be negative.
    WrittenRows,
    WrittenBytes,
    Statements,
    /// In microseconds.
    WriteTime,
    Retries,
    ChangedValues,
    RejectedRows,
    WithdrawnRows,
    /// A maximum, where the others are sums.
    LargestRecord,
}

impl Metric {
    pub const ALL: [Self; 9] = [
        Self::WrittenRows,
        Self::WrittenBytes,
        Self::Statements,
        Self::WriteTime,
        Self::Retries,
        Self::ChangedValues,
        Self::RejectedRows,
        Self::WithdrawnRows,
        Self::LargestRecord,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::WrittenRows => "written_rows",
            Self::WrittenBytes => "written_bytes",
            Self::Statements => "statements",
            Self::WriteTime => "write_seconds",
            Self::Retries => "retries",
            Self::ChangedValues => "changed_values",
            Self::RejectedRows => "rejected_rows",
            Self::WithdrawnRows => "withdrawn_rows",
            Self::LargestRecord => "largest_record_bytes",
        }
    }

    pub fn unit(self) -> &'static str {
        match self {
            Self::WrittenBytes | Self::LargestRecord => "bytes",
            Self::WriteTime => "seconds",
            _ => "number",
        }
    }

    /// How many of what we count make one unit.
    pub fn scale(self) -> f64 {
        if self == Self::WriteTime { 1e6 } else { 1.0 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Figures([i64; Metric::ALL.len()]);

impl Figures {
    pub fn add(&mut self, metric: Metric, amount: i64) {
        let old = self[metric];
        self[metric] = if metric == Metric::LargestRecord { old.max(amount) } else { old.saturating_add(amount) };
    }

    pub fn absorb(&mut self, other: &Self) {
        Metric::ALL.into_iter().for_each(|metric| self.add(metric, other[metric]));
    }

    pub fn is_idle(&self) -> bool {
        *self == Self::default()
    }

    /// In the metric's unit.
    pub fn value(&self, metric: Metric) -> f64 {
        self[metric] as f64 / metric.scale()
    }
}

impl Index<Metric> for Figures {
    type Output = i64;

    fn index(&self, metric: Metric) -> &i64 {
        &self.0[metric as usize]
    }
}

impl IndexMut<Metric> for Figures {
    fn index_mut(&mut self, metric: Metric) -> &mut i64 {
        &mut self.0[metric as usize]
    }
}

impl<'a> std::iter::Sum<&'a Self> for Figures {
    fn sum<I: Iterator<Item = &'a Self>>(parts: I) -> Self {
        let mut total = Self::default();
        parts.for_each(|part| total.absorb(part));
        total
    }
}
