//! The types of new columns, and what the types of existing ones hold.

use std::borrow::Cow;

use super::server::Flavor;
use crate::destination::column::{Capacity, SqlType};
use crate::schema::kind::Kind;
use crate::value::json::Repertoire;

/// A time with its offset, as `12:00:00.000000+05:30`.
const ZONED_TIME: &str = "varchar(32) COLLATE ascii_bin";
const ASCII: Repertoire = Repertoire { nul: true, last: '\x7f' };

/// By bytes, trailing spaces included.
pub fn collation(flavor: Flavor) -> &'static str {
    match flavor {
        Flavor::Mysql => "utf8mb4_0900_bin",
        Flavor::Mariadb => "utf8mb4_nopad_bin",
    }
}

fn unicode(name: impl Into<Cow<'static, str>>, kind: Kind, capacity: Capacity) -> SqlType {
    SqlType { name: name.into(), kind, capacity, repertoire: Repertoire::UNICODE, spells: None }
}

pub fn for_kind(kind: Kind) -> SqlType {
    let (name, capacity) = match kind {
        Kind::Boolean => ("tinyint(1)", Capacity::Unbounded),
        Kind::Integer => ("bigint", Capacity::SignedBits(64)),
        Kind::Number => ("decimal(65,30)", Capacity::Digits { whole: 35, scale: 30 }),
        Kind::Text | Kind::Other => ("longtext", Capacity::Unbounded),
        Kind::Date => ("date", Capacity::Unbounded),
        Kind::Timestamp | Kind::TimestampTz => ("datetime(6)", Capacity::Fraction(6)),
        Kind::Time => ("time(6)", Capacity::Fraction(6)),
        Kind::TimeTz => (ZONED_TIME, Capacity::Fraction(6)),
        Kind::Object | Kind::Array | Kind::Json => ("json", Capacity::Unbounded),
    };
    unicode(name, kind, capacity)
}

pub fn varchar(characters: u32) -> SqlType {
    unicode(format!("varchar({characters})"), Kind::Text, Capacity::Characters(characters))
}

/// A type's name has a collation unless that is ours. DDL must say ours too: a table's default may be another.
pub fn in_ddl(sql_type: &SqlType, flavor: Flavor) -> String {
    let is_text = sql_type.kind == Kind::Text || sql_type.name.starts_with("enum") || sql_type.name.starts_with("set");
    match is_text && !has_other_collation(sql_type) {
        true => format!("{} COLLATE {}", sql_type.name, collation(flavor)),
        false => sql_type.name.to_string(),
    }
}

pub fn has_other_collation(sql_type: &SqlType) -> bool {
    sql_type.name.contains(" COLLATE ")
}

/// A column as `information_schema` has it. What does not apply is empty.
pub struct Stored<'a> {
    pub data_type: &'a str,
    pub column_type: &'a str,
    pub collation: &'a str,
    pub octets: &'a str,
}

pub fn read(stored: Stored, flavor: Flavor) -> SqlType {
    let Stored { data_type, column_type, octets, .. } = stored;
    let sizes: Vec<u32> = column_type.split(['(', ',', ')']).skip(1).map_while(|size| size.parse().ok()).collect();
    let (size, scale) = (sizes.first().copied().unwrap_or(0), sizes.get(1).copied().unwrap_or(0));
    let is_unsigned = column_type.contains(" unsigned");
    // MariaDB shows a display width, which is no part of the type.
    let integer = |bits| match is_unsigned {
        true => unicode(format!("{data_type} unsigned"), Kind::Integer, Capacity::UnsignedBits(bits)),
        false => unicode(data_type.to_owned(), Kind::Integer, Capacity::SignedBits(bits)),
    };
    let charset = stored.collation.split('_').next().unwrap_or_default();
    let octets = octets.parse().unwrap_or(u32::MAX);
    let (kind, capacity) = match data_type {
        "tinyint" | "bit" if size == 1 => (Kind::Boolean, Capacity::Unbounded),
        "tinyint" => return integer(8),
        "smallint" => return integer(16),
        "mediumint" => return integer(24),
        "int" => return integer(32),
        "bigint" => return integer(64),
        "decimal" => (Kind::Number, Capacity::Digits { whole: size as i32 - scale as i32, scale: scale as i32 }),
        "float" | "double" if size > 0 => {
            let (whole, scale) = (size as i32 - scale as i32, scale as i32);
            (Kind::Number, Capacity::FloatDigits { whole, scale, is_single: data_type == "float" })
        }
        "float" => (Kind::Number, Capacity::Float32),
        "double" => (Kind::Number, Capacity::Float64),
        "char" => (Kind::Text, Capacity::Trimmed(size)),
        "varchar" => (Kind::Text, Capacity::Characters(size)),
        "longtext" => (Kind::Text, Capacity::Unbounded),
        "tinytext" | "text" | "mediumtext" => match charset {
            "latin1" => (Kind::Text, Capacity::Characters(octets)),
            _ => (Kind::Text, Capacity::Bytes(octets)),
        },
        "date" => (Kind::Date, Capacity::Unbounded),
        "datetime" => (Kind::Timestamp, Capacity::Fraction(size as u8)),
        "timestamp" => (Kind::TimestampTz, Capacity::UnixTime(size as u8)),
        "time" => (Kind::Time, Capacity::Fraction(size as u8)),
        "year" => (Kind::Integer, Capacity::Year),
        "bit" => (Kind::Integer, Capacity::UnsignedBits(size as u8)),
        "binary" => (Kind::Other, Capacity::Padded { length: size, counts_bytes: true }),
        "varbinary" | "tinyblob" | "blob" | "mediumblob" => (Kind::Other, Capacity::Bytes(octets)),
        "enum" | "set" => (Kind::Other, Capacity::Labels { several: data_type == "set" }),
        "json" => return for_kind(Kind::Json),
        _ => (Kind::Other, Capacity::Unbounded),
    };
    let repertoire = match charset {
        "utf8mb3" | "utf8" | "ucs2" => Repertoire { nul: true, last: '\u{ffff}' },
        "latin1" => Repertoire::WINDOWS_1252,
        "ascii" => ASCII,
        // Where we do not know the character set, the server refuses what it lacks.
        _ => Repertoire::UNICODE,
    };
    let name = match stored.collation {
        other if other.is_empty() || other == collation(flavor) => column_type.to_owned(),
        other => format!("{column_type} COLLATE {other}"),
    };
    SqlType { name: name.into(), kind, capacity, repertoire, spells: None }
}
