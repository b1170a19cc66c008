//! Finds the narrowest kind of column in which the database stores each of a field's values exactly.

use crate::model::column::SqlType;
use crate::model::kind::Kind;
use crate::model::types::{Limits, Types};
use crate::model::value::json;
use crate::model::value::json_number::SAFE_LENGTH;
use crate::row::{Scratch, is_exact};

/// Tries values on the database's types, by the code that will store them.
pub struct Columns {
    limits: &'static Limits,
    integer: SqlType,
    number: SqlType,
    date: SqlType,
    timestamp: SqlType,
    instant: SqlType,
    scratch: Scratch,
}

impl Columns {
    pub fn of(types: &'static dyn Types) -> Self {
        Self {
            limits: types.limits(),
            integer: types.sql_type(Kind::Integer),
            number: types.sql_type(Kind::Number),
            date: types.sql_type(Kind::Date),
            timestamp: types.sql_type(Kind::Timestamp),
            instant: types.sql_type(Kind::TimestampTz),
            scratch: Scratch::default(),
        }
    }

    fn holds(&mut self, kind: Kind, value: &str) -> bool {
        let sql_type = match kind {
            Kind::Integer => &self.integer,
            Kind::Number => &self.number,
            Kind::Date => &self.date,
            Kind::Timestamp => &self.timestamp,
            _ => &self.instant,
        };
        is_exact(value, sql_type, self.limits, &mut self.scratch)
    }
}

/// What a field's values have shown so far. Their order makes no difference.
#[derive(Default)]
pub struct Inference {
    kind: Option<Kind>,
    /// Even an integer may be such, where numbers are floats.
    has_inexact_number: bool,
}

impl Inference {
    /// `value` is valid JSON.
    pub fn note(&mut self, value: &str, columns: &mut Columns) {
        let kind = match value.as_bytes().first() {
            None | Some(b'n') => return,
            Some(b'{') => Kind::Object,
            Some(b'[') => Kind::Array,
            _ if matches!(self.kind, Some(Kind::Text | Kind::Json)) => return,
            Some(b't' | b'f') => Kind::Boolean,
            Some(b'"') => iso_kind(json::text_of(value).as_bytes())
                .filter(|&kind| columns.holds(kind, value))
                .unwrap_or(Kind::Text),
            Some(_) => self.note_number(value, columns),
        };
        self.kind = Some(match self.kind {
            None => kind,
            Some(known) if known == kind => kind,
            // One column for both would make up a time of day, or a zone.
            Some(known) if known.has_date() && kind.has_date() => Kind::Text,
            Some(known) => known.widen(kind),
        });
    }

    fn note_number(&mut self, number: &str, columns: &mut Columns) -> Kind {
        let is_whole = number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
        if is_whole && number.len() <= SAFE_LENGTH {
            return Kind::Integer;
        }
        self.has_inexact_number = self.has_inexact_number || !columns.holds(Kind::Number, number);
        if is_whole && columns.holds(Kind::Integer, number) { Kind::Integer } else { Kind::Number }
    }

    /// `None` if every value was null.
    pub fn kind(&self) -> Option<Kind> {
        if self.has_numbers_as_text() { Some(Kind::Text) } else { self.kind }
    }

    pub fn has_numbers_as_text(&self) -> bool {
        self.kind == Some(Kind::Number) && self.has_inexact_number
    }
}

/// By the shape alone. A typed column reads more forms, but `20240131` or `2024.1.31` may be a code or a version.
fn iso_kind(text: &[u8]) -> Option<Kind> {
    let [b'0'..=b'9', _, _, _, b'-', b'0' | b'1', _, b'-', _, b'0'..=b'9', time @ ..] = text else { return None };
    match time {
        [] => Some(Kind::Date),
        // It would be stored as the next day.
        [_, b'2', b'4', ..] => None,
        [b'T' | b' ', _, _, b':', _, _, b':', _, _, rest @ ..] => {
            match &rest[rest.iter().take_while(|byte| matches!(byte, b'.' | b'0'..=b'9')).count()..] {
                [] => Some(Kind::Timestamp),
                [b'Z'] | [b'+' | b'-', _, _] | [b'+' | b'-', _, _, _, _] | [b'+' | b'-', _, _, b':', _, _] => {
                    Some(Kind::TimestampTz)
                }
                _ => None,
            }
        }
        _ => None,
    }
}
