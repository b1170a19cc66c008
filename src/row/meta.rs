//! How a stored value differs from the one sent, and the `_airbyte_meta` that says so.

use std::fmt::Write;

use serde_json::value::RawValue;

use super::coerce::fit_json;
use crate::model::names::cut;
use crate::model::types::Limits;
use crate::model::value::json::{self, Charset, JsonLimits};

const ORIGINAL_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    WrongType,
    TooLarge,
    /// Digits or characters were lost.
    Cut,
    /// A part with no place in the column was dropped or replaced.
    Altered,
    /// The row could not hold it beside the other values.
    RowTooLarge,
}

impl Loss {
    pub fn nulls(self) -> bool {
        !matches!(self, Self::Cut | Self::Altered)
    }

    fn reason(self) -> &'static str {
        match self {
            Self::WrongType | Self::Altered => "DESTINATION_SERIALIZATION_ERROR",
            Self::TooLarge | Self::Cut => "DESTINATION_FIELD_SIZE_LIMITATION",
            Self::RowTooLarge => "DESTINATION_RECORD_SIZE_LIMITATION",
        }
    }
}

/// The text of one row's `_airbyte_meta`, built in a buffer that is used again for the next row.
pub struct Meta {
    text: String,
    charset: Charset,
    /// Past this length, entries come with an empty `original`, so that the whole still fits its column.
    room_for_originals: usize,
    pub losses: u64,
    /// Those of the losses that have an entry.
    pub fields: Vec<String>,
}

impl Meta {
    pub fn new() -> Self {
        Self { text: String::new(), charset: Charset::UNICODE, room_for_originals: 0, losses: 0, fields: Vec::new() }
    }

    pub fn start(&mut self, sync_id: i64, earlier: &[&RawValue], limits: &Limits, charset: Charset) {
        (self.charset, self.losses, self.room_for_originals) = (charset, 0, limits.json_bytes / 2);
        self.fields.clear();
        self.text.clear();
        self.text.shrink_to(1 << 16);
        self.text.extend(["{\"sync_id\":", itoa::Buffer::new().format(sync_id), ",\"changes\":["]);
        let nested = JsonLimits { depth: limits.json.depth - 2, ..limits.json };
        for (change, _) in
            earlier.iter().filter_map(|change| fit_json(change.get(), nested, limits.text_bytes, charset))
        {
            self.separate();
            self.text += &json::compact(&change);
        }
    }

    fn separate(&mut self) {
        if !self.text.ends_with('[') {
            self.text.push(',');
        }
    }

    pub fn note(&mut self, field: &str, loss: Loss, original: &str) {
        self.losses += 1;
        self.fields.push(cut(field, ORIGINAL_BYTES).to_owned());
        self.separate();
        let mut field = cut(field, ORIGINAL_BYTES).into();
        self.charset.restrict(&mut field);
        let original = if self.text.len() < self.room_for_originals { original } else { "" };
        let original = self.charset.escape(cut(original, ORIGINAL_BYTES));
        let (field, original) = (json::quote(&field), json::quote(cut(&original, ORIGINAL_BYTES)));
        let change = if loss.nulls() { "NULLED" } else { "TRUNCATED" };
        let _ = write!(
            self.text,
            r#"{{"field":{field},"change":"{change}","reason":"{}","original":{original}}}"#,
            loss.reason()
        );
    }

    pub fn finish(&mut self) -> &str {
        self.text += "]}";
        &self.text
    }
}
