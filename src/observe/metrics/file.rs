//! `metrics_file`: increments, one JSON object a line. docs/metrics.md has the format.

use std::borrow::Cow;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::{Figures, Meter, Metric};

/// Raised only when a line changes its meaning. Readers skip keys and metrics that they do not know.
pub const VERSION: u64 = 1;
const CHUNK_BYTES: usize = 64 << 10;

#[derive(Deserialize, Serialize)]
#[serde(expecting = "an object")]
pub struct Line<'a> {
    #[serde(borrow)]
    pub time: Cow<'a, str>,
    #[serde(borrow)]
    pub tags: Tags<'a>,
    pub value: Number,
    #[serde(skip_deserializing)]
    unit: &'a str,
    pub interval_seconds: u32,
    #[serde(skip_deserializing)]
    version: u64,
}

#[derive(Deserialize, Serialize)]
#[serde(expecting = "an object")]
pub struct Tags<'a> {
    #[serde(borrow)]
    pub table: Cow<'a, str>,
    #[serde(borrow)]
    pub metric: Cow<'a, str>,
}

/// What a failed write leaves over goes out with the next one, so the sums stay exact.
pub(super) struct MetricsFile {
    pub path: PathBuf,
    /// For each table: the increments that are not yet text, and the second at which they begin.
    backlog: Vec<(Figures, i64)>,
    unwritten: Vec<u8>,
}

impl MetricsFile {
    pub fn new(path: &Path, tables: usize, second: i64) -> Self {
        Self { path: path.to_owned(), backlog: vec![(Figures::default(), second); tables], unwritten: Vec::new() }
    }

    /// Opens the file each time, so that it can be rotated.
    pub fn append(&mut self, tables: &[Meter], increments: &[Figures], second: i64) -> io::Result<()> {
        self.backlog.iter_mut().zip(increments).for_each(|((backlog, _), increment)| backlog.absorb(increment));
        let mut file = OpenOptions::new().append(true).create(true).open(&self.path)?;
        if is_stdout(&file) {
            return Err(io::Error::other("it is standard output, which carries protocol messages only"));
        }
        if self.unwritten.is_empty() && ends_inside_a_line(&file, &self.path) {
            self.unwritten.push(b'\n');
        }
        write_out(&mut file, &mut self.unwritten)?;

        let time = Timestamp::from_second(second).map_err(io::Error::other)?.to_string();
        for (meter, backlog) in tables.iter().zip(&mut self.backlog) {
            let (figures, since) = std::mem::replace(backlog, (Figures::default(), second));
            for metric in Metric::ALL.into_iter().filter(|&metric| figures[metric] != 0) {
                let fraction = Number::from_f64(figures.value(metric)).filter(|_| metric == Metric::WriteTime);
                let line = Line {
                    time: time.as_str().into(),
                    tags: Tags { table: meter.table.as_str().into(), metric: metric.name().into() },
                    value: fraction.unwrap_or_else(|| figures[metric].into()),
                    unit: metric.unit(),
                    interval_seconds: (second - since).try_into().unwrap_or(0),
                    version: VERSION,
                };
                serde_json::to_writer(&mut self.unwritten, &line)?;
                self.unwritten.push(b'\n');
            }
            if self.unwritten.len() >= CHUNK_BYTES {
                write_out(&mut file, &mut self.unwritten)?;
            }
        }
        write_out(&mut file, &mut self.unwritten)
    }
}

/// Unlike `write_all`, leaves in `bytes` exactly what a failure kept from the file.
fn write_out(file: &mut impl Write, bytes: &mut Vec<u8>) -> io::Result<()> {
    while !bytes.is_empty() {
        match file.write(bytes) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => drop(bytes.drain(..written)),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn is_stdout(file: &File) -> bool {
    let identity = |file: &File| file.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()));
    let stdout = io::stdout().as_fd().try_clone_to_owned().ok().and_then(|copy| identity(&copy.into()));
    stdout.is_some() && stdout == identity(file)
}

/// As a sync that was killed, or ran out of space, may leave it.
fn ends_inside_a_line(file: &File, path: &Path) -> bool {
    let length = file.metadata().ok().filter(|metadata| metadata.is_file()).map_or(0, |metadata| metadata.len());
    let mut last = [b'\n'];
    length > 0 && File::open(path).and_then(|file| file.read_at(&mut last, length - 1)).is_ok() && last != [b'\n']
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(count: i64) -> Figures {
        let mut figures = Figures::default();
        figures.add(Metric::WrittenRows, count);
        figures
    }

    #[test]
    fn increments_that_could_not_be_written_go_out_with_the_next() {
        let directory = tempfile::tempdir().unwrap();
        let (path, tables) =
            (directory.path().join("later/m.jsonl"), ["public.users", "idle"].map(|name| Meter::new(name.into())));
        let mut file = MetricsFile::new(&path, 2, 1_767_275_985);
        assert!(file.append(&tables, &[rows(1000), rows(0)], 1_767_276_000).is_err());
        std::fs::create_dir(path.parent().unwrap()).unwrap();
        file.append(&tables, &[rows(24), rows(0)], 1_767_276_015).unwrap();

        let expected = r#"{"time":"2026-01-01T14:00:15Z","tags":{"table":"public.users","metric":"written_rows"},"value":1024,"unit":"number","interval_seconds":30,"version":1}"#;
        assert_eq!(std::fs::read_to_string(&path).unwrap(), format!("{expected}\n"));
    }

    #[test]
    fn a_full_disk_leaves_exactly_the_rest() {
        let (mut disk, mut bytes) = ([0; 4], b"abcdef".to_vec());
        assert!(write_out(&mut &mut disk[..], &mut bytes).is_err());
        assert_eq!((&disk, bytes.as_slice()), (b"abcd", &b"ef"[..]));
    }
}
