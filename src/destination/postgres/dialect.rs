use super::merge;
use crate::destination::Dialect;
use crate::destination::column::{Capacity, Column, SqlType, TableName};
use crate::destination::dialect::{Limits, MAX_JSON_DEPTH, join};
use crate::destination::merge::Merge;
use crate::destination::session::Retype;
use crate::schema::kind::Kind;
use crate::schema::names::{self, Style};
use crate::value::json::{JsonLimits, Repertoire};

pub const MAX_NAME_BYTES: usize = 63;
const NUMERIC_WHOLE: i32 = 131_072;
const NUMERIC_SCALE: i32 = 16_383;
pub const ANY_NUMERIC: Capacity = Capacity::Digits { whole: NUMERIC_WHOLE, scale: NUMERIC_SCALE };
/// 4714-11-24 BC.
const FIRST_DAY: i64 = -2_440_588;

static LIMITS: Limits = Limits {
    writers: usize::MAX,
    transactional_ddl: true,
    keeps_ledger: true,
    has_indexes: true,
    merge_rows: 50_000,
    has_schemas: true,
    case_sensitive_names: true,
    reserved_columns: &["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid", "_airbyte_table", "_airbyte_row"],
    connector_types: &["numeric(38,9)"],
    columns: 1600,
    // One array a column, however many rows.
    parameters: usize::MAX,
    statement_bytes: 64 << 20,
    row_bytes: 1_000_000_000,
    // A page holds 8,160 bytes of a row, less its header, its null bitmap and our own columns.
    inline_row_bytes: 7_800,
    text_bytes: 1_000_000_000,
    json_bytes: (1 << 28) - 1024,
    json: JsonLimits::new(MAX_JSON_DEPTH, Some((NUMERIC_WHOLE as i64, NUMERIC_SCALE as i64))),
    // Until the end of the years 5874897 and 294276.
    dates: FIRST_DAY..=2_145_042_905,
    timestamps: FIRST_DAY..=106_762_939,
    infinite_dates: true,
    keeps_time_offsets: true,
    sorts_text_as_time: false,
};

#[derive(Clone)]
pub struct PostgresDialect {
    pub default_schema: String,
    pub repertoire: Repertoire,
    /// A SQL_ASCII database keeps our UTF-8 as it is, and takes each byte for a character.
    pub stores_bytes: bool,
}

impl PostgresDialect {
    pub fn new(default_schema: &str, server_encoding: &str) -> Self {
        let repertoire = match server_encoding {
            "LATIN1" => Repertoire { nul: false, last: '\u{ff}' },
            "WIN1252" => Repertoire::STRICT_WINDOWS_1252,
            _ => Repertoire { nul: false, last: char::MAX },
        };
        Self { default_schema: default_schema.to_owned(), repertoire, stores_bytes: server_encoding == "SQL_ASCII" }
    }

    pub fn alter_type(&self, Retype { table, column, from, to }: &Retype) -> String {
        let column = self.quote(column);
        let converted = match (from.kind, to.kind) {
            (_, Kind::Json) => format!("to_jsonb({column})"),
            // JSON spells these as ISO 8601, like the values that will join them.
            (Kind::Timestamp | Kind::TimestampTz, Kind::Text) => format!("to_jsonb({column}) #>> '{{}}'"),
            (Kind::Date | Kind::Timestamp, Kind::TimestampTz) => format!("{column}::timestamp AT TIME ZONE 'UTC'"),
            (Kind::Time, Kind::TimeTz) => format!("({column}::text || '+00')::timetz"),
            _ => format!("{column}::{}", to.name),
        };
        format!("ALTER TABLE {} ALTER COLUMN {column} TYPE {} USING {converted}", self.table(table), to.name)
    }
}

impl Dialect for PostgresDialect {
    fn limits(&self) -> &Limits {
        &LIMITS
    }

    fn default_namespace(&self) -> &str {
        &self.default_schema
    }

    fn spell(&self, name: &str, style: Style) -> String {
        match style {
            Style::Airbyte => names::shorten(names::identifier(name), MAX_NAME_BYTES),
            Style::OlderAirbyte => names::cut(&names::verbatim(&names::clean(name)), MAX_NAME_BYTES).to_owned(),
            Style::Source => {
                let mut name = names::verbatim(name).into();
                self.repertoire.restrict(&mut name);
                names::shorten(name.into_owned(), MAX_NAME_BYTES)
            }
        }
    }

