//! SQL that compares and converts values. Strict mode makes a failed cast an error, so each is guarded.

use super::encoder::literal;
use super::types;
use crate::model::column::{Capacity, SqlType};
use crate::model::kind::Kind;
use crate::model::value::json;
use crate::model::value::temporal_text::ISO_8601;

/// Longer text is told apart by its hash, as the server sorts by a value's start only.
const IDENTITY_BYTES: usize = 64;
const CLOCK: &str = "([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]+)?";
const OFFSET: &str = "[+-][0-9]{2}(:?[0-9]{2})?";

fn utf8(value: &str) -> String {
    format!("convert({value} USING utf8mb4)")
}

fn bytes(value: &str, sql_type: &SqlType) -> String {
    let may_be_another_charset = sql_type.kind == Kind::Text && types::has_other_collation(sql_type);
    format!("cast({} AS BINARY)", if may_be_another_charset { utf8(value) } else { value.to_owned() })
}

pub fn is_compared_by_bytes(sql_type: &SqlType) -> bool {
    matches!(sql_type.kind, Kind::Text | Kind::Other) || sql_type.kind.is_json()
}

pub fn identity(value: &str, sql_type: &SqlType) -> String {
    if !is_compared_by_bytes(sql_type) {
        return value.to_owned();
    }
    let bytes = bytes(value, sql_type);
    format!(
        "concat(left({bytes}, {IDENTITY_BYTES}), if(length({bytes}) > {IDENTITY_BYTES}, unhex(sha2({bytes}, 256)), ''))"
    )
}

pub fn sort_terms(value: &str, sql_type: &SqlType) -> Vec<String> {
    match sql_type.kind {
        Kind::Text if sql_type.spells.is_some() => {
            let is_instant = format!("{} REGEXP '{ISO_8601}'", utf8(value));
            let applies_offset = sql_type.spells == Some(Kind::TimestampTz);
            vec![
                format!("if({is_instant}, {}, NULL)", epoch_micros(&utf8(value), applies_offset)),
                format!("if({is_instant}, NULL, {})", bytes(value, sql_type)),
            ]
        }
        Kind::Text => vec![bytes(value, sql_type)],
        Kind::TimeTz => vec![format!(
            "(time_to_sec(left({value}, 8)) - time_to_sec(replace(substr({value}, 16), '+', '')) \
             + cast(substr({value}, 9, 7) AS DECIMAL(6, 6)))"
        )],
        kind if kind.is_json() => {
            let text = format!("json_unquote({value})");
            let is_number = format!("json_type({value}) IN ('INTEGER', 'UNSIGNED INTEGER', 'DOUBLE', 'DECIMAL')");
            let roughly = format!("if({is_number}, cast({text} AS DOUBLE), NULL)");
            let exactly = format!("if(abs({roughly}) < 1e34, cast({text} AS DECIMAL(65, 30)), NULL)");
            vec![roughly, exactly, format!("cast({text} AS BINARY)")]
        }
        _ => vec![value.to_owned()],
    }
}

/// Reads ISO 8601 text. The day is added as a number, so that the 30th of February is no error.
fn epoch_micros(text: &str, applies_offset: bool) -> String {
    let clock = format!("left(coalesce(regexp_substr({text}, '[T ]{CLOCK}'), ''), 16)");
    let local = format!(
        "timestampdiff(MICROSECOND, '1970-01-01', concat(left({text}, 8), '01', {clock})) \
         + (cast(substr({text}, 9, 2) AS SIGNED) - 1) * 86400000000"
    );
    if !applies_offset {
        return format!("({local})");
    }
    let offset = format!("replace(coalesce(regexp_substr(substr({text}, 12), '{OFFSET}$'), ''), ':', '')");
    // +05:30 is the number 530, and 330 minutes.
    let offset = format!("cast(rpad({offset}, 5, '0') AS SIGNED)");
    format!("({local} - ({offset} - {offset} DIV 100 * 40) * 60000000)")
}

pub fn extract(document: &str, path: &[String], sql_type: &SqlType) -> String {
    let path = path.iter().fold("$".to_owned(), |path, key| path + "." + &json::quote(key));
    let found = format!("json_extract({document}, {})", literal(&path));
    let text = format!("json_unquote({found})");
    let clock = format!("cast(left(regexp_substr({text}, '^[0-9:.]+'), 15) AS TIME(6))");
    let value = match sql_type.kind {
        Kind::Object | Kind::Array | Kind::Json => found.clone(),
        Kind::Other if sql_type.form.is_base64() => format!("from_base64({text})"),
        Kind::Text | Kind::Other => text,
        Kind::Boolean => format!("lower({text}) IN ('true', '1')"),
        Kind::Integer | Kind::Number => format!("cast({text} AS DECIMAL(65, 30))"),
        Kind::Date => format!("left({text}, 10)"),
        Kind::Timestamp | Kind::TimestampTz => format!(
            "timestampadd(MICROSECOND, {}, TIMESTAMP '1970-01-01 00:00:00')",
            epoch_micros(&text, sql_type.kind == Kind::TimestampTz)
        ),
        Kind::Time => clock,
        Kind::TimeTz => format!(
            "concat({clock}, coalesce(nullif(regexp_substr({text}, '[+-][0-9]{{2}}:[0-9]{{2}}$'), ''), '+00:00'))"
        ),
    };
    format!("if(json_type({found}) <> 'NULL', {value}, NULL)")
}

/// A value as a source would spell it in JSON, less any quotes.
pub fn as_text(value: &str, sql_type: &SqlType) -> String {
    let text = utf8(value);
    let without_last_zeros = |text: &str| format!("trim(TRAILING '.' FROM trim(TRAILING '0' FROM {text}))");
    let text = match sql_type.capacity {
        Capacity::Digits { scale: 1.., .. } | Capacity::FloatDigits { scale: 1.., .. } => without_last_zeros(&text),
        Capacity::Fraction(1..) | Capacity::UnixTime(1..) if sql_type.kind != Kind::TimeTz => without_last_zeros(&text),
        _ => text,
    };
    match sql_type.kind {
        Kind::Other if sql_type.form.is_base64() => format!("replace(to_base64({value}), '\n', '')"),
        Kind::Boolean => format!("elt(({value} <> 0) + 1, 'false', 'true')"),
        Kind::Timestamp => format!("replace({text}, ' ', 'T')"),
        Kind::TimestampTz => format!("concat(replace({text}, ' ', 'T'), '+00:00')"),
        _ => text,
    }
}

pub fn is_json_string(kind: Kind) -> bool {
    !matches!(kind, Kind::Boolean | Kind::Integer | Kind::Number) && !kind.is_json()
}

pub fn as_json_text(value: &str, sql_type: &SqlType) -> String {
    let text = as_text(value, sql_type);
    if is_json_string(sql_type.kind) { format!("json_quote({text})") } else { text }
}
