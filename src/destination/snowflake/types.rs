//! Snowflake's column types: those that we make, and those that we find.

use std::borrow::Cow;

use serde::Deserialize;

use crate::destination::column::{Capacity, SqlType};
use crate::schema::kind::Kind;
use crate::value::json::Repertoire;

/// What a VARCHAR with no length holds, in characters and in bytes.
pub const DEFAULT_TEXT_LENGTH: u32 = 16 << 20;
const MOST_DIGITS: i32 = 38;
const FRACTION_DIGITS: i32 = 9;

fn sql_type(name: impl Into<Cow<'static, str>>, kind: Kind, capacity: Capacity) -> SqlType {
    SqlType { name: name.into(), kind, capacity, repertoire: Repertoire::UNICODE, spells: None }
}

fn fixed(precision: i32, scale: i32) -> SqlType {
    let kind = if scale == 0 { Kind::Integer } else { Kind::Number };
    sql_type(format!("NUMBER({precision},{scale})"), kind, Capacity::Digits { whole: precision - scale, scale })
}

/// The `number` type that is not a float.
pub fn exact_number() -> SqlType {
    fixed(MOST_DIGITS, FRACTION_DIGITS)
}

pub fn of_kind(kind: Kind) -> SqlType {
    let nanoseconds = Capacity::Fraction(FRACTION_DIGITS as u8);
    let (name, capacity) = match kind {
        Kind::Integer => return fixed(MOST_DIGITS, 0),
        Kind::Boolean => ("BOOLEAN", Capacity::Unbounded),
        Kind::Number => ("FLOAT", Capacity::Float64),
        Kind::Text | Kind::Other => ("VARCHAR", Capacity::Unbounded),
        Kind::Date => ("DATE", Capacity::Unbounded),
        Kind::Timestamp => ("TIMESTAMP_NTZ", nanoseconds),
        Kind::TimestampTz => ("TIMESTAMP_TZ", nanoseconds),
        Kind::Time => ("TIME", nanoseconds),
        // No type has a time with a zone.
        Kind::TimeTz => ("VARCHAR", nanoseconds),
        Kind::Object => ("OBJECT", Capacity::Unbounded),
        Kind::Array => ("ARRAY", Capacity::Unbounded),
        Kind::Json => ("VARIANT", Capacity::Unbounded),
    };
    sql_type(name, kind, capacity)
}

/// The `data_type` of SHOW COLUMNS.
#[derive(Deserialize)]
pub struct Shown {
    #[serde(rename = "type")]
    name: String,
    precision: Option<i32>,
    scale: Option<i32>,
    length: Option<u32>,
}

impl From<Shown> for SqlType {
    fn from(Shown { name, precision, scale, length }: Shown) -> Self {
        let temporal = |kind| {
            let digits = scale.unwrap_or(FRACTION_DIGITS);
            let name = if digits == FRACTION_DIGITS { name.clone() } else { format!("{name}({digits})") };
            sql_type(name, kind, Capacity::Fraction(digits as u8))
        };
        match name.as_str() {
            "FIXED" => fixed(precision.unwrap_or(MOST_DIGITS), scale.unwrap_or(0)),
            "TEXT" => match length.filter(|&length| length < DEFAULT_TEXT_LENGTH) {
                Some(length) => sql_type(format!("VARCHAR({length})"), Kind::Text, Capacity::Characters(length)),
                None => of_kind(Kind::Text),
            },
            "TIMESTAMP_NTZ" => temporal(Kind::Timestamp),
            "TIMESTAMP_TZ" | "TIMESTAMP_LTZ" => temporal(Kind::TimestampTz),
            "TIME" => temporal(Kind::Time),
            "REAL" => of_kind(Kind::Number),
            "BOOLEAN" => of_kind(Kind::Boolean),
            "DATE" => of_kind(Kind::Date),
            "OBJECT" => of_kind(Kind::Object),
            "ARRAY" => of_kind(Kind::Array),
            "VARIANT" => of_kind(Kind::Json),
            _ => sql_type(name, Kind::Other, Capacity::Unbounded),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_type_is_read_with_its_limits() {
        for (shown, name, capacity) in [
            (r#"{"type":"FIXED","precision":10,"scale":2}"#, "NUMBER(10,2)", Capacity::Digits { whole: 8, scale: 2 }),
            (r#"{"type":"TEXT","length":5,"byteLength":20}"#, "VARCHAR(5)", Capacity::Characters(5)),
            (r#"{"type":"TEXT","length":134217728}"#, "VARCHAR", Capacity::Unbounded),
            (r#"{"type":"TIMESTAMP_LTZ","precision":0,"scale":3}"#, "TIMESTAMP_LTZ(3)", Capacity::Fraction(3)),
            (r#"{"type":"GEOGRAPHY"}"#, "GEOGRAPHY", Capacity::Unbounded),
        ] {
            let found = SqlType::from(serde_json::from_str::<Shown>(shown).unwrap());
            assert_eq!((&*found.name, found.capacity), (name, capacity));
        }
    }
}
