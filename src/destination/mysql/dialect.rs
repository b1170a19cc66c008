use super::server::{Flavor, ServerFacts};
use super::{encoder, expressions, merge, names, types};
use crate::destination::Dialect;
use crate::destination::column::{Capacity, Column, SqlType, TableName};
use crate::destination::dialect::{Limits, join};
use crate::destination::merge::Merge;
use crate::schema::kind::Kind;
use crate::schema::names::Style;
use crate::value::json::{self, JsonLimits};
use crate::value::json_number::JsonNumbers;

/// The invisible primary key of our tables. Some servers insist on one, and replicas find rows by it.
pub const ROW_ID: &str = "_airbyte_row_id";
/// An invisible column that holds converted values while a type is changed.
pub const CONVERTED: &str = "_airbyte_converted";
/// The most that every row format takes of one utf8mb4 column in an index.
pub const PREFIX_CHARACTERS: usize = 191;
const MAX_INDEX_TERMS: usize = 16;
/// InnoDB moves a value out of its row only if it is longer than 40 bytes.
const INLINE_TEXT: usize = 41;
/// What a row's header, our own columns and a few later keys or wider types take of half a page.
const RESERVED_ROW_BYTES: usize = 792;
/// 0001-01-01 to 9999-12-31.
const DAYS: std::ops::RangeInclusive<i64> = -719_162..=2_932_896;

pub struct MysqlDialect {
    pub server: ServerFacts,
    database: String,
    limits: Limits,
}

impl Clone for MysqlDialect {
    fn clone(&self) -> Self {
        Self::new(&self.database, self.server)
    }
}

impl MysqlDialect {
    pub fn new(database: &str, server: ServerFacts) -> Self {
        // The rest is for the statement's list of columns.
        let row_bytes = server.packet_bytes - (server.packet_bytes / 4).min(256 << 10);
        let limits = Limits {
            writers: usize::MAX,
            transactional_ddl: false,
            keeps_ledger: true,
            has_indexes: true,
            merge_rows: 50_000,
            has_schemas: true,
            case_sensitive_names: false,
            reserved_columns: &[ROW_ID, CONVERTED, "db_row_id", "db_trx_id", "db_roll_ptr", "fts_doc_id"],
            connector_types: &["text", "varchar(1024)", "decimal(38,9)"],
            columns: 1015,
            parameters: usize::MAX,
            statement_bytes: row_bytes.min(1 << 20),
            row_bytes,
            inline_row_bytes: server.page_bytes.min(32 << 10) / 2 - RESERVED_ROW_BYTES,
            text_bytes: u32::MAX as usize,
            json_bytes: u32::MAX as usize,
            json: match server.flavor {
                // Its numbers are doubles, and it refuses one that is too large.
                Flavor::Mysql => JsonLimits {
                    name_bytes: 65_535,
                    numbers: JsonNumbers::RapidJson,
                    ..JsonLimits::new(100, Some((308, 1100)))
                },
                Flavor::Mariadb => JsonLimits::new(31, None),
            },
            dates: DAYS,
            timestamps: DAYS,
            infinite_dates: false,
            keeps_time_offsets: true,
            sorts_text_as_time: true,
        };
        Self { server, database: database.to_owned(), limits }
    }

    /// Up to the first row.
    pub fn insert(&self, table: &TableName, columns: &[Column]) -> String {
        self.insert_select(table, columns, "VALUES ")
    }

    /// MariaDB's JSON is text.
    pub fn can_index(&self, column: &Column) -> bool {
        !column.kind().is_json() || self.server.flavor == Flavor::Mariadb
    }

    fn index_term(&self, column: &Column, prefix: usize) -> String {
        let is_long = match (column.kind(), column.sql_type.capacity) {
            (Kind::Text, Capacity::Characters(length) | Capacity::Trimmed(length))
                if !column.sql_type.name.contains("text") =>
            {
                length as usize > prefix
            }
            (Kind::Other, _) => column.sql_type.name.contains("blob"),
            (kind, _) => kind == Kind::Text || kind.is_json(),
        };
        // A tinytext has room for 63 characters of four bytes.
        let prefix = if column.sql_type.name.starts_with("tiny") { prefix.min(63) } else { prefix };
        if is_long { format!("{}({prefix})", self.quote(&column.name)) } else { self.quote(&column.name) }
    }

    fn as_stored(&self, name: String) -> String {
        if self.server.folds_table_names { name.to_lowercase() } else { name }
    }
}

impl Dialect for MysqlDialect {
    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn default_namespace(&self) -> &str {
        &self.database
    }

    fn spell(&self, name: &str, style: Style) -> String {
        names::column(name, style)
    }

    /// The configured database exists as it is spelled, and may be the only one that we have rights on.
    fn spell_schema(&self, name: &str, style: Style) -> String {
        let is_configured = name == self.database && style != Style::OlderAirbyte;
        self.as_stored(if is_configured { name.to_owned() } else { names::table(name, style) })
    }

    /// A staging table's name is longer than Airbyte's rule allows, and all of it has a meaning.
    fn spell_table(&self, name: &str, style: Style) -> String {
        let style = if name.starts_with("_airbyte_stage") { Style::Source } else { style };
        self.as_stored(names::table(name, style))
    }

