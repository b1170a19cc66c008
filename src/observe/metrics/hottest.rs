//! The LOG line that names the three hottest tables.

use super::ranking::Ranking;
use super::{Figures, Metric, units};

/// `None` if every table was idle.
pub fn line<'a>(period: &str, tables: impl Iterator<Item = (&'a str, &'a Figures)>) -> Option<String> {
    let ranking = Ranking::new(tables.filter(|(_, figures)| !figures.is_idle()), Metric::WriteTime);
    let describe = |&(name, figures): &(&str, &Figures)| {
        format!(
            "{name} ({} of write time, {}, {})",
            ranking.share(figures),
            // A merge may withdraw rows that an earlier interval counted.
            units::counted(figures[Metric::WrittenRows].max(0), "row"),
            units::figure(figures, Metric::WrittenBytes)
        )
    };
    let hottest: Vec<_> = ranking.tables.iter().take(3).map(describe).collect();
    (!hottest.is_empty()).then(|| format!("Hottest tables {period}: {}", hottest.join("; ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_the_three_that_took_longest() {
        let tables = [("a", 10), ("b", 40), ("idle", 0), ("c", 20), ("d", 30)].map(|(name, time)| {
            let mut figures = Figures::default();
            figures.add(Metric::WriteTime, time);
            figures.add(Metric::WrittenRows, time / 20);
            (name, figures)
        });
        let named = || tables.iter().map(|(name, figures)| (*name, figures));
        assert_eq!(
            line("so far", named()).unwrap(),
            "Hottest tables so far: b (40% of write time, 2 rows, 0 B); d (30% of write time, 1 row, 0 B); \
             c (20% of write time, 1 row, 0 B)"
        );
        assert_eq!(line("so far", named().filter(|(name, _)| *name == "idle")), None);
    }
}
