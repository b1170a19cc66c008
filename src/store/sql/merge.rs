//! The rules of a deduplicating merge as SQL fragments, which each dialect builds its statements from.
//! In them `s` is a staged row and `t` a stored one.

use super::Dialect;
use super::dialect::join;
use crate::model::column::{Column, TableName};
use crate::model::kind::Kind;
use crate::model::stage::{Deletes, KeyColumns, Part};
use crate::store::Target;

pub const ALL_ROWS: &str = "1 = 1";
/// A row's rank among those of its key, from 1 for the newest.
pub const PLACE: &str = "_airbyte_place";

#[derive(Clone, Copy)]
pub struct Merge<'a> {
    pub dialect: &'a dyn Dialect,
    pub table: &'a TableName,
    pub staging: &'a TableName,
    /// A condition on the staging table's unqualified columns that keeps all rows of a key or none.
    pub filter: &'a str,
    pub columns: &'a [Column],
    /// Empty if all staged rows are added.
    pub key: &'a [Column],
    pub cursor: Option<&'a Column>,
    pub raw_id: &'a Column,
    pub extracted_at: &'a Column,
    pub deletes: &'a Deletes,
    /// As in the table's `Description`.
    pub row_key: &'a [String],
}

impl<'a> Merge<'a> {
    pub fn new(dialect: &'a dyn Dialect, target: &'a Target, part: &'a Part, filter: &'a str) -> Self {
        let (staging, columns, deletes) = (&part.stage.table, &part.columns, &part.deletes);
        Self { staging, filter, columns, deletes, ..Self::within(dialect, target, part.key.as_ref()) }
    }

    /// Only for comparing the table's own rows.
    pub fn within(dialect: &'a dyn Dialect, target: &'a Target, key: Option<&'a KeyColumns>) -> Self {
        Self {
            dialect,
            table: &target.table,
            staging: &target.table,
            filter: ALL_ROWS,
            columns: &[],
            key: key.map_or(&[], |key| &key.key),
            cursor: key.and_then(|key| key.cursor.as_ref()),
            raw_id: &target.raw_id,
            extracted_at: &target.extracted_at,
            deletes: &Deletes::Never,
            row_key: &target.row_key,
        }
    }

    /// A subquery with `values` of each row `s` of `table`, and its [`PLACE`].
    pub fn ranked(&self, table: &TableName, values: &str) -> String {
        // Where trailing spaces do not count, only the order tells such texts apart.
        let texts = self.key.iter().filter(|column| column.kind() == Kind::Text);
        let texts =
            texts.flat_map(|column| self.dialect.sort_terms(&self.of("s", column), &column.sql_type).split_off(1));
        let key = join([self.key_of("s")].into_iter().chain(texts), ", ", |term| term);
        format!(
            "(SELECT {values}, row_number() OVER (PARTITION BY {key} ORDER BY {}) AS {PLACE} FROM {} s)",
            self.newest_first("s"),
            self.dialect.table(table)
        )
    }

    pub fn of(&self, alias: &str, column: &Column) -> String {
        format!("{alias}.{}", self.dialect.quote(&column.name))
    }

    pub fn values(&self, alias: &str) -> String {
        join(self.columns, ", ", |column| self.of(alias, column))
    }

    pub fn identity(&self, alias: &str, column: &Column) -> String {
        self.dialect.identity(&self.of(alias, column), &column.sql_type)
    }

    pub fn key_of(&self, alias: &str) -> String {
        join(self.key, ", ", |column| self.identity(alias, column))
    }

    pub fn is_delete(&self) -> String {
        match self.deletes {
            Deletes::Flagged(flag) => format!("s.{}", self.dialect.quote(flag)),
            Deletes::Dated(column) => format!("(s.{} IS NOT NULL)", self.dialect.quote(column)),
            Deletes::Never => "FALSE".to_owned(),
        }
    }

    fn age_terms(&self, alias: &str) -> Vec<String> {
        let columns = self.cursor.into_iter().chain([self.extracted_at]);
        columns.flat_map(|column| self.dialect.sort_terms(&self.of(alias, column), &column.sql_type)).collect()
    }

    /// Raw ids grow with each line read, so they break a tie in favour of the later line.
    pub fn newest_first(&self, alias: &str) -> String {
        let by_line = self.dialect.sort_terms(&self.of(alias, self.raw_id), &self.raw_id.sql_type);
        join(self.age_terms(alias).into_iter().chain(by_line), ", ", |term| self.dialect.descending(&term))
    }

    /// Whether the staged row is at least as new as the stored one; null is oldest. Never null itself.
    pub fn staged_wins(&self) -> String {
        let cases = join(self.age_terms("s").iter().zip(self.age_terms("t")), " ", |(staged, stored)| {
            format!(
                "WHEN {staged} > {stored} OR ({staged} IS NOT NULL AND {stored} IS NULL) THEN TRUE \
                 WHEN {staged} < {stored} OR ({staged} IS NULL AND {stored} IS NOT NULL) THEN FALSE"
            )
        });
        format!("CASE {cases} ELSE TRUE END")
    }

    pub fn assignments(&self) -> String {
        self.assignments_to("")
    }

    /// `qualifier` goes before each assigned column's name.
    pub fn assignments_to(&self, qualifier: &str) -> String {
        join(self.columns, ", ", |column| format!("{qualifier}{0} = s.{0}", self.dialect.quote(&column.name)))
    }
}
