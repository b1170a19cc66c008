//! What a database can hold, and how it spells things. Nothing here does I/O.

use std::ops::RangeInclusive;

use super::column::{Column, SqlType, TableName};
use super::merge::Merge;
use crate::schema::kind::Kind;
use crate::schema::names::Style;
use crate::value::json::JsonLimits;

/// Below every database's own limit, and safe to recurse over.
pub const MAX_JSON_DEPTH: usize = 200;

pub struct Limits {
    pub writers: usize,
    /// Whether DDL is part of a transaction, and does not commit it.
    pub transactional_ddl: bool,
    /// Whether a lost reply to COMMIT can be settled by a token; see `Ledger`.
    pub keeps_ledger: bool,
    pub has_indexes: bool,
    /// Staged rows in one merge, where no atomic step is promised.
    pub merge_rows: u64,
    pub has_schemas: bool,
    pub case_sensitive_names: bool,
    pub reserved_columns: &'static [&'static str],
    /// Types beyond [`Dialect::sql_type`]'s that Airbyte's connector, or ours under another setting, gives a column.
    pub connector_types: &'static [&'static str],
    pub columns: usize,
    /// Bound values in one statement.
    pub parameters: usize,
    /// Encoded bytes that one statement aims to stay within.
    pub statement_bytes: usize,
    /// Encoded bytes of the largest row that can be sent.
    pub row_bytes: usize,
    /// The room in a stored row for the sum of [`Dialect::inline_bytes`] over its fields.
    pub inline_row_bytes: usize,
    /// Of one text, alone or inside a JSON value.
    pub text_bytes: usize,
    pub json_bytes: usize,
    pub json: JsonLimits,
    /// In days since 1970-01-01.
    pub dates: RangeInclusive<i64>,
    pub timestamps: RangeInclusive<i64>,
    pub infinite_dates: bool,
    /// If not, a time of day with a zone is stored in UTC.
    pub keeps_time_offsets: bool,
    /// Whether [`Dialect::sort_terms`] heeds `SqlType::spells`.
    pub sorts_text_as_time: bool,
}

pub trait Dialect: Sync {
    fn limits(&self) -> &Limits;

    /// Without transactions each statement commits by itself, so any may be run twice. That is harmless because
    /// a row replaces the stored one with its `Description::row_key`.
    fn has_transactions(&self) -> bool {
        true
    }

    /// The namespace of streams that have none.
    fn default_namespace(&self) -> &str;

    /// A source's name as the database's catalog will have it.
    fn spell(&self, name: &str, style: Style) -> String;

    fn spell_schema(&self, name: &str, style: Style) -> String {
        self.spell(name, style)
    }

    fn spell_table(&self, name: &str, style: Style) -> String {
        self.spell(name, style)
    }

    fn spell_raw_table(&self, name: &str, style: Style) -> String {
        self.spell_table(&name.to_lowercase(), style)
    }

    fn spell_raw_schema(&self, name: &str, style: Style) -> String {
        self.spell_schema(name, style)
    }

    /// Where Airbyte's connector stages a table's rows, if it acknowledges them there.
    fn airbyte_temp_table(&self, _table: &TableName) -> Option<TableName> {
        None
    }

    /// What the user would call the limit behind `Limits::row_bytes`.
    fn row_limit_name(&self) -> &str {
        "the database's limit"
    }

    /// Where keys are not enforced: a statement, first in its transaction, that waits for every transaction that
    /// has written to `table` to end.
    fn await_writers(&self, _table: &TableName) -> Option<String> {
        None
    }

    /// Without them, the only rows that a merge can set aside are those with a null in a column that
    /// `Session::describe` reports as required.
    fn has_savepoints(&self) -> bool {
        true
    }

    /// Where making a table gives no rights on it: a statement for each right that a sync needs beyond reading and
    /// inserting. `table` is a scratch table, and `column` an integer.
    fn use_each_right(&self, _table: &TableName, _column: &Column) -> Vec<String> {
        Vec::new()
    }

    /// The type of a new column.
    fn sql_type(&self, kind: Kind) -> SqlType;

    /// The type of a column that holds values of a narrower kind already.
    fn widened_type(&self, kind: Kind) -> SqlType {
        self.sql_type(kind)
    }

    /// Whether any query on a table's rows costs money, so that a sync with nothing to do must run none.
    fn is_metered(&self) -> bool {
        false
    }

    /// Whether a trigger, rule or policy can drop a change without an error. If not, `merge` ends with no query.
    fn can_skip_rows(&self) -> bool {
        true
    }

