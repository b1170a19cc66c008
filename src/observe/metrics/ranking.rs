//! Tables in order of load, and their figures as a table for a terminal.

use std::cmp::Reverse;

use console::{Alignment, Style, measure_text_width, pad_str};

use super::{Figures, Metric, units};
use crate::airbyte::terminal::printable;

/// The least that a name is cut to.
const NAME_WIDTH: usize = 24;

pub const COLUMNS: [(Metric, &str); 8] = [
    (Metric::WriteTime, "Write time"),
    (Metric::WrittenRows, "Rows"),
    (Metric::WrittenBytes, "Bytes"),
    (Metric::Statements, "Statements"),
    (Metric::LargestRecord, "Largest"),
    (Metric::Retries, "Retries"),
    (Metric::ChangedValues, "Changed"),
    (Metric::RejectedRows, "Rejected"),
];

/// Anything but 0 is worth a look.
pub fn is_trouble(metric: Metric) -> bool {
    matches!(metric, Metric::Retries | Metric::ChangedValues | Metric::RejectedRows)
}

pub struct Ranking<'a> {
    pub by: Metric,
    /// Hottest first.
    pub tables: Vec<(&'a str, &'a Figures)>,
    pub total: Figures,
}

struct Column {
    metric: Option<Metric>,
    /// The heading, then one for each row.
    cells: Vec<String>,
}

fn widest(texts: &[String]) -> usize {
    texts.iter().map(|text| measure_text_width(text)).max().unwrap_or(0)
}

impl<'a> Ranking<'a> {
    pub fn new(tables: impl Iterator<Item = (&'a str, &'a Figures)>, by: Metric) -> Self {
        let mut tables: Vec<_> = tables.collect();
        tables.sort_by_key(|&(name, figures)| (Reverse(figures[by]), name));
        Self { by, total: tables.iter().map(|&(_, figures)| figures).sum(), tables }
    }

    pub fn share(&self, figures: &Figures) -> String {
        units::percent(figures.value(self.by), self.total.value(self.by))
    }

    /// How many tables get a row of their own. One table is not worth a row of "others".
    pub fn shown(&self, top: usize) -> usize {
        if self.tables.len() - top.min(self.tables.len()) <= 1 { self.tables.len() } else { top }
    }

    pub fn others_label(&self, shown: usize) -> String {
        units::counted((self.tables.len() - shown) as i64, "other")
    }

    /// Leaves out columns of zeros, and the least telling ones where `width` is short.
    pub fn text(&self, top: usize, width: usize, colours: bool) -> String {
        let (shown, others) = self.tables.split_at(self.shown(top));
        let mut rows: Vec<_> = shown.iter().map(|&(name, figures)| (printable(name), *figures)).collect();
        if !others.is_empty() {
            rows.push((self.others_label(shown.len()), others.iter().map(|&(_, figures)| figures).sum()));
        }
        if rows.len() > 1 {
            rows.push(("Total".to_owned(), self.total));
        }
        let column = |metric, heading: &str, cell: &dyn Fn(&Figures) -> String| Column {
            metric,
            cells: std::iter::once(heading.to_owned()).chain(rows.iter().map(|(_, figures)| cell(figures))).collect(),
        };
        let mut columns = vec![column(None, "Share", &|figures| self.share(figures))];
        for (metric, heading) in COLUMNS {
            if self.total[metric] != 0 || metric == Metric::WrittenRows {
                columns.push(column(Some(metric), heading, &|figures| units::figure(figures, metric)));
            }
        }

        let names: Vec<_> = std::iter::once("Table".to_owned()).chain(rows.into_iter().map(|(name, _)| name)).collect();
        let room = |columns: &[Column]| width.saturating_sub(columns.iter().map(|it| widest(&it.cells) + 2).sum());
        for spare in [Metric::Statements, Metric::LargestRecord, Metric::WrittenBytes] {
            if room(&columns) < widest(&names).min(NAME_WIDTH + 8) && spare != self.by {
                columns.retain(|column| column.metric != Some(spare));
            }
        }
        let name_width = widest(&names).min(room(&columns).max(NAME_WIDTH / 2));
        let widths: Vec<_> = columns.iter().map(|column| widest(&column.cells)).collect();

        let (plain, mut text) = (Style::new().force_styling(colours), String::new());
        for (row, name) in names.iter().enumerate() {
            let is_frame = row == 0 || (row > shown.len() && row == names.len() - 1);
            let style = if is_frame { plain.clone().bold() } else { plain.clone() };
            text += &style.apply_to(fit(name, name_width)).to_string();
            for (Column { metric, cells }, &width) in columns.iter().zip(&widths) {
                let style = match metric.is_some_and(is_trouble) && row > 0 {
                    true if cells[row] == "0" => plain.clone().dim(),
                    true => style.clone().yellow(),
                    false => style.clone(),
                };
                text += &format!("  {}", style.apply_to(pad_str(&cells[row], width, Alignment::Right, None)));
            }
            text.push('\n');
        }
        text
    }
}

/// Pads a name, or cuts out its middle: names tend to share their start, and differ at their end.
pub fn fit(name: &str, width: usize) -> String {
    let mut kept: Vec<char> = name.chars().collect();
    let mut text = name.to_owned();
    // A name can be long, and each try measures it.
    if kept.len() > 4 * width {
        kept.drain(2 * width..kept.len() - 2 * width);
    }
    while measure_text_width(&text) > width && !kept.is_empty() {
        kept.remove(kept.len() / 2);
        let (start, end) = kept.split_at(kept.len().div_ceil(2));
        text = start.iter().chain(&['…']).chain(end).collect();
    }
    pad_str(&text, width, Alignment::Left, None).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_keeps_both_ends_and_its_width() {
        assert_eq!(fit("users", 7), "users  ");
        assert_eq!(fit("public.events_0042", 11), "publi…_0042");
        assert_eq!(fit(&format!("start{}end", "x".repeat(500)), 7), "sta…end");
        assert_eq!(fit("注文の明細と履歴", 8), "注文…歴 ");
    }
}
