//! A staged row's marks say which of its nulls stand for something else. They are stored as one text: a state, then
//! an entry for each such column. Each letter is no hex digit, so that LIKE can look for it.

use super::names;

/// The merge has not yet looked for earlier values.
pub const PENDING: char = 'p';
pub const RESOLVED: char = 'r';
/// An entry that stands for every null of the row.
pub const SOFT_DELETE: char = 's';

#[derive(Clone, Copy)]
pub enum Gap {
    /// The source sent a placeholder. With no earlier value, the column is null and flagged.
    Unchanged,
    /// The record lacks the field. With no earlier value, the column gets its default.
    Absent,
}

/// Stands for a column in each kind of entry.
pub fn column_code(column: &str) -> String {
    names::digest(column, 10)
}

impl Gap {
    pub fn entry(self, column: &str) -> String {
        let letter = match self {
            Self::Unchanged => 'u',
            Self::Absent => 'n',
        };
        format!("{letter}{}", column_code(column))
    }
}
