use super::merge;
use crate::destination::Dialect;
use crate::destination::column::{Capacity, Column, SqlType, TableName};
use crate::destination::dialect::{Limits, MAX_JSON_DEPTH, join};
use crate::destination::merge::Merge;
use crate::schema::kind::Kind;
use crate::schema::names::{self, Style};
use crate::value::json::{self, JsonLimits, Repertoire};

pub const FRACTION_DIGITS: u8 = 6;
/// Text has room for any year that can be read.
const ANY_DAY: i64 = 1 << 50;

static LIMITS: Limits = Limits {
    writers: 1,
    transactional_ddl: true,
    // There is no connection to lose.
    keeps_ledger: false,
    has_indexes: true,
    merge_rows: 50_000,
    has_schemas: false,
    case_sensitive_names: false,
    reserved_columns: &["_rowid_"],
    connector_types: &[],
    columns: 2000,
    // 32,766 are allowed, but longer statements are no faster to run, and slow and large to prepare.
    parameters: 2000,
    statement_bytes: 1 << 20,
    row_bytes: 990_000_000,
    inline_row_bytes: usize::MAX,
    text_bytes: 990_000_000,
    json_bytes: 990_000_000,
    json: JsonLimits::new(MAX_JSON_DEPTH, None),
    dates: -ANY_DAY..=ANY_DAY,
    timestamps: -ANY_DAY..=ANY_DAY,
    infinite_dates: false,
    keeps_time_offsets: true,
    sorts_text_as_time: true,
};

pub struct SqliteDialect;

impl SqliteDialect {
    pub fn insert(&self, table: &TableName, columns: &[Column], rows: usize) -> String {
        let row = format!("({})", vec!["?"; columns.len()].join(","));
        // OR ABORT overrides a table's own ON CONFLICT clause, which could replace an acknowledged row.
        format!(
            "INSERT OR ABORT INTO {} ({}) VALUES {}",
            self.table(table),
            self.column_list(columns),
            vec![row; rows].join(",")
        )
    }
}

impl Dialect for SqliteDialect {
    fn limits(&self) -> &Limits {
        &LIMITS
    }

    fn default_namespace(&self) -> &str {
        "main"
    }

    fn spell(&self, name: &str, style: Style) -> String {
        if style == Style::Source { names::verbatim(name) } else { names::identifier(name) }
    }

    fn spell_table(&self, name: &str, style: Style) -> String {
        let name = self.spell(name, style);
        if name.to_ascii_lowercase().starts_with("sqlite_") { format!("_{name}") } else { name }
    }

    fn sql_type(&self, kind: Kind) -> SqlType {
        let (name, capacity) = match kind {
            Kind::Boolean | Kind::Integer => ("INTEGER", Capacity::SignedBits(64)),
            Kind::Number => ("NUMERIC", Capacity::IntegerOrFloat),
            Kind::Timestamp | Kind::TimestampTz | Kind::Time | Kind::TimeTz => {
                ("TEXT", Capacity::Fraction(FRACTION_DIGITS))
            }
            _ => ("TEXT", Capacity::Unbounded),
        };
        SqlType { name: name.into(), kind, capacity, repertoire: Repertoire::UNICODE, spells: None }
    }

    fn literal(&self, text: &str) -> String {
        format!("'{}'", text.replace('\'', "''").replace('\0', "' || char(0) || '"))
    }

    fn insert_select(&self, table: &TableName, columns: &[Column], select: &str) -> String {
        format!("INSERT OR ABORT INTO {} ({}) {select}", self.table(table), self.column_list(columns))
    }

    fn key_index_terms(&self, key: &[Column]) -> String {
        join(key, ", ", |column| self.identity(&self.quote(&column.name), &column.sql_type))
    }

    fn identity(&self, value: &str, _: &SqlType) -> String {
        format!("{value} COLLATE BINARY")
    }

    fn sort_terms(&self, value: &str, sql_type: &SqlType) -> Vec<String> {
        if let Some(kind) = sql_type.spells.filter(|_| sql_type.kind == Kind::Text || sql_type.kind.has_date()) {
            let is_zoned = if kind == Kind::TimestampTz { "TRUE" } else { "FALSE" };
            return self.sort_terms(&format!("stored_timestamp({value}, {is_zoned})"), &self.sql_type(kind));
        }
        let by_text = self.identity(value, sql_type);
        match sql_type.kind {
            // The cast reads the year, which alone may have a sign or more digits.
            Kind::Date | Kind::Timestamp | Kind::TimestampTz => vec![format!("CAST({value} AS INTEGER)"), by_text],
            Kind::TimeTz => vec![
                format!("unixepoch(substr({value}, 1, 8) || substr({value}, 16, 6))"),
                format!("substr({value}, 10, 6)"),
            ],
            kind if kind.is_json() => vec![
                format!("(CASE WHEN json_type({value}) IN ('integer', 'real') THEN {value} ->> '$' END)"),
                format!("CAST({value} ->> '$' AS TEXT)"),
            ],
            _ => vec![by_text],
        }
    }

    fn extract(&self, json: &str, path: &[String], sql_type: &SqlType) -> String {
        let path = self.literal(&format!("$.{}", join(path, ".", |key| json::quote(key))));
        match sql_type.kind {
            kind if kind.is_json() => format!("nullif({json} -> {path}, 'null')"),
            Kind::Timestamp => format!("stored_timestamp({json} ->> {path}, FALSE)"),
            Kind::TimestampTz => format!("stored_timestamp({json} ->> {path}, TRUE)"),
            _ => format!("{json} ->> {path}"),
        }
    }

    fn rows_as_json(&self, table: &TableName, columns: &[Column], filter: &str) -> String {
        // A function takes at most 1,000 arguments.
        let parts = join(columns.chunks(400), " || ',' || ", |columns| {
            let members = join(columns, ", ", |column| {
                let (name, value) = (self.literal(&column.name), self.quote(&column.name));
                if column.kind().is_json() { format!("{name}, json({value})") } else { format!("{name}, {value}") }
            });
            format!("substr(json_object({members}), 2, length(json_object({members})) - 2)")
        });
        format!("SELECT '{{' || {parts} || '}}' FROM {} WHERE {filter}", self.table(table))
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
        let sample = Sample::new("sqlite", &SqliteDialect);
        sample.assert_dialect();
        sample.assert("insert", [SqliteDialect.insert(&sample.table, &sample.columns, 2)]);
    }
}
