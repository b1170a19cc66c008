//! The fields of all records, in the order of their first appearance.

use anyhow::anyhow;
use indexmap::IndexMap;

use super::inference::{Columns, Inference};
use crate::model::value::json;

/// Input that uses data as names must not fill memory with them.
pub const MOST_FIELDS: usize = 10_000;
const MOST_NAME_BYTES: usize = 1 << 20;

pub fn too_many_fields() -> anyhow::Error {
    anyhow!(
        "the input has more than {MOST_FIELDS} fields, or {} MiB of their names. If the names are data, nest them in \
         one field, as jq -c '{{data: .}}' does",
        MOST_NAME_BYTES >> 20
    )
}

struct Field {
    /// The name as JSON text, as it was first spelled.
    literal: Box<str>,
    inference: Inference,
}

pub struct Fields {
    by_name: IndexMap<String, Field, foldhash::fast::RandomState>,
    name_bytes: usize,
    columns: Columns,
}

impl Fields {
    pub fn new(columns: Columns) -> Self {
        Self { by_name: IndexMap::default(), name_bytes: 0, columns }
    }

    pub fn note(&mut self, members: &[(&str, &str)]) -> anyhow::Result<()> {
        let mut next = 0;
        for &(literal, value) in members {
            // Most records have their fields in one order, which saves unquoting and hashing the name.
            let is_next = self.by_name.get_index(next).is_some_and(|(_, field)| *field.literal == *literal);
            let position = if is_next { next } else { self.find_or_add(literal)? };
            self.by_name[position].inference.note(value, &mut self.columns);
            next = position + 1;
        }
        Ok(())
    }

    fn find_or_add(&mut self, literal: &str) -> anyhow::Result<usize> {
        let name = json::text_of(literal);
        if let Some(position) = self.by_name.get_index_of(&*name) {
            return Ok(position);
        }
        self.name_bytes += literal.len();
        if self.by_name.len() == MOST_FIELDS || self.name_bytes > MOST_NAME_BYTES {
            return Err(too_many_fields());
        }
        let field = Field { literal: literal.into(), inference: Inference::default() };
        Ok(self.by_name.insert_full(name.into_owned(), field).0)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Inference)> {
        self.by_name.iter().map(|(name, field)| (name.as_str(), &field.inference))
    }
}
