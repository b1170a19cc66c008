//! Unlike the other commands, this one speaks to a person: text on stdout, and errors on stderr.

use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use console::Term;

use super::cli::{Measure, ReportOptions};
use crate::airbyte::terminal::printable;
use crate::observe::metrics::Metric;
use crate::observe::report::{History, Report};

/// When the output is not a terminal.
const USUAL_WIDTH: usize = 120;

pub fn run(options: &ReportOptions) -> ExitCode {
    report(options)
        .inspect_err(|error| tell("error", &format!("{error:#}")))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn tell(label: &str, text: &str) {
    let _ = writeln!(std::io::stderr(), "{label}: {}", printable(text));
}

fn report(options: &ReportOptions) -> anyhow::Result<()> {
    let identity = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let (mut history, mut seen) = (History::default(), std::collections::HashSet::new());
    // Patterns that overlap would count a file twice.
    for path in options.files.iter().filter(|path| seen.insert(identity(path))) {
        history.read(path)?;
    }
    history.warnings.iter().for_each(|warning| tell("warning", warning));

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
    match std::io::stdout().write_all(report.text(top, width, console::colors_enabled()).as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error).context("Cannot print the report"),
        _ => Ok(()),
    }
}