    fn row_limit_name(&self) -> &str {
        "the server's max_allowed_packet"
    }

    /// A trigger can refuse a row, but cannot skip one.
    fn can_skip_rows(&self) -> bool {
        false
    }

    fn use_each_right(&self, table: &TableName, column: &Column) -> Vec<String> {
        let name = self.table(table);
        vec![
            format!("UPDATE {name} SET {} = 0", self.quote(&column.name)),
            format!("DELETE FROM {name}"),
            self.add_column(table, &Column::nullable("added", self.sql_type(Kind::Integer))),
            self.create_lookup_index(table, "lookup", column),
        ]
    }

    fn sql_type(&self, kind: Kind) -> SqlType {
        types::for_kind(kind)
    }

    fn short_text(&self, characters: u32) -> SqlType {
        types::varchar(characters)
    }

    /// MySQL makes a table only if its largest row would fit, so an empty value counts as the largest.
    fn inline_bytes(&self, kind: Kind, json_bytes: usize) -> usize {
        match kind {
            Kind::Boolean => 1,
            Kind::Date => 3,
            Kind::Time => 6,
            Kind::Integer | Kind::Timestamp | Kind::TimestampTz => 8,
            Kind::Number => 30,
            Kind::TimeTz => 33,
            Kind::Text if json_bytes > 0 => INLINE_TEXT.min(json_bytes + 1),
            _ => INLINE_TEXT,
        }
    }

    fn literal(&self, text: &str) -> String {
        encoder::literal(text)
    }

    fn quote(&self, name: &str) -> String {
        format!("`{}`", name.replace('`', "``"))
    }

    /// Without the word NULL, some servers make a timestamp required and set it by themselves.
    fn column_definition(&self, column: &Column) -> String {
        let sql_type = types::in_ddl(&column.sql_type, self.server.flavor);
        format!("{} {sql_type} {}", self.quote(&column.name), if column.required { "NOT NULL" } else { "NULL" })
    }

    fn create_schema(&self, schema: &str) -> String {
        format!("CREATE DATABASE IF NOT EXISTS {} CHARACTER SET utf8mb4", self.quote(schema))
    }

    fn create_table(&self, table: &TableName, columns: &[Column], primary_key: Option<&str>) -> String {
        let key = match primary_key {
            Some(key) => format!("PRIMARY KEY ({})", self.quote(key)),
            None => format!("{ROW_ID} bigint unsigned NOT NULL AUTO_INCREMENT INVISIBLE PRIMARY KEY"),
        };
        format!(
            "CREATE TABLE IF NOT EXISTS {} ({}, {key}) ENGINE = InnoDB ROW_FORMAT = DYNAMIC COLLATE = {}",
            self.table(table),
            join(columns, ", ", |column| self.column_definition(column)),
            types::collation(self.server.flavor)
        )
    }

    fn rename_table(&self, from: &TableName, to: &TableName) -> String {
        format!("RENAME TABLE {} TO {}", self.table(from), self.table(to))
    }

    fn create_lookup_index(&self, table: &TableName, name: &str, column: &Column) -> String {
        self.create_index(table, name, &self.index_term(column, PREFIX_CHARACTERS))
    }

    fn drop_index(&self, table: &TableName, name: &str) -> String {
        format!("DROP INDEX {} ON {}", self.quote(name), self.table(table))
    }

    fn key_index_terms(&self, key: &[Column]) -> String {
        let indexed: Vec<_> = key.iter().filter(|column| self.can_index(column)).take(MAX_INDEX_TERMS).collect();
        // An index entry holds 3,072 bytes with the usual page size.
        let entry_bytes = self.server.page_bytes.min(16 << 10) * 3 / 16;
        let prefix = (entry_bytes / indexed.len().max(1) / 4).min(PREFIX_CHARACTERS);
        join(indexed, ", ", |column| self.index_term(column, prefix))
    }

    fn identity(&self, value: &str, sql_type: &SqlType) -> String {
        expressions::identity(value, sql_type)
    }

    fn sort_terms(&self, value: &str, sql_type: &SqlType) -> Vec<String> {
        expressions::sort_terms(value, sql_type)
    }

    /// Null is the least value.
    fn descending(&self, term: &str) -> String {
        format!("{term} DESC")
    }

    fn extract(&self, json: &str, path: &[String], sql_type: &SqlType) -> String {
        expressions::extract(json, path, sql_type)
    }

    /// The values are joined here: the server would make null of a text that is longer than a packet.
    fn rows_as_json(&self, table: &TableName, columns: &[Column], filter: &str) -> String {
        let values = join(columns, ", ", |column| expressions::as_text(&self.quote(&column.name), &column.sql_type));
        format!("SELECT {values} FROM {} WHERE {filter}", self.table(table))
    }

    fn json_of_row(&self, columns: &[Column], row: Vec<Option<String>>) -> String {
        let members = join(columns.iter().zip(row), ",", |(column, text)| {
            let value =
                text.map(|text| if expressions::is_json_string(column.kind()) { json::quote(&text) } else { text });
            format!("{}:{}", json::quote(&column.name), value.as_deref().unwrap_or("null"))
        });
        format!("{{{members}}}")
    }

    fn merge(&self, merge: &Merge) -> Vec<String> {
        merge::statements(self, merge)
    }
}