    fn airbyte_temp_table(&self, table: &TableName) -> Option<TableName> {
        Some(table.sibling(names::cut(&names::airbyte_temp_table(&table.schema, &table.name), MAX_NAME_BYTES)))
    }

    fn sql_type(&self, kind: Kind) -> SqlType {
        let (name, capacity) = match kind {
            Kind::Boolean => ("boolean", Capacity::Unbounded),
            Kind::Integer => ("bigint", Capacity::SignedBits(64)),
            Kind::Number => ("numeric", ANY_NUMERIC),
            Kind::Text | Kind::Other => ("character varying", Capacity::Unbounded),
            Kind::Date => ("date", Capacity::Unbounded),
            Kind::Timestamp => ("timestamp without time zone", Capacity::Fraction(6)),
            Kind::TimestampTz => ("timestamp with time zone", Capacity::Fraction(6)),
            Kind::Time => ("time without time zone", Capacity::Fraction(6)),
            Kind::TimeTz => ("time with time zone", Capacity::Fraction(6)),
            Kind::Object | Kind::Array | Kind::Json => ("jsonb", Capacity::Unbounded),
        };
        SqlType { name: name.into(), kind, capacity, repertoire: self.repertoire, spells: None }
    }

    /// Rounded up to the widest alignment. A value longer than 24 bytes can be moved out of the row.
    fn inline_bytes(&self, kind: Kind, json_bytes: usize) -> usize {
        let bytes = match kind {
            Kind::TimeTz => 12,
            // One length byte in place of two quotes; a number or boolean has no quotes to give back.
            Kind::Text => json_bytes + 1,
            Kind::Number => 7 + json_bytes / 2,
            Kind::Object | Kind::Array | Kind::Json | Kind::Other if json_bytes > 0 => 24,
            _ => 8,
        };
        bytes.min(24).next_multiple_of(8)
    }

    /// The `E` form means the same whatever `standard_conforming_strings` is.
    fn literal(&self, text: &str) -> String {
        let mut text = text.into();
        self.repertoire.restrict(&mut text);
        format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
    }

    fn key_index_terms(&self, key: &[Column]) -> String {
        merge::index_terms(self, key)
    }

    fn identity(&self, value: &str, sql_type: &SqlType) -> String {
        match sql_type.kind {
            Kind::Text | Kind::Other => format!("({value}::text COLLATE \"C\")"),
            kind if kind.is_json() => format!("({value}::jsonb)"),
            _ => value.to_owned(),
        }
    }

    fn sort_terms(&self, value: &str, sql_type: &SqlType) -> Vec<String> {
        match sql_type.kind {
            // jsonb's own order compares strings by the database's collation.
            kind if kind.is_json() => vec![
                format!("(CASE WHEN jsonb_typeof({value}::jsonb) = 'number' THEN ({value} #>> '{{}}')::numeric END)"),
                format!("(({value} #>> '{{}}') COLLATE \"C\")"),
            ],
            Kind::Other => vec![value.to_owned()],
            _ => vec![self.identity(value, sql_type)],
        }
    }

    fn extract(&self, json: &str, path: &[String], sql_type: &SqlType) -> String {
        let path = format!("ARRAY[{}]", join(path, ", ", |key| self.literal(key)));
        match sql_type.kind {
            kind if kind.is_json() => format!("nullif({json}::jsonb #> {path}, 'null')"),
            Kind::Integer => format!("({json}::jsonb #>> {path})::numeric::{}", sql_type.name),
            _ => format!("({json}::jsonb #>> {path})::{}", sql_type.name),
        }
    }

    fn rows_as_json(&self, table: &TableName, columns: &[Column], filter: &str) -> String {
        format!(
            "SELECT to_json(r.*)::text FROM (SELECT {} FROM {} WHERE {filter}) r",
            self.column_list(columns),
            self.table(table)
        )
    }

    fn merge(&self, merge: &Merge) -> Vec<String> {
        merge::statements(merge)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::destination::snapshot::Sample;

    #[test]
    fn statements_match_their_snapshots() {
        let dialect = PostgresDialect::new("public", "UTF8");
        let sample = Sample::new("postgres", &dialect);
        sample.assert_dialect();
        sample.assert(
            "insert",
            [super::super::insert::statement(
                &dialect,
                &sample.table,
                &sample.columns,
                &[false, true, false, false, false],
            )],
        );
        sample.assert("retype", sample.retypes().map(|change| dialect.alter_type(&change)));
    }
}
