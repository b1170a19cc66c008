//! SQLite is in this process and has no wire form. A value waits as a tag and its bytes, ready to bind.

use rusqlite::types::ValueRef;

use super::types::FRACTION_DIGITS;
use crate::model::column::SqlType;
use crate::model::kind::Kind;
use crate::model::rows::Encoder;
use crate::model::value::Cell;
use crate::model::value::temporal::{Moment, NANOS_PER_SECOND, write_date, write_time};
use crate::model::value::temporal_text::parse_date_time;

const NULL: u8 = 0;
const INTEGER: u8 = 1;
const REAL: u8 = 2;
const TEXT: u8 = 3;
const BLOB: u8 = 4;

pub struct SqliteEncoder;

fn fixed(tag: u8, bytes: [u8; 8], out: &mut Vec<u8>) {
    out.push(tag);
    out.extend(bytes);
}

fn text(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.extend([TEXT, 0, 0, 0, 0]);
    let start = out.len();
    write(out);
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_ne_bytes());
}

fn write_timestamp(at: Moment, is_zoned: bool, out: &mut Vec<u8>) {
    at.write(FRACTION_DIGITS, out);
    out.extend(is_zoned.then_some(b'Z'));
}

/// A source's spelling as we would have stored it. SQLite's own functions stop at milliseconds.
pub fn stored_timestamp(text: &str, is_zoned: bool) -> Option<String> {
    let ((days, clock), mut out) = (parse_date_time(text)?, Vec::new());
    let east = clock.offset.filter(|_| is_zoned).unwrap_or(0);
    write_timestamp(Moment::new(days, clock.nanos - i64::from(east) * NANOS_PER_SECOND), is_zoned, &mut out);
    String::from_utf8(out).ok()
}

impl Encoder for SqliteEncoder {
    fn cell(&self, cell: Cell, sql_type: &SqlType, out: &mut Vec<u8>) {
        match cell {
            // The limits rule out infinite dates.
            Cell::Null | Cell::Infinite { .. } => out.push(NULL),
            Cell::Boolean(value) => fixed(INTEGER, i64::from(value).to_ne_bytes(), out),
            Cell::Integer(value) => fixed(INTEGER, value.to_ne_bytes(), out),
            Cell::Float(value) => fixed(REAL, value.to_ne_bytes(), out),
            Cell::Decimal(value) => text(out, |out| value.write(out)),
            Cell::Text(value) | Cell::Json(value) => text(out, |out| out.extend_from_slice(value.as_bytes())),
            Cell::Bytes(value) => {
                out.push(BLOB);
                out.extend((value.len() as u32).to_ne_bytes());
                out.extend_from_slice(value);
            }
            Cell::Date(days) => text(out, |out| write_date(days, out)),
            Cell::Time(nanos, offset) => text(out, |out| write_time(nanos, offset, FRACTION_DIGITS, out)),
            Cell::Timestamp(at) => text(out, |out| write_timestamp(at, sql_type.kind == Kind::TimestampTz, out)),
        }
    }
}

pub fn decode(mut bytes: &[u8]) -> impl Iterator<Item = ValueRef<'_>> {
    std::iter::from_fn(move || {
        let (tag, rest) = bytes.split_first()?;
        let (value, rest) = match *tag {
            INTEGER => {
                rest.split_first_chunk().map(|(value, rest)| (ValueRef::Integer(i64::from_ne_bytes(*value)), rest))?
            }
            REAL => rest.split_first_chunk().map(|(value, rest)| (ValueRef::Real(f64::from_ne_bytes(*value)), rest))?,
            TEXT | BLOB => {
                let (length, rest) = rest.split_first_chunk()?;
                let (value, rest) = rest.split_at(u32::from_ne_bytes(*length) as usize);
                (if *tag == TEXT { ValueRef::Text(value) } else { ValueRef::Blob(value) }, rest)
            }
            _ => (ValueRef::Null, rest),
        };
        bytes = rest;
        Some(value)
    })
}
