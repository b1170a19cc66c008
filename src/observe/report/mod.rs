//! Ranks the tables in metrics files by load, and maps that load over time.

mod history;
mod page;
mod text;
mod timeline;

pub use self::history::History;
use super::metrics::ranking::Ranking;
use super::metrics::{Metric, units};

pub struct Report<'a> {
    history: &'a History,
    ranking: Ranking<'a>,
}

impl<'a> Report<'a> {
    /// Without `by`, ranks by the most telling measure that the files have.
    pub fn new(history: &'a History, by: Option<Metric>) -> Self {
        let tables = || history.tables.iter().map(|(name, table)| (name.as_str(), &table.total));
        let is_measured = |metric: &Metric| tables().any(|(_, figures)| figures[*metric] != 0);
        let by = by.or_else(|| [Metric::WriteTime, Metric::WrittenBytes].into_iter().find(is_measured));
        Self { history, ranking: Ranking::new(tables(), by.unwrap_or(Metric::WrittenRows)) }
    }

    fn measure(&self) -> &'static str {
        match self.ranking.by {
            Metric::WriteTime => "write time",
            Metric::WrittenBytes => "bytes",
            _ => "rows",
        }
    }

    fn headline(&self) -> String {
        let tables = units::counted(self.ranking.tables.len() as i64, "table");
        let period = self.history.period().map(|(start, end)| format!(", {}", timeline::period(start, end)));
        format!("{tables} by {}{}", self.measure(), period.unwrap_or_default())
    }
}
