//! A JSON array for an SQL array. Each element is fitted to the element type.

use serde_json::value::RawValue;

use super::coerce::{Fitted, Scratch, coerce, nulled, text};
use super::meta::Loss;
use crate::model::column::SqlType;
use crate::model::types::Limits;
use crate::model::value::array_literal::{MAX_DIMENSIONS, OURS, write_element};
use crate::model::value::{Cell, json};

pub fn array<'a>(
    value: &'a str,
    sql_type: &SqlType,
    element: &SqlType,
    limits: &Limits,
    scratch: &'a mut Scratch,
) -> Fitted<'a> {
    let (spelled, is_altered) = match value.starts_with('"') {
        true => json::unquote(value, sql_type.charset),
        false => (value.into(), false),
    };
    let Some(items) = items(&spelled) else {
        // A literal may start with its bounds, as `[0:1]={1,2}` does.
        let is_literal = value.starts_with('"') && spelled.trim_ascii_start().starts_with(['{', '[']);
        return match is_literal && !spelled.starts_with(OURS) {
            true => text(value, sql_type, limits, scratch),
            false => nulled(Loss::WrongType),
        };
    };
    let loss = is_altered.then_some(Loss::Altered);
    let mut literal = Literal { element, limits, text: vec![OURS as u8], lengths: Vec::new(), depth: None, loss };
    match literal.write(&items, 0, scratch).map(|()| String::from_utf8(literal.text)) {
        Ok(Ok(text)) if text.len() <= limits.text_bytes => (Cell::Text(scratch.keep(text.into())), literal.loss),
        Ok(_) => nulled(Loss::TooLarge),
        Err(loss) => nulled(loss),
    }
}

fn items(json: &str) -> Option<Vec<&RawValue>> {
    json.trim_ascii_start().starts_with('[').then(|| serde_json::from_str(json).ok())?
}

struct Literal<'a> {
    element: &'a SqlType,
    limits: &'a Limits,
    text: Vec<u8>,
    /// Of each dimension, as first seen.
    lengths: Vec<usize>,
    /// The dimension that holds the elements.
    depth: Option<usize>,
    loss: Option<Loss>,
}

impl Literal<'_> {
    /// Fails unless the array is rectangular. One with no elements can have but one dimension.
    fn write(&mut self, row: &[&RawValue], depth: usize, scratch: &mut Scratch) -> Result<(), Loss> {
        if depth == MAX_DIMENSIONS {
            return Err(Loss::TooLarge);
        }
        if depth == self.lengths.len() {
            self.lengths.push(row.len());
        }
        if self.lengths[depth] != row.len() || (row.is_empty() && depth > 0) {
            return Err(Loss::WrongType);
        }
        self.text.push(b'{');
        for (position, item) in row.iter().enumerate() {
            self.text.extend((position > 0).then_some(b','));
            // For a JSON element, an array is a value like any other.
            match (!self.element.kind.is_json()).then(|| items(item.get())).flatten() {
                Some(inner) => self.write(&inner, depth + 1, scratch)?,
                None if *self.depth.get_or_insert(depth) != depth => return Err(Loss::WrongType),
                None => self.write_value(item.get(), scratch),
            }
        }
        self.text.push(b'}');
        Ok(())
    }

    /// An element that is nulled leaves the others, so the array as a whole is only changed.
    fn write_value(&mut self, value: &str, scratch: &mut Scratch) {
        let (cell, loss) = coerce(value, self.element, self.limits, false, scratch);
        write_element(cell, self.element, &mut self.text);
        let of_array = |loss| if matches!(loss, Loss::WrongType | Loss::Altered) { Loss::Altered } else { Loss::Cut };
        self.loss = self.loss.or(loss.map(of_array));
    }
}
