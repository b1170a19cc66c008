//! The report as one page that needs nothing else. The script only adds sorting, filtering and tooltips.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::Report;
use super::timeline::{LEVELS, Timeline, level, peak, period};
use crate::airbyte::terminal::printable;
use crate::observe::metrics::ranking::{COLUMNS, is_trouble};
use crate::observe::metrics::{Figures, Metric, units};

const MOST_COLUMNS: usize = 120;
/// How many characters of the axis fit above the map at its narrowest.
const AXIS_CHARACTERS: usize = 64;
const FILES_NAMED: usize = 3;
const NO_REQUESTS: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

impl Report<'_> {
    pub fn page(&self) -> String {
        let total = &self.ranking.total;
        let files = &self.history.files;
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(NO_REQUESTS);
                    link rel="icon" href="data:,";
                    title { "Hot spots: " (self.headline()) }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    header {
                        div {
                            h1 { "Hot spots" }
                            p {
                                (self.headline()) " · "
                                @if files.len() > FILES_NAMED { (files.len()) " files" } @else { (printable(&files.join(", "))) }
                            }
                        }
                        dl {
                            @for (metric, heading) in COLUMNS {
                                @if total[metric] != 0 && !matches!(metric, Metric::Statements | Metric::LargestRecord) {
                                    div .trouble[is_trouble(metric)] { dt { (heading) } dd { (units::figure(total, metric)) } }
                                }
                            }
                        }
                    }
                    @for warning in &self.history.warnings { p .trouble { (printable(warning)) "." } }
                    @if self.ranking.tables.is_empty() {
                        p { "No table was written to: the files hold no figures." }
                    } @else {
                        (self.table())
                        script { (PreEscaped(include_str!("page.js"))) }
                    }
                }
            }
        };
        page.into_string()
    }

    fn table(&self) -> Markup {
        let (ranking, by) = (&self.ranking, self.ranking.by);
        let timeline = Timeline::new(&self.history.spans, MOST_COLUMNS);
        let count = timeline.columns.len();
        let rows: Vec<_> =
            ranking.tables.iter().map(|(name, _)| timeline.cells([&self.history.tables[*name]], by)).collect();
        let (hottest, all) = (peak(rows.iter().flatten()), timeline.cells(self.history.tables.values(), by));
        let columns: Vec<_> = COLUMNS.into_iter().filter(|&(metric, _)| ranking.total[metric] != 0).collect();
        let times = timeline.columns.iter().map(|start| start.map(|start| period(start, start + timeline.step)));
        let times: Vec<_> = times.map(Option::unwrap_or_default).collect();

        let figure_cells = |figures: &Figures| {
            html! {
                @for &(metric, _) in &columns {
                    td .zero[figures[metric] == 0] .trouble[is_trouble(metric) && figures[metric] != 0] data-key=(figures[metric]) {
                        (units::figure(figures, metric))
                    }
                }
            }
        };
        let map = |cells: &[f64], shapes: Markup| {
            let amounts: Vec<_> = cells
                .iter()
                .map(|&value| if value == 0.0 { String::new() } else { units::amount(by, value) })
                .collect();
            html! {
                td .map {
                    svg viewBox={ "0 0 " (count) " 1" } preserveAspectRatio="none" data-cells=(amounts.join("|")) {
                        (shapes)
                        @if timeline.has_pauses() { path .pause d=(blocks(timeline.columns.iter().map(Option::is_none))) {} }
                    }
                }
            }
        };
        html! {
            nav {
                input #filter type="search" placeholder="Filter tables" aria-label="Filter tables" hidden;
                output #matches {}
                span .legend {
                    (self.measure()) " per " (timeline.step_text()) ": 0"
                    span { @for level in 1..=LEVELS { i class={ "l" (level) } {} } }
                    (units::amount(by, hottest))
                    @if timeline.has_pauses() { span { i .pause {} } "pause" }
                }
            }
            table data-times=(times.join("|")) data-measure=(self.measure()) {
                thead {
                    tr {
                        th .rank { "#" }
                        th .name { button { "Table" } }
                        th aria-sort="descending" { button { "Share" } }
                        th .map {
                            div .axis {
                                @for (column, label) in timeline.ticks(|length| ((length + 3) * count).div_ceil(AXIS_CHARACTERS)) {
                                    span style=(format!("left:{:.2}%", 100.0 * column as f64 / count as f64)) { (label) }
                                }
                            }
                        }
                        @for (_, heading) in &columns { th { button { (heading) } } }
                    }
                    tr .total {
                        td .rank {}
                        td .name { "All tables" }
                        td { (ranking.share(&ranking.total)) }
                        (map(&all, html! { path .area d=(area(&all)) {} }))
                        (figure_cells(&ranking.total))
                    }
                }
                tbody {
                    @for (rank, (&(name, figures), cells)) in ranking.tables.iter().zip(&rows).enumerate() {
                        tr {
                            td .rank { (rank + 1) }
                            td .name { div title=(printable(name)) { (printable(name)) } }
                            td .share data-key=(figures[by]) style=(format!("--share:{:.0}%", self.percent_of_first(figures))) {
                                (ranking.share(figures))
                            }
                            (map(cells, heat(cells, hottest)))
                            (figure_cells(figures))
                        }
                    }
                }
            }
            div #tip hidden {}
        }
    }

    fn percent_of_first(&self, figures: &Figures) -> f64 {
        let by = self.ranking.by;
        100.0 * figures[by].max(0) as f64 / self.ranking.tables[0].1[by].max(1) as f64
    }
}

/// One path for each level, as an element for each cell would slow a page of 1,000 tables.
fn heat(cells: &[f64], hottest: f64) -> Markup {
    let levels: Vec<_> = cells.iter().map(|&value| level(value, hottest)).collect();
    html! {
        @for level in (1..=LEVELS).filter(|level| levels.contains(level)) {
            path class={ "l" (level) } d=(blocks(levels.iter().map(|&other| other == level))) {}
        }
    }
}

fn blocks(filled: impl Iterator<Item = bool>) -> String {
    let columns: Vec<_> = filled.enumerate().filter_map(|(column, filled)| filled.then_some(column)).collect();
    columns.chunk_by(|one, next| one + 1 == *next).map(|run| format!("M{} 0h{1}v1h-{1}z", run[0], run.len())).collect()
}

fn area(cells: &[f64]) -> String {
    let highest = peak(cells).max(f64::MIN_POSITIVE);
    let steps: String = cells.iter().map(|value| format!("V{:.2}h1", 1.0 - value.max(0.0) / highest)).collect();
    format!("M0 1{steps}V1z")
}