    /// If not, rows can be committed to a staging table that another process has already taken and merged.
    fn rename_waits_for_inserts(&self) -> bool {
        true
    }

    /// The type of a column of our own whose text is short, and may be a primary key.
    fn short_text(&self, _characters: u32) -> SqlType {
        self.sql_type(Kind::Text)
    }

    /// The most that a value with this much JSON text takes up inside its stored row.
    fn inline_bytes(&self, _kind: Kind, _json_bytes: usize) -> usize {
        0
    }

    fn literal(&self, text: &str) -> String;

    fn quote(&self, name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    fn table(&self, table: &TableName) -> String {
        match table.schema.as_str() {
            "" => self.quote(&table.name),
            schema => format!("{}.{}", self.quote(schema), self.quote(&table.name)),
        }
    }

    fn column_list(&self, columns: &[Column]) -> String {
        join(columns, ", ", |column| self.quote(&column.name))
    }

    fn column_definition(&self, column: &Column) -> String {
        format!(
            "{} {}{}",
            self.quote(&column.name),
            column.sql_type.name,
            if column.required { " NOT NULL" } else { "" }
        )
    }

    fn create_schema(&self, schema: &str) -> String {
        format!("CREATE SCHEMA IF NOT EXISTS {}", self.quote(schema))
    }

    fn create_table(&self, table: &TableName, columns: &[Column], primary_key: Option<&str>) -> String {
        let columns = join(columns, ", ", |column| self.column_definition(column));
        let key = primary_key.map(|key| format!(", PRIMARY KEY ({})", self.quote(key))).unwrap_or_default();
        format!("CREATE TABLE IF NOT EXISTS {} ({columns}{key})", self.table(table))
    }

    fn add_column(&self, table: &TableName, column: &Column) -> String {
        format!("ALTER TABLE {} ADD COLUMN {}", self.table(table), self.column_definition(column))
    }

    fn rename_table(&self, from: &TableName, to: &TableName) -> String {
        format!("ALTER TABLE {} RENAME TO {}", self.table(from), self.quote(&to.name))
    }

    fn drop_table(&self, table: &TableName) -> String {
        format!("DROP TABLE IF EXISTS {}", self.table(table))
    }

    fn create_index(&self, table: &TableName, name: &str, terms: &str) -> String {
        format!("CREATE INDEX {} ON {} ({terms})", self.quote(name), self.table(table))
    }

    /// An index that finds rows by the plain value of a short column.
    fn create_lookup_index(&self, table: &TableName, name: &str, column: &Column) -> String {
        self.create_index(table, name, &self.quote(&column.name))
    }

    fn drop_index(&self, table: &TableName, name: &str) -> String {
        format!("DROP INDEX IF EXISTS {}", self.table(&table.sibling(name)))
    }

    fn insert_select(&self, table: &TableName, columns: &[Column], select: &str) -> String {
        format!("INSERT INTO {} ({}) {select}", self.table(table), self.column_list(columns))
    }

    /// The terms of an index by which `merge` finds a key's stored row. Empty if the key cannot be indexed.
    fn key_index_terms(&self, key: &[Column]) -> String;

    /// An expression that is equal for equal values, text by its bytes, whatever the collation.
    fn identity(&self, value: &str, sql_type: &SqlType) -> String;

    /// Expressions that, in turn, order values by their type.
    fn sort_terms(&self, value: &str, sql_type: &SqlType) -> Vec<String>;

    /// An ORDER BY term that puts the greatest value first and null last.
    fn descending(&self, term: &str) -> String {
        format!("{term} DESC NULLS LAST")
    }

    /// The value at `path` inside a JSON expression, as `sql_type`.
    fn extract(&self, json: &str, path: &[String], sql_type: &SqlType) -> String;

    /// A query for the rows of `table` that meet `filter`, each for `json_of_row`.
    fn rows_as_json(&self, table: &TableName, columns: &[Column], filter: &str) -> String;

    /// The text of one JSON object, which the query has made itself unless this is overridden.
    fn json_of_row(&self, _columns: &[Column], row: Vec<Option<String>>) -> String {
        row.into_iter().flatten().collect()
    }

    /// Statements that apply the staged winner of each key. The last is a query for the number of
    /// changes that the database skipped without an error. Without transactions: one statement, and no query.
    fn merge(&self, merge: &Merge) -> Vec<String>;
}

pub fn join<T>(items: impl IntoIterator<Item = T>, separator: &str, render: impl FnMut(T) -> String) -> String {
    items.into_iter().map(render).collect::<Vec<_>>().join(separator)
}
