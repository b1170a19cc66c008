//! The elements of an SQL array's text, as in `{1,NULL}` or `{"a","b\"c"}`.

use std::io::Write;

use super::temporal::{date_from_days, write_time};
use super::{Cell, bytes, json};
use crate::model::column::SqlType;
use crate::model::kind::Kind;

/// Starts a literal that we have spelled, and whose spelling is therefore no change of a value. The server skips it.
pub const OURS: char = '\x0c';
pub const MAX_DIMENSIONS: usize = 6;

pub fn write_element(cell: Cell, sql_type: &SqlType, out: &mut Vec<u8>) {
    if cell == Cell::Null {
        return out.extend(b"NULL");
    }
    out.push(b'"');
    match cell {
        Cell::Null => {}
        Cell::Boolean(value) => out.push(if value { b't' } else { b'f' }),
        Cell::Integer(value) => out.extend(itoa::Buffer::new().format(value).bytes()),
        Cell::Decimal(value) => value.write(out),
        Cell::Float(value) => drop(write!(out, "{value:e}")),
        // In a SQL_ASCII database, jsonb refuses an escape for a character that it would take as it is.
        Cell::Json(text) if sql_type.name == "jsonb" => escape(&json::with_fewest_escapes(text), out),
        Cell::Text(text) | Cell::Json(text) => escape(text, out),
        Cell::Bytes(value) => {
            out.extend(br"\\x");
            bytes::write_hex(value, out);
        }
        Cell::Date(days) => dated(days, out, |_| {}),
        Cell::Timestamp(at) => dated(at.days, out, |out| {
            out.push(b' ');
            write_time(at.nanos, (sql_type.kind == Kind::TimestampTz).then_some(0), 6, out);
        }),
        Cell::Time(nanos, offset) => write_time(nanos, offset, 6, out),
        Cell::Infinite { negative } => out.extend(if negative { "-infinity" } else { "infinity" }.bytes()),
    }
    out.push(b'"');
}

fn escape(text: &str, out: &mut Vec<u8>) {
    for byte in text.bytes() {
        out.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
        out.push(byte);
    }
}

fn dated(days: i64, out: &mut Vec<u8>, write_time: impl FnOnce(&mut Vec<u8>)) {
    let (year, month, day) = date_from_days(days);
    let (year, era) = if year > 0 { (year, "") } else { (1 - year, " BC") };
    let _ = write!(out, "{year:04}-{month:02}-{day:02}");
    write_time(out);
    out.extend(era.bytes());
}
