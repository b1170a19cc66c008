//! The first pass: checks each line, and notes its fields.

use std::io::{BufRead, Read};
use std::path::Path;

use anyhow::{Context, bail, ensure};

use super::fields::Fields;
use super::inference::Columns;
use super::input::{self, Input};
use super::line;
use crate::model::value::json;
use crate::row::Rules;

pub struct Survey<'a> {
    pub fields: Fields,
    pub records: u64,
    rules: Rules<'static>,
    /// A line must have one of these fields, if there are any.
    required: &'a [String],
    longest_line: usize,
}

impl<'a> Survey<'a> {
    /// The second pass makes each line longer by `added_bytes`, which count against its limit.
    pub fn new(rules: Rules<'static>, key: &'a [String], added_bytes: usize) -> Self {
        Self {
            fields: Fields::new(Columns::of(rules.types)),
            records: 0,
            required: if rules.settings.quarantines() { &[] } else { key },
            longest_line: rules.settings.max_record_bytes().saturating_sub(added_bytes),
            rules,
        }
    }

    pub fn read(&mut self, path: &Path) -> anyhow::Result<Input> {
        let unreadable = || format!("Cannot read {}", input::name(path));
        let mut pass = input::open(path).with_context(unreadable)?;
        let (mut line, mut lines) = (Vec::new(), 0);
        while (&mut pass).take(self.longest_line as u64 + 1).read_until(b'\n', &mut line).with_context(unreadable)? > 0
        {
            lines += 1;
            self.note(&line).with_context(|| format!("Nothing was loaded: {}, line {lines}", input::name(path)))?;
            line.clear();
        }
        Ok(Input::new(path, lines, pass))
    }

    fn note(&mut self, line: &[u8]) -> anyhow::Result<()> {
        if line.len() > self.longest_line {
            line::refuse_other_formats(line)?;
            bail!(
                "it is longer than max_record_mib ({} MiB). Raise that setting, or check that each object ends with a \
                 line feed",
                self.rules.settings.max_record_bytes() >> 20
            );
        }
        let Some(members) = line::parse(line)? else { return Ok(()) };
        let is_key = |&(name, _): &(&str, &str)| self.required.iter().any(|key| *key == json::text_of(name));
        ensure!(
            self.required.is_empty() || members.iter().any(is_key),
            "it has no field of the key {:?}. Check --key, or set on_rejected_row to quarantine",
            self.required
        );
        self.records += 1;
        self.fields.note(&members)
    }
}
