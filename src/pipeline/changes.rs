//! Counts one stream's values that did not fit their columns.

use std::cmp::Reverse;

use indexmap::IndexMap;

use crate::model::names::listed;

/// Undeclared fields can have ever new names.
const MOST_FIELDS: usize = 2000;

#[derive(Default)]
pub struct Changes {
    /// Those with at least one changed value.
    pub records: u64,
    by_field: IndexMap<String, u64>,
}

impl Changes {
    #[cold]
    pub fn add_record(&mut self, fields: &[String]) {
        self.records += 1;
        for field in fields {
            if let Some(count) = self.by_field.get_mut(field) {
                *count += 1;
            } else if self.by_field.len() < MOST_FIELDS {
                self.by_field.insert(field.clone(), 1);
            }
        }
    }

    /// The most first.
    pub fn summary(&self) -> String {
        let mut counts: Vec<_> = self.by_field.iter().collect();
        counts.sort_by_key(|(_, count)| Reverse(**count));
        listed(counts.into_iter().map(|(field, count)| format!("{count} in {field:?}")))
    }
}
