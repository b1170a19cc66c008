//! Rows as they stand in a VALUES list, each after a comma: `,(1,'a',JSON_PARSE('[]'))`.

use std::borrow::Cow;
use std::io::Write;

use crate::model::column::SqlType;
use crate::model::kind::Kind;
use crate::model::rows::{Encoder, Rows};
use crate::model::value::temporal::{Moment, NANOS_PER_SECOND, date_from_days, write_time};
use crate::model::value::{Cell, bytes};

const FRACTION_DIGITS: u8 = 6;

pub struct RedshiftEncoder;

impl Encoder for RedshiftEncoder {
    fn begin_row(&self, out: &mut Vec<u8>) {
        out.extend(b",(");
    }

    fn cell(&self, cell: Cell, sql_type: &SqlType, out: &mut Vec<u8>) {
        match cell {
            // The limits rule out infinite dates.
            Cell::Null | Cell::Infinite { .. } => out.extend(b"NULL"),
            Cell::Boolean(value) => out.extend_from_slice(if value { b"TRUE" } else { b"FALSE" }),
            Cell::Integer(value) => out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
            // In quotes, a number is read as its column's type, and not as one that suits the whole list.
            Cell::Decimal(value) => quoted(out, |out| value.normalized().write(out)),
            Cell::Float(value) => quoted(out, |out| drop(write!(out, "{value:?}"))),
            Cell::Text(text) => write_literal(text, out),
            Cell::Json(text) => {
                out.extend(b"JSON_PARSE(");
                write_literal(text, out);
                out.push(b')');
            }
            Cell::Bytes(value) => {
                out.extend(b"FROM_HEX(");
                quoted(out, |out| bytes::write_hex(value, out));
                out.push(b')');
            }
            Cell::Date(days) => dated(days, out, |_| {}),
            Cell::Timestamp(at) => dated(at.days, out, |out| {
                out.push(b' ');
                write_time(at.nanos, (sql_type.kind == Kind::TimestampTz).then_some(0), FRACTION_DIGITS, out);
            }),
            // TIMETZ keeps UTC, and no offset.
            Cell::Time(nanos, offset) => {
                let utc = Moment::new(0, nanos - i64::from(offset.unwrap_or(0)) * NANOS_PER_SECOND);
                quoted(out, |out| write_time(utc.nanos, offset.and(Some(0)), FRACTION_DIGITS, out));
            }
        }
        out.push(b',');
    }

    fn end_row(&self, out: &mut Vec<u8>) {
        out.pop();
        out.push(b')');
    }
}

fn quoted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'\'');
    write(out);
    out.push(b'\'');
}

/// Years have no sign. Those before 1 end in BC.
fn dated(days: i64, out: &mut Vec<u8>, write_rest: impl FnOnce(&mut Vec<u8>)) {
    let (year, month, day) = date_from_days(days);
    let (year, era) = if year > 0 { (year, "") } else { (1 - year, " BC") };
    quoted(out, |out| {
        let _ = write!(out, "{year:04}-{month:02}-{day:02}");
        write_rest(out);
        out.extend_from_slice(era.as_bytes());
    });
}

/// A backslash always escapes, and there is no `E'..'` form.
pub fn write_literal(text: &str, out: &mut Vec<u8>) {
    quoted(out, |out| {
        let (bytes, mut start) = (text.as_bytes(), 0);
        for special in memchr::memchr2_iter(b'\'', b'\\', bytes) {
            // It ends this part and starts the next, which doubles it.
            out.extend_from_slice(&bytes[start..=special]);
            start = special;
        }
        out.extend_from_slice(&bytes[start..]);
    });
}

/// What follows the word VALUES.
pub fn values(rows: Rows<'_>) -> Cow<'_, str> {
    String::from_utf8_lossy(rows.bytes().strip_prefix(b",").unwrap_or_default())
}
