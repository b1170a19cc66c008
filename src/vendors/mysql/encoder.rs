//! A row is `(value,value),`: a batch's bytes are the VALUES list of an INSERT, with one comma too many.

use std::io::Write;

use crate::model::column::SqlType;
use crate::model::rows::{Encoder, Rows};
use crate::model::value::temporal::{NANOS_PER_SECOND, write_date, write_time};
use crate::model::value::{Cell, bytes};
use crate::store::error::{Class, DbError, DbResult};

pub struct MysqlEncoder;

impl Encoder for MysqlEncoder {
    fn begin_row(&self, out: &mut Vec<u8>) {
        out.push(b'(');
    }

    fn cell(&self, cell: Cell, sql_type: &SqlType, out: &mut Vec<u8>) {
        match cell {
            // The limits rule out infinite dates.
            Cell::Null | Cell::Infinite { .. } => out.extend_from_slice(b"NULL"),
            Cell::Boolean(value) => out.push(b'0' + u8::from(value)),
            Cell::Integer(value) => out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
            // An exponent would make it a double. A decimal that fits a column is too short to be given one.
            Cell::Decimal(value) => value.write(out),
            Cell::Float(value) => drop(write!(out, "{value:e}")),
            Cell::Text(text) | Cell::Json(text) => write_literal(text.as_bytes(), out),
            // Hex would double a text, and a packet has only so much room.
            Cell::Bytes(text) if !sql_type.form.is_base64() => write_literal(text, out),
            Cell::Bytes(value) => {
                out.push(b'x');
                quoted(out, |out| bytes::write_hex(value, out));
            }
            Cell::Date(days) => quoted(out, |out| write_date(days, out)),
            Cell::Timestamp(at) => {
                quoted(out, |out| at.write(if at.nanos % NANOS_PER_SECOND == 0 { 0 } else { 6 }, out))
            }
            Cell::Time(nanos, offset) => quoted(out, |out| write_time(nanos, offset, 6, out)),
        }
        out.push(b',');
    }

    fn end_row(&self, out: &mut Vec<u8>) {
        out.pop();
        out.extend_from_slice(b"),");
    }
}

/// `start` ends with the word VALUES.
pub fn statement(start: &str, rows: Rows) -> DbResult<String> {
    let values = simdutf8::basic::from_utf8(rows.bytes());
    let values = values.map_err(|error| DbError::new(Class::Internal, error.to_string()))?;
    Ok([start, values.trim_end_matches(',')].concat())
}

fn quoted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'\'');
    write(out);
    out.push(b'\'');
}

/// Doubles quotes and backslashes, so the literal ends where we end it even under `NO_BACKSLASH_ESCAPES`.
fn write_literal(bytes: &[u8], out: &mut Vec<u8>) {
    let mut written = 0;
    out.reserve(bytes.len() + 3);
    out.push(b'\'');
    for special in memchr::memchr2_iter(b'\'', b'\\', bytes) {
        out.extend_from_slice(&bytes[written..=special]);
        written = special;
    }
    out.extend_from_slice(&bytes[written..]);
    out.push(b'\'');
}

pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}
