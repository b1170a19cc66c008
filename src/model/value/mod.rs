//! Exact values, and the text forms that they are read from and written in.

pub mod array_literal;
pub mod bytes;
pub mod decimal;
pub mod json;
pub mod json_number;
pub mod temporal;
pub mod temporal_text;

use decimal::Decimal;
use temporal::Moment;

/// A value that already fits its column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    Null,
    Boolean(bool),
    Integer(i64),
    Decimal(Decimal<'a>),
    Float(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
    /// Valid JSON text.
    Json(&'a str),
    /// Days since 1970-01-01.
    Date(i64),
    /// In UTC if the column has a zone.
    Timestamp(Moment),
    /// Nanoseconds since midnight, and seconds east of UTC if the column has a zone.
    Time(i64, Option<i32>),
    /// A date or timestamp before or after all others.
    Infinite {
        negative: bool,
    },
}
