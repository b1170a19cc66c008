//! What has stayed the same in the catalog since Postgres 8.

use crate::model::column::{Capacity, SqlType};
use crate::model::form::Form;
use crate::model::kind::Kind;
use crate::model::value::json::Charset;
use crate::store::error::DbResult;
use crate::store::sql::{Dialect, Session};

pub const MAX_NAME_BYTES: usize = 63;
pub const NUMERIC_WHOLE: i32 = 131_072;
pub const NUMERIC_SCALE: i32 = 16_383;
pub const ANY_NUMERIC: Capacity = Capacity::Digits { whole: NUMERIC_WHOLE, scale: NUMERIC_SCALE };
pub const IS_TABLE: &str = "c.relkind IN ('r', 'p')";
/// Types whose input the server refuses or keeps whole, though it may print it another way.
const LOSSLESS: [&str; 8] = ["uuid", "inet", "cidr", "macaddr", "bytea", "xml", "\"bit\"", "bit varying"];

pub fn list_tables(session: &mut dyn Session, dialect: &dyn Dialect, schema: &str) -> DbResult<Option<Vec<String>>> {
    let rows = session.query(&format!(
        "SELECT c.relname::text FROM pg_namespace n LEFT JOIN pg_class c ON c.relnamespace = n.oid AND {IS_TABLE} WHERE n.nspname = {}",
        dialect.literal(schema)
    ))?;
    Ok((!rows.is_empty()).then(|| rows.into_iter().flatten().flatten().collect()))
}

pub fn sql_type(charset: Charset, base: String, mut name: String, modifier: i32) -> SqlType {
    let fraction = Capacity::Fraction(u8::try_from(modifier).unwrap_or(6));
    // Lengths and precisions are stored with four added.
    let packed = Some(modifier - 4).filter(|packed| *packed >= 0);
    let (kind, capacity) = match base.as_str() {
        "boolean" => (Kind::Boolean, Capacity::Unbounded),
        "smallint" => (Kind::Integer, Capacity::SignedBits(16)),
        "integer" => (Kind::Integer, Capacity::SignedBits(32)),
        "bigint" => (Kind::Integer, Capacity::SignedBits(64)),
        "real" => (Kind::Number, Capacity::Float32),
        "double precision" => (Kind::Number, Capacity::Float64),
        "numeric" => (Kind::Number, packed.map_or(ANY_NUMERIC, numeric_digits)),
        // Sent as a number: as text, its point would mean what the server's locale says.
        "money" => (Kind::Number, Capacity::Unbounded),
        "bpchar" => {
            let padded = |length| Capacity::Padded { length: length as u32, counts_bytes: false };
            (Kind::Text, packed.map_or(Capacity::Trimmed(u32::MAX), padded))
        }
        "name" => (Kind::Other, Capacity::Bytes(MAX_NAME_BYTES as u32)),
        "\"char\"" => (Kind::Other, Capacity::Bytes(1)),
        "text" | "character varying" => {
            (Kind::Text, packed.map_or(Capacity::Unbounded, |length| Capacity::Characters(length as u32)))
        }
        "date" => (Kind::Date, Capacity::Unbounded),
        "timestamp without time zone" => (Kind::Timestamp, fraction),
        "timestamp with time zone" => (Kind::TimestampTz, fraction),
        "time without time zone" => (Kind::Time, fraction),
        "time with time zone" => (Kind::TimeTz, fraction),
        "json" | "jsonb" => (Kind::Json, Capacity::Unbounded),
        _ if LOSSLESS.contains(&base.as_str()) => {
            // A cast to a type with a length would cut the value in silence.
            name = base;
            (Kind::Other, Capacity::Unbounded)
        }
        _ => (Kind::Other, Capacity::Unknown),
    };
    SqlType { name: name.into(), kind, capacity, charset, spells: None, form: Form::Plain }
}

/// The precision is in the high half, and the scale, which may be negative, in the low eleven bits.
fn numeric_digits(packed: i32) -> Capacity {
    let scale = ((packed & 0x7ff) ^ 0x400) - 0x400;
    Capacity::Digits { whole: (packed >> 16) - scale, scale }
}
