//! Reads one line as a JSON object, or says why it is none. No message quotes the line.

use std::fmt;

use anyhow::{anyhow, bail, ensure};
use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::fields::{MOST_FIELDS, too_many_fields};
use crate::airbyte::scan;
use crate::config::BYTE_ORDER_MARK;

/// Each field's name and value, both as JSON text.
pub type Members<'a> = Vec<(&'a str, &'a str)>;

/// `None` if the line is blank.
pub fn parse(line: &[u8]) -> anyhow::Result<Option<Members<'_>>> {
    let text = simdutf8::compat::from_utf8(line);
    if let Some(members) =
        text.ok().and_then(|text| scan::bare_record(text.trim_end_matches(['\r', '\n']), MOST_FIELDS))
    {
        return Ok(Some(members));
    }
    refuse_other_formats(line)?;
    let text =
        text.map_err(|error| anyhow!("byte {} is not UTF-8. Save the input as UTF-8", error.valid_up_to() + 1))?;
    // Joined files have a byte order mark where each began.
    let text = text.trim_start_matches(BYTE_ORDER_MARK).trim_end_matches(['\r', '\n']);
    match text.trim_ascii_start().as_bytes() {
        [] => Ok(None),
        [b'{', ..] => object(text).map(Some),
        other if other.iter().any(|byte| b",;\t".contains(byte)) => {
            bail!("it is not a JSON object. If this is CSV, convert it to one JSON object a line")
        }
        _ => bail!("it is not a JSON object. Each line must be one, from {{ to }}"),
    }
}

/// The start of a line is enough.
pub fn refuse_other_formats(line: &[u8]) -> anyhow::Result<()> {
    match line {
        [0x1f, 0x8b, ..] => bail!("this is gzip. Pipe it through gzip -dc"),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, 1..=0x7f, 0, ..] | [1..=0x7f, 0, 1..=0x7f, 0, ..] => {
            bail!("this is UTF-16, or UTF-32. Save the input as UTF-8")
        }
        _ => {}
    }
    let start = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii_start();
    ensure!(!start.starts_with(b"["), "this is a JSON array, not one object a line. Pipe it through jq -c '.[]'");
    Ok(())
}

/// For what the scanner declines.
fn object(text: &str) -> anyhow::Result<Members<'_>> {
    let mut parser = serde_json::Deserializer::from_str(text);
    let members = parser.deserialize_map(Object).map_err(|error| match error {
        _ if error.is_data() => too_many_fields(),
        _ if error.is_eof() => {
            anyhow!("the JSON is cut off. Each object must be whole on one line: pipe indented JSON through jq -c .")
        }
        _ if is_at_non_finite_number(text, error.column()) => anyhow!(
            "invalid JSON: NaN or Infinity at column {}. JSON has no such numbers: write null, or a string",
            error.column()
        ),
        _ => anyhow!("invalid JSON: {}", error.to_string().replace(" at line 1 column ", " at column ")),
    })?;
    parser.end().map_err(|error| {
        anyhow!("more follows the object, at column {}. Each object must end with a line feed", error.column())
    })?;
    Ok(members)
}

/// Python writes these unless it is told not to.
fn is_at_non_finite_number(text: &str, column: usize) -> bool {
    text.get(column.saturating_sub(1)..).is_some_and(|rest| rest.starts_with("NaN") || rest.starts_with("Infinity"))
}

struct Object;

impl<'a> Visitor<'a> for Object {
    type Value = Members<'a>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some((name, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            if members.len() == MOST_FIELDS {
                return Err(A::Error::custom("too many fields"));
            }
            members.push((name.get(), value.get()));
        }
        Ok(members)
    }
}
