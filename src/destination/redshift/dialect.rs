use super::{encoder, merge};
use crate::destination::Dialect;
use crate::destination::column::{Capacity, Column, SqlType, TableName};
use crate::destination::dialect::{Limits, MAX_JSON_DEPTH, join};
use crate::destination::merge::Merge;
use crate::destination::session::Retype;
use crate::schema::kind::Kind;
use crate::schema::names::{self, Style};
use crate::value::json::{self, JsonLimits, Repertoire};
use crate::value::json_number::JsonNumbers;

const MAX_NAME_BYTES: usize = 127;
/// Without a length, VARCHAR and TEXT hold 256 bytes.
const VARCHAR: &str = "character varying(65535)";
const NUMERIC: &str = "numeric(38,9)";
pub const REPERTOIRE: Repertoire = Repertoire { nul: false, last: char::MAX };
/// From the start of 4713 BC to the end of 294276.
const DAYS: std::ops::RangeInclusive<i64> = -2_440_550..=106_762_939;

static LIMITS: Limits = Limits {
    writers: usize::MAX,
    transactional_ddl: true,
    keeps_ledger: true,
    has_indexes: false,
    // Each merge scans the table, so one is cheaper than many.
    merge_rows: u64::MAX,
    has_schemas: true,
    case_sensitive_names: true,
    reserved_columns: &[
        "oid",
        "tableoid",
        "xmin",
        "cmin",
        "xmax",
        "cmax",
        "ctid",
        "insertxid",
        "deletexid",
        "_airbyte_staged_place",
        "_airbyte_stored_place",
        "_airbyte_stored_id",
        "_airbyte_stored_cursor",
        "_airbyte_wins",
        "_airbyte_found",
        "_airbyte_widened",
    ],
    connector_types: &[],
    columns: 1600,
    // Values are literals.
    parameters: usize::MAX,
    statement_bytes: 8 << 20,
    // A statement holds 16 MB, of which the names of the columns may take 0.2.
    row_bytes: 15 << 20,
    inline_row_bytes: usize::MAX,
    text_bytes: 65_535,
    // SUPER holds 16 MB, but takes more than 1 MB only from files.
    json_bytes: 1_000_000,
    // What is too long for a DECIMAL becomes a 64-bit float.
    json: JsonLimits { numbers: JsonNumbers::Decimals(38), ..JsonLimits::new(MAX_JSON_DEPTH, Some((308, 340))) },
    dates: DAYS,
    timestamps: DAYS,
    infinite_dates: false,
    keeps_time_offsets: false,
    sorts_text_as_time: false,
};

#[derive(Clone)]
pub struct RedshiftDialect {
    pub default_schema: String,
}

impl RedshiftDialect {
    /// Up to its rows.
    pub fn insert(&self, table: &TableName, columns: &[Column]) -> String {
        self.insert_select(table, columns, "VALUES ")
    }

    pub fn lock_table(&self, table: &TableName) -> String {
        format!("LOCK TABLE {}", self.table(table))
    }

    /// ALTER COLUMN can only lengthen a VARCHAR, and not in a transaction. So a new column takes the old one's place.
    pub fn replace_column(&self, Retype { table, column, from, to }: &Retype, drop_views: bool) -> [String; 4] {
        let successor = Column::nullable("_airbyte_widened", to.clone());
        let (name, old, new) = (self.table(table), self.quote(column), self.quote(&successor.name));
        let converted = match (from.kind, to.kind) {
            (Kind::Boolean | Kind::Integer | Kind::Number | Kind::Text, Kind::Json) => format!("{old}::super"),
            // There is no cast from a date or time.
            (_, Kind::Json) => format!("({})::super", as_text(&old, from)),
            (_, Kind::Text) => as_text(&old, from),
            (Kind::Time, Kind::TimeTz) => format!("({old}::{VARCHAR} || '+00')::timetz"),
            _ => format!("{old}::{}", to.name),
        };
        [
            self.add_column(table, &successor),
            format!("UPDATE {name} SET {new} = {converted} WHERE {old} IS NOT NULL"),
            format!("ALTER TABLE {name} DROP COLUMN {old}{}", if drop_views { " CASCADE" } else { "" }),
            format!("ALTER TABLE {name} RENAME COLUMN {new} TO {old}"),
        ]
    }
}

