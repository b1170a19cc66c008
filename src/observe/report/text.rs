//! The report for a terminal. Bars of different heights keep it readable without colours.

use console::{Style, measure_text_width};

use super::Report;
use super::timeline::{LEVELS, Timeline, level, peak};
use crate::airbyte::terminal::printable;
use crate::observe::metrics::ranking::fit;
use crate::observe::metrics::units;

const BARS: [&str; LEVELS + 1] = ["·", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];
/// From blue to red, in the 256-colour palette. All show on dark and on light.
const COLOURS: [u8; LEVELS + 1] = [244, 61, 67, 73, 143, 178, 208, 202, 196];
const PAUSE: &str = "┊";
const WIDEST_CELL: usize = 8;
const ALL_TABLES: &str = "All tables";

impl Report<'_> {
    pub fn text(&self, top: usize, width: usize, colours: bool) -> String {
        if self.ranking.tables.is_empty() {
            return "No table was written to: the files hold no figures.\n".to_owned();
        }
        let plain = Style::new().force_styling(colours);
        let mut text = format!("{}\n\n", plain.clone().bold().apply_to(self.headline()));
        text += &self.ranking.text(top, width, colours);
        text += &self.heat_map(self.ranking.shown(top), width, &plain);
        text
    }

    fn heat_map(&self, shown: usize, width: usize, plain: &Style) -> String {
        let (by, tables) = (self.ranking.by, &self.ranking.tables[..shown]);
        let names: Vec<_> = tables.iter().map(|(name, _)| printable(name)).collect();
        let widest_name = names.iter().map(|name| measure_text_width(name)).max().unwrap_or(0);
        let name_width = widest_name.min(width / 3).max(ALL_TABLES.len());
        let map_width = width.saturating_sub(name_width + 2).max(10);

        let timeline = Timeline::new(&self.history.spans, map_width);
        let cell_width = (map_width / timeline.columns.len().max(1)).clamp(1, WIDEST_CELL);
        let rows: Vec<_> = tables.iter().map(|(name, _)| timeline.cells([&self.history.tables[*name]], by)).collect();
        let (hottest, dim) = (peak(rows.iter().flatten()), plain.clone().dim());
        let paint = |level: usize, width| plain.clone().color256(COLOURS[level]).apply_to(BARS[level].repeat(width));
        let line = |name: &str, cells: &[f64], hottest| {
            let levels: Vec<_> = timeline
                .columns
                .iter()
                .zip(cells)
                .map(|(start, &value)| start.map(|_| level(value, hottest)))
                .collect();
            let runs = levels.chunk_by(|one, next| one == next).map(|run| match run[0] {
                Some(level) => paint(level, run.len() * cell_width).to_string(),
                None => dim.apply_to(format!("{PAUSE:^cell_width$}")).to_string(),
            });
            format!("{}  {}\n", fit(name, name_width), runs.collect::<String>())
        };

        let mut axis = String::new();
        for (column, label) in timeline.ticks(|length| (length + 2).div_ceil(cell_width)) {
            axis = format!("{axis:<0$}{label}", column * cell_width);
        }
        let mut text =
            format!("\n{}  {}\n", plain.clone().bold().apply_to(fit("Over time", name_width)), dim.apply_to(axis));
        text.extend(names.iter().zip(&rows).map(|(name, cells)| line(name, cells, hottest)));

        let scale: String = (1..=LEVELS).map(|level| paint(level, 1).to_string()).collect();
        let mut legend = format!("up to {} per {}", units::amount(by, hottest), timeline.step_text());
        if self.ranking.tables.len() > 1 {
            let all = timeline.cells(self.history.tables.values(), by);
            text += &line(ALL_TABLES, &all, peak(&all));
            legend += &format!(" (all tables: {})", units::amount(by, peak(&all)));
        }
        if timeline.has_pauses() {
            legend += &format!("   {PAUSE} pause");
        }
        text + &format!("\n{scale} {}\n", dim.apply_to(format!("{}, {legend}", self.measure())))
    }
}
