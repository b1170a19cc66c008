use std::path::Path;

use anyhow::{Context, ensure};
use console::Term;
use tracing::warn;

use super::cli::{Measure, ReportOptions};
use crate::airbyte::output;
use crate::observe::metrics::Metric;
use crate::observe::report::{History, Report};

/// When the output is not a terminal.
const USUAL_WIDTH: usize = 120;

pub fn run(options: &ReportOptions) -> anyhow::Result<()> {
    let identity = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let (mut history, mut seen) = (History::default(), std::collections::HashSet::new());
    // Patterns that overlap would count a file twice.
    for path in options.files.iter().filter(|path| seen.insert(identity(path))) {
        history.read(path)?;
    }
    history.warnings.iter().for_each(|warning| warn!("{warning}"));

    let by = options.by.map(|measure| match measure {
        Measure::Time => Metric::WriteTime,
        Measure::Rows => Metric::WrittenRows,
        Measure::Bytes => Metric::WrittenBytes,
    });
    let report = Report::new(&history, by);
    if let Some(path) = &options.html {
        ensure!(!seen.contains(&identity(path)), "--html would overwrite the metrics file {}", path.display());
        std::fs::write(path, report.page()).with_context(|| format!("Cannot write {}", path.display()))?;
    }

    let width = Term::stdout().size_checked().map_or(USUAL_WIDTH, |(_, columns)| columns.into());
    let top = if options.top == 0 { usize::MAX } else { options.top };
    output::print(&report.text(top, width, console::colors_enabled())).context("Cannot print the report")
}