/// As JSON spells it. The session's time zone is UTC.
fn as_text(value: &str, sql_type: &SqlType) -> String {
    let text = format!("{value}::{VARCHAR}");
    let with_t = format!("replace(replace({text}, ' ', 'T'), 'TBC', ' BC')");
    match (sql_type.kind, sql_type.capacity) {
        (Kind::Boolean, _) => format!("CASE WHEN {value} THEN 'true' WHEN NOT {value} THEN 'false' END"),
        (Kind::Number, Capacity::Digits { scale: 1.., .. }) => format!("rtrim(rtrim({text}, '0'), '.')"),
        (Kind::Timestamp, _) => with_t,
        (Kind::TimestampTz, _) => format!("replace({with_t}, '+00', '+00:00')"),
        _ => text,
    }
}

/// A string loses its quotes. A cast alone would make null of an object or array.
fn super_as_text(value: &str) -> String {
    format!("CASE WHEN json_typeof({value}) = 'string' THEN {value}::{VARCHAR} ELSE json_serialize({value}) END")
}

impl Dialect for RedshiftDialect {
    fn limits(&self) -> &Limits {
        &LIMITS
    }

    fn default_namespace(&self) -> &str {
        &self.default_schema
    }

    /// Always with ASCII letters in lower case: by default, no session can name anything else.
    fn spell(&self, name: &str, style: Style) -> String {
        let name = match style {
            Style::Airbyte => names::identifier(name),
            Style::OlderAirbyte => names::cut(&names::verbatim(&names::clean(name)), MAX_NAME_BYTES).to_owned(),
            Style::Source => names::verbatim(name).replace(char::is_control, "_"),
        };
        let name = name.to_ascii_lowercase();
        match name.len() {
            ..=MAX_NAME_BYTES => name,
            _ => format!("{}_{:x}", names::cut(&name, MAX_NAME_BYTES - 9), names::java_hash(&name)),
        }
    }

    fn spell_table(&self, name: &str, style: Style) -> String {
        // `#` marks a temporary table. A last space would not count when our bookkeeping compares names.
        let name = name.strip_prefix('#').map_or(name.to_owned(), |rest| format!("_{rest}"));
        let name = self.spell(&name, style);
        name.strip_suffix(' ').map_or(name.clone(), |rest| format!("{rest}_"))
    }

    fn airbyte_temp_table(&self, table: &TableName) -> Option<TableName> {
        Some(table.sibling(names::airbyte_temp_table(&table.schema, &table.name)))
    }

    fn row_limit_name(&self) -> &str {
        "Redshift's limit on a statement (16 MB) or on an inserted SUPER value (1 MB)"
    }

    fn await_writers(&self, table: &TableName) -> Option<String> {
        Some(self.lock_table(table))
    }

    fn can_skip_rows(&self) -> bool {
        false
    }

    fn has_savepoints(&self) -> bool {
        false
    }

    fn sql_type(&self, kind: Kind) -> SqlType {
        let (name, capacity) = match kind {
            Kind::Boolean => ("boolean", Capacity::Unbounded),
            Kind::Integer => ("bigint", Capacity::SignedBits(64)),
            Kind::Number => (NUMERIC, Capacity::Digits { whole: 29, scale: 9 }),
            Kind::Text | Kind::Other => (VARCHAR, Capacity::Bytes(65_535)),
            Kind::Date => ("date", Capacity::Unbounded),
            Kind::Timestamp => ("timestamp without time zone", Capacity::Fraction(6)),
            Kind::TimestampTz => ("timestamp with time zone", Capacity::Fraction(6)),
            Kind::Time => ("time without time zone", Capacity::Fraction(6)),
            Kind::TimeTz => ("time with time zone", Capacity::Fraction(6)),
            Kind::Object | Kind::Array | Kind::Json => ("super", Capacity::Unbounded),
        };
        SqlType { name: name.into(), kind, capacity, repertoire: REPERTOIRE, spells: None }
    }

    fn literal(&self, text: &str) -> String {
        let (mut text, mut literal) = (text.into(), Vec::new());
        REPERTOIRE.restrict(&mut text);
        encoder::write_literal(&text, &mut literal);
        String::from_utf8_lossy(&literal).into_owned()
    }

