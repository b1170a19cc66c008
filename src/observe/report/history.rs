//! Reads metrics files.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use serde::Deserialize;

use crate::observe::metrics::file::{Line, VERSION};
use crate::observe::metrics::{Figures, Metric};

const LONGEST_LINE: u64 = 1 << 20;

/// From one second since 1970 to a later one.
pub type Span = (i64, i64);

#[derive(Default)]
pub struct TableHistory {
    pub total: Figures,
    pub increments: Vec<(Span, Figures)>,
}

#[derive(Default)]
pub struct History {
    pub(super) tables: HashMap<String, TableHistory>,
    pub(super) spans: BTreeSet<Span>,
    pub(super) files: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Versioned {
    version: u64,
}

impl History {
    pub fn read(&mut self, path: &Path) -> anyhow::Result<()> {
        let cannot_read = || format!("Cannot read {}", path.display());
        let (mut file, mut bytes) = (BufReader::new(File::open(path).with_context(cannot_read)?), Vec::new());
        for number in 1.. {
            bytes.clear();
            if file.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes).with_context(cannot_read)? == 0 {
                break;
            }
            let place = || format!("Line {number} of {}", path.display());
            match self.add(&bytes) {
                // A sync that is killed, or still running, can leave one.
                Err(error) if error.downcast_ref().is_some_and(serde_json::Error::is_eof) => {
                    self.warnings.push(format!("{} is cut off, and was left out", place()))
                }
                Err(error) => {
                    let cause = format!("{error:#}").replace(" at line 1 column ", " at column ");
                    bail!("{} is not a line of a metrics file: {cause}", place())
                }
                Ok(()) => {}
            }
        }
        self.files.push(path.file_name().unwrap_or_default().to_string_lossy().into_owned());
        Ok(())
    }

    fn add(&mut self, bytes: &[u8]) -> anyhow::Result<()> {
        ensure!((bytes.len() as u64) < LONGEST_LINE, "it is longer than 1 MiB");
        let is_utf8 = str::from_utf8(bytes.trim_ascii_end()).err().is_none_or(|error| error.error_len().is_none());
        ensure!(is_utf8, "it is not UTF-8; save the file as UTF-8");
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii();
        if bytes.is_empty() {
            return Ok(());
        }
        ensure!(bytes.starts_with(b"{") && bytes != b"{", "each line must be one whole JSON object");
        let Versioned { version } = serde_json::from_slice(bytes)?;
        ensure!(version <= VERSION, "it has version {version}, which needs a newer destination-sql");
        let line: Line = serde_json::from_slice(bytes)?;
        let Ok(time) = line.time.parse::<Timestamp>() else {
            bail!("its time, {:?}, is not like 2026-01-01T14:00:15Z", line.time)
        };
        let Some(metric) = Metric::ALL.into_iter().find(|metric| metric.name() == line.tags.metric) else {
            return Ok(());
        };
        let amount = (line.value.as_f64().unwrap_or_default() * metric.scale()).round() as i64;
        let seconds = line.interval_seconds.max(1);
        let span = (time.as_second() - i64::from(seconds), time.as_second());

        self.spans.insert(span);
        let table = self.tables.entry(line.tags.table.into_owned()).or_default();
        table.total.add(metric, amount);
        if table.increments.last().is_none_or(|(last, _)| *last != span) {
            table.increments.push((span, Figures::default()));
        }
        if let Some((_, figures)) = table.increments.last_mut() {
            figures.add(metric, amount);
        }
        Ok(())
    }

    pub(super) fn period(&self) -> Option<Span> {
        Some((self.spans.first()?.0, self.spans.iter().map(|&(_, end)| end).max()?))
    }
}
