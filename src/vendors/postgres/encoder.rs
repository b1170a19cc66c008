//! Postgres's binary forms. A row is its fields, each a length (-1 for null) and the bytes, which is
//! also the form of an array's elements.

use crate::model::column::{Capacity, SqlType};
use crate::model::kind::Kind;
use crate::model::rows::Encoder;
use crate::model::value::decimal::Decimal;
use crate::model::value::temporal::NANOS_PER_DAY;
use crate::model::value::{Cell, json};

/// Postgres counts from 2000-01-01.
const EPOCH_DAYS: i64 = 10_957;

pub const TEXT: (u32, u32) = (25, 1009);
pub const JSONB: (u32, u32) = (3802, 3807);

pub struct PostgresEncoder;

impl Encoder for PostgresEncoder {
    fn cell(&self, cell: Cell, sql_type: &SqlType, out: &mut Vec<u8>) {
        match (cell, sql_type.capacity) {
            (Cell::Null, _) => out.extend((-1_i32).to_be_bytes()),
            (Cell::Boolean(value), _) => field(out, &[value.into()]),
            (Cell::Integer(value), Capacity::SignedBits(16)) => field(out, &(value as i16).to_be_bytes()),
            (Cell::Integer(value), Capacity::SignedBits(32)) => field(out, &(value as i32).to_be_bytes()),
            (Cell::Integer(value), _) => field(out, &value.to_be_bytes()),
            (Cell::Decimal(value), _) => numeric(value, out),
            (Cell::Float(value), Capacity::Float32) => field(out, &(value as f32).to_be_bytes()),
            (Cell::Float(value), _) => field(out, &value.to_be_bytes()),
            (Cell::Json(text), _) if sql_type.name != "json" => {
                const JSONB_VERSION: u8 = 1;
                length(out, 1 + text.len());
                out.push(JSONB_VERSION);
                out.extend_from_slice(text.as_bytes());
            }
            (Cell::Text(text) | Cell::Json(text), _) => field(out, text.as_bytes()),
            (Cell::Bytes(bytes), _) => field(out, bytes),
            (Cell::Date(days), _) => field(out, &((days - EPOCH_DAYS) as i32).to_be_bytes()),
            (Cell::Timestamp(at), _) => {
                field(out, &((at.days - EPOCH_DAYS) * (NANOS_PER_DAY / 1000) + at.nanos / 1000).to_be_bytes())
            }
            (Cell::Time(nanos, None), _) => field(out, &(nanos / 1000).to_be_bytes()),
            (Cell::Time(nanos, Some(east)), _) => {
                length(out, 12);
                out.extend((nanos / 1000).to_be_bytes());
                out.extend((-east).to_be_bytes());
            }
            (Cell::Infinite { negative }, _) if sql_type.kind == Kind::Date => {
                field(out, &if negative { i32::MIN } else { i32::MAX }.to_be_bytes())
            }
            (Cell::Infinite { negative }, _) => field(out, &if negative { i64::MIN } else { i64::MAX }.to_be_bytes()),
        }
    }
}

/// In a SQL_ASCII database, jsonb refuses an escape such as `\u00e9`, but takes the character itself.
pub struct SqlAsciiEncoder;

impl Encoder for SqlAsciiEncoder {
    fn cell(&self, cell: Cell, sql_type: &SqlType, out: &mut Vec<u8>) {
        match cell {
            Cell::Json(text) => PostgresEncoder.cell(Cell::Json(&json::with_fewest_escapes(text)), sql_type, out),
            _ => PostgresEncoder.cell(cell, sql_type, out),
        }
    }
}

#[inline(always)]
fn length(out: &mut Vec<u8>, bytes: usize) {
    out.extend_from_slice(&(bytes as u32).to_be_bytes());
}

#[inline(always)]
fn field(out: &mut Vec<u8>, bytes: &[u8]) {
    length(out, bytes.len());
    out.extend_from_slice(bytes);
}

/// Groups of four digits, aligned on the point, after their count, the first one's place, the sign and the scale.
#[inline(never)]
fn numeric(number: Decimal, out: &mut Vec<u8>) {
    let magnitude = number.magnitude();
    let (first, last) = ((magnitude - 1).div_euclid(4), number.exponent.div_euclid(4));
    let (groups, weight) = if number.digits.is_empty() { (0, 0) } else { (first - last + 1, first) };
    length(out, 8 + 2 * groups as usize);
    let header = [groups, weight, if number.negative { 0x4000 } else { 0 }, (-number.exponent).max(0)];
    out.extend_from_slice(header.map(|field| (field as u16).to_be_bytes()).as_flattened());
    let digit_at = |power: i64| {
        let digit = usize::try_from(magnitude - 1 - power).ok().and_then(|index| number.digits.get(index));
        digit.map_or(0, |digit| u16::from(digit - b'0'))
    };
    for group in (0..groups).map(|index| first - index) {
        out.extend((0..4).rev().fold(0, |sum, place| sum * 10 + digit_at(group * 4 + place)).to_be_bytes());
    }
}

/// The ids of the type that a column's values are sent as, and of its array.
pub fn wire_type(sql_type: &SqlType) -> (u32, u32) {
    match (sql_type.kind, sql_type.capacity) {
        (Kind::Boolean, _) => (16, 1000),
        (_, Capacity::SignedBits(16)) => (21, 1005),
        (_, Capacity::SignedBits(32)) => (23, 1007),
        (Kind::Integer, _) => (20, 1016),
        (_, Capacity::Float32) => (700, 1021),
        (_, Capacity::Float64) => (701, 1022),
        (Kind::Number, _) => (1700, 1231),
        (Kind::Other, _) if sql_type.form.is_binary() => (17, 1001),
        (Kind::Text | Kind::Other, _) => TEXT,
        (Kind::Date, _) => (1082, 1182),
        (Kind::Timestamp, _) => (1114, 1115),
        (Kind::TimestampTz, _) => (1184, 1185),
        (Kind::Time, _) => (1083, 1183),
        (Kind::TimeTz, _) => (1266, 1270),
        _ if sql_type.name == "json" => (114, 199),
        (Kind::Object | Kind::Array | Kind::Json, _) => JSONB,
    }
}