    /// Only our bookkeeping has a key, which is left out: the planner would trust it, and nothing enforces it.
    /// No lock can be taken before those tables exist, so the second of two processes that make them must fail.
    fn create_table(&self, table: &TableName, columns: &[Column], primary_key: Option<&str>) -> String {
        let columns = join(columns, ", ", |column| self.column_definition(column));
        let condition = if primary_key.is_some() { "" } else { " IF NOT EXISTS" };
        format!("CREATE TABLE{condition} {} ({columns})", self.table(table))
    }

    fn key_index_terms(&self, key: &[Column]) -> String {
        self.column_list(key)
    }

    /// Texts that differ only in trailing spaces are still equal; the merge tells them apart by length.
    fn identity(&self, value: &str, sql_type: &SqlType) -> String {
        match sql_type.kind {
            Kind::Text => format!("collate({value}, 'case_sensitive')"),
            kind if kind.is_json() => format!("json_serialize({value})"),
            _ => value.to_owned(),
        }
    }

    fn sort_terms(&self, value: &str, sql_type: &SqlType) -> Vec<String> {
        match sql_type.kind {
            Kind::Text => vec![self.identity(value, sql_type), format!("octet_length({value})")],
            kind if kind.is_json() => {
                let text = super_as_text(value);
                let number = format!("CASE WHEN json_typeof({value}) = 'number' THEN {value}::double precision END");
                vec![format!("({number})"), format!("({text})"), format!("octet_length({text})")]
            }
            _ => vec![value.to_owned()],
        }
    }

    /// The guide lists a NULLS clause in a window as unsupported.
    fn descending(&self, term: &str) -> String {
        format!("nvl2({term}, 1, 0) DESC, {term} DESC")
    }

    fn extract(&self, json: &str, path: &[String], sql_type: &SqlType) -> String {
        let value = format!("{json}.{}", join(path, ".", |key| self.quote(&names::verbatim(key))));
        let text = super_as_text(&value);
        let typed = match sql_type.kind {
            kind if kind.is_json() => value.clone(),
            Kind::Text => text,
            Kind::Boolean => format!("lower({text}) IN ('true', '1')"),
            Kind::Integer => format!("({text})::{NUMERIC}::{}", sql_type.name),
            _ => format!("({text})::{}", sql_type.name),
        };
        format!("CASE WHEN json_typeof({value}) <> 'null' THEN {typed} END")
    }

    /// The object is put together on our side: in SQL, no text can pass 65,535 bytes.
    fn rows_as_json(&self, table: &TableName, columns: &[Column], filter: &str) -> String {
        let values = join(columns, ", ", |column| match self.quote(&column.name) {
            name if column.kind().is_json() || column.kind() == Kind::Text => name,
            name => as_text(&name, &column.sql_type),
        });
        format!("SELECT {values} FROM {} WHERE {filter}", self.table(table))
    }

    fn json_of_row(&self, columns: &[Column], row: Vec<Option<String>>) -> String {
        let members = join(columns.iter().zip(row), ",", |(column, value)| {
            let is_json =
                column.kind().is_json() || matches!(column.kind(), Kind::Boolean | Kind::Integer | Kind::Number);
            let value = value.map_or("null".to_owned(), |text| if is_json { text } else { json::quote(&text) });
            format!("{}:{value}", json::quote(&column.name))
        });
        format!("{{{members}}}")
    }

    fn merge(&self, merge: &Merge) -> Vec<String> {
        merge::statements(merge)
    }
}

#[cfg(test)]
mod tests {
    use super::encoder::RedshiftEncoder;
    use super::*;
    use crate::destination::snapshot::Sample;
    use crate::value::temporal::days_from_date;

    #[test]
    fn statements_match_their_snapshots() {
        let dialect = RedshiftDialect { default_schema: "public".to_owned() };
        let sample = Sample::new("redshift", &dialect);
        sample.assert_dialect();
        let rows = sample.rows(&RedshiftEncoder);
        sample.assert("insert", [dialect.insert(&sample.table, &sample.columns) + &encoder::values(rows.rows())]);
        let retypes: Vec<_> = sample.retypes().map(|change| dialect.replace_column(&change, false)).collect();
        sample.assert("retype", retypes[0].iter().chain(retypes[1..].iter().map(|[_, update, ..]| update)).cloned());
    }

    #[test]
    fn the_range_of_days_is_the_documented_one() {
        assert_eq!(DAYS, days_from_date(-4712, 1, 1).unwrap()..=days_from_date(294_276, 12, 31).unwrap());
    }
}
