//! A row is a JSON array of strings and nulls, and the rows of a statement are bound as one text inside the JSON of
//! the request. So each value is escaped twice here, and a batch is sent as it lies in memory.

use std::io::Write;

use crate::model::column::SqlType;
use crate::model::kind::Kind;
use crate::model::rows::{Encoder, Rows};
use crate::model::value::temporal::{tick, write_date, write_time};
use crate::model::value::{Cell, bytes};

const QUOTE: &[u8] = br#"\""#;

pub struct SnowflakeEncoder;

/// The bound text, in parts.
pub fn bound(rows: Rows<'_>) -> [&[u8]; 3] {
    let bytes = rows.bytes();
    [b"[", bytes.strip_suffix(b",").unwrap_or(bytes), b"]"]
}

fn escape_twice(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = text.iter().position(|&byte| byte < 0x20 || byte == b'"' || byte == b'\\') {
        out.extend_from_slice(&text[..at]);
        match text[at] {
            b'"' => out.extend_from_slice(br#"\\\""#),
            b'\\' => out.extend_from_slice(br"\\\\"),
            b'\n' => out.extend_from_slice(br"\\n"),
            b'\r' => out.extend_from_slice(br"\\r"),
            b'\t' => out.extend_from_slice(br"\\t"),
            control => drop(write!(out, r"\\u{control:04x}")),
        }
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
}

fn needed_digits(nanos: i64) -> u8 {
    [0, 3, 6].into_iter().find(|&digits| nanos % tick(digits) == 0).unwrap_or(9)
}

impl Encoder for SnowflakeEncoder {
    fn begin_row(&self, out: &mut Vec<u8>) {
        out.push(b'[');
    }

    fn cell(&self, cell: Cell, sql_type: &SqlType, out: &mut Vec<u8>) {
        let mut quoted = |write: &dyn Fn(&mut Vec<u8>)| {
            out.extend_from_slice(QUOTE);
            write(out);
            out.extend_from_slice(QUOTE);
        };
        match cell {
            // The limits rule out infinite dates.
            Cell::Null | Cell::Infinite { .. } => out.extend_from_slice(b"null"),
            Cell::Boolean(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
            Cell::Integer(value) => quoted(&|out| out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes())),
            Cell::Decimal(value) => quoted(&|out| value.write(out)),
            Cell::Float(value) => quoted(&|out| drop(write!(out, "{value:?}"))),
            Cell::Text(text) | Cell::Json(text) => quoted(&|out| escape_twice(text.as_bytes(), out)),
            Cell::Bytes(value) => quoted(&|out| bytes::write_hex(value, out)),
            Cell::Date(days) => quoted(&|out| write_date(days, out)),
            Cell::Time(nanos, offset) => quoted(&|out| write_time(nanos, offset, needed_digits(nanos), out)),
            Cell::Timestamp(at) => quoted(&|out| {
                at.write(needed_digits(at.nanos), out);
                out.extend_from_slice(if sql_type.kind == Kind::TimestampTz { b"+00:00" } else { b"" });
            }),
        }
        out.push(b',');
    }

    fn end_row(&self, out: &mut Vec<u8>) {
        out.pop();
        out.extend_from_slice(b"],");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::column::Column;
    use crate::model::rows::RowBuffer;
    use crate::vendors::snowflake::types;

    #[test]
    fn any_text_survives_being_read_as_json_twice() {
        let text: String = ('\0'..='\u{ff}').chain("\\\"\\n😀".chars()).collect();
        let columns = vec![Column::nullable("c", types::of_kind(Kind::Text)); 2];
        let mut rows = RowBuffer::default();
        rows.push(&SnowflakeEncoder, &columns, &[Cell::Text(&text), Cell::Null]);
        rows.push(&SnowflakeEncoder, &columns, &[Cell::Text(""), Cell::Float(1e300)]);

        let bind: String = serde_json::from_slice(&[b"\"", &bound(rows.rows()).concat()[..], b"\""].concat()).unwrap();
        let read: serde_json::Value = serde_json::from_str(&bind).unwrap();
        assert_eq!(read, serde_json::json!([[text, null], ["", "1e300"]]));
    }
}
