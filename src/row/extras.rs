//! A record's undeclared fields, on their way into a JSON column.

use std::borrow::Cow;

use super::meta::{Loss, Meta};

/// A name, and its value's JSON text.
pub type Extra<'a> = (Cow<'a, str>, &'a str);

/// No catalog bounds the number of these fields, so past this many one entry in `_airbyte_meta` stands for the rest.
const MOST_FLAGS: u64 = 16;

pub struct Extras<'a> {
    fields: Vec<Extra<'a>>,
    /// Those taken out to make the row small enough to send, largest first.
    dropped: Vec<Extra<'a>>,
}

impl<'a> Extras<'a> {
    /// Of a repeated name the last value holds, and a null is as good as absent.
    #[inline]
    pub fn new(mut fields: Vec<Extra<'a>>) -> Self {
        if fields.len() > 1 {
            let last: foldhash::HashMap<&str, usize> = fields.iter().map(|(name, _)| &**name).zip(0..).collect();
            if last.len() < fields.len() {
                let is_last = |(position, (name, _)): &(usize, &Extra)| last[&**name] == *position;
                fields = fields.iter().enumerate().filter(is_last).map(|(_, field)| field.clone()).collect();
            }
        }
        fields.retain(|&(_, value)| value != "null");
        Self { fields, dropped: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.fields.is_empty() && self.dropped.is_empty()
    }

    /// As JSON members.
    pub fn bytes(&self) -> usize {
        self.fields.iter().map(size).sum()
    }

    /// Each attempt encodes the row anew, so after a few, half of what is left goes at a time.
    pub fn drop_largest(&mut self) {
        self.fields.sort_by_key(size);
        let count = if (self.dropped.len() as u64) < MOST_FLAGS { 1 } else { self.fields.len().div_ceil(2) };
        let kept = self.fields.len().saturating_sub(count);
        self.dropped.extend(self.fields.drain(kept..).rev());
    }

    /// `append` stores a field and says what it lost. `column` names the entry that stands for many.
    pub fn write(&self, column: &str, meta: &mut Meta, mut append: impl FnMut(&str, &str) -> Option<Loss>) {
        let stored = self.fields.iter().filter_map(|field| Some((field, append(&field.0, field.1)?)));
        let dropped = self.dropped.iter().map(|field| (field, Loss::RowTooLarge));
        for (((name, value), loss), earlier) in dropped.chain(stored).zip(0..) {
            match earlier {
                ..MOST_FLAGS => meta.note(name, loss, value),
                MOST_FLAGS => meta.note(column, Loss::Cut, ""),
                _ => meta.losses += 1,
            }
        }
    }
}

fn size((name, value): &Extra) -> usize {
    name.len() + value.len() + r#""":,"#.len()
}
