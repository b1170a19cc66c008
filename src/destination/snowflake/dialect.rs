use super::types::{self, DEFAULT_TEXT_LENGTH};
use super::{merge, retype};
use crate::destination::Dialect;
use crate::destination::column::{Column, SqlType, TableName};
use crate::destination::dialect::{Limits, MAX_JSON_DEPTH, join};
use crate::destination::merge::Merge;
use crate::schema::kind::Kind;
use crate::schema::names::{self, Style};
use crate::value::json::JsonLimits;
use crate::value::json_number::JsonNumbers;

/// The limit is in characters, of which there are never more than bytes.
pub const MAX_NAME_LENGTH: usize = 255;
/// The years 1 to 9999.
const DAYS: std::ops::RangeInclusive<i64> = -719_162..=2_932_896;

/// Names that no column may have, even in quotes.
const RESERVED_COLUMNS: [&str; 8] = [
    "CONSTRAINT",
    "CURRENT_DATE",
    "CURRENT_TIME",
    "CURRENT_TIMESTAMP",
    "CURRENT_USER",
    "LOCALTIME",
    "LOCALTIMESTAMP",
    "_airbyte_replaced",
];

static LIMITS: Limits = Limits {
    writers: usize::MAX,
    transactional_ddl: false,
    // Snowflake enforces no key. A lost reply to COMMIT is asked for again by its request id.
    keeps_ledger: false,
    has_indexes: false,
    merge_rows: u64::MAX,
    has_schemas: true,
    case_sensitive_names: true,
    reserved_columns: &RESERVED_COLUMNS,
    connector_types: &["FLOAT", "NUMBER(38,9)"],
    // Snowflake states no limit. With more, the text of an INSERT would be a large part of the statement.
    columns: 2000,
    // One, however many rows.
    parameters: usize::MAX,
    // With the SQL text, about the 1 MB that Snowflake advises.
    statement_bytes: 900_000,
    // The rows of a statement are one VARCHAR and then one ARRAY, each of at most 128 MB.
    row_bytes: 128_000_000,
    inline_row_bytes: usize::MAX,
    text_bytes: DEFAULT_TEXT_LENGTH as usize,
    json_bytes: 128_000_000,
    // A number that has no exact type becomes a float.
    json: JsonLimits { numbers: JsonNumbers::Decimals(38), ..JsonLimits::new(MAX_JSON_DEPTH, Some((308, 323))) },
    dates: DAYS,
    timestamps: DAYS,
    infinite_dates: false,
    keeps_time_offsets: true,
    sorts_text_as_time: false,
};

#[derive(Clone)]
pub struct SnowflakeDialect {
    pub database: String,
    pub default_schema: String,
    /// Where Airbyte's connector keeps raw and temp tables.
    pub internal_schema: String,
    pub retention_days: Option<u32>,
    pub exact_numbers: bool,
}

impl SnowflakeDialect {
    pub fn schema(&self, schema: &str) -> String {
        format!("{}.{}", self.quote(&self.database), self.quote(schema))
    }

    /// Every value is text until its cast, so that no number passes through a float.
    pub fn insert(&self, table: &TableName, columns: &[Column]) -> String {
        let values = join(columns.iter().enumerate(), ", ", |(position, column)| {
            let (text, sql_type) = (format!("f.value[{position}]::VARCHAR"), &column.sql_type);
            match sql_type.kind {
                Kind::Text | Kind::TimeTz => text,
                // With 'd', the last of an object's duplicate keys wins; without, the statement fails.
                Kind::Json => format!("PARSE_JSON({text}, 'd')"),
                Kind::Object | Kind::Array => format!("PARSE_JSON({text}, 'd')::{}", sql_type.name),
                Kind::Other if sql_type.name.starts_with("GEO") => format!("TO_{}({text})", sql_type.name),
                _ => format!("{text}::{}", sql_type.name),
            }
        });
        self.insert_select(table, columns, &format!("SELECT {values} FROM TABLE(FLATTEN(INPUT => PARSE_JSON(?))) f"))
    }
}

fn fitted(name: String) -> String {
    if name.chars().count() <= MAX_NAME_LENGTH { name } else { names::shorten(name, MAX_NAME_LENGTH) }
}

impl Dialect for SnowflakeDialect {
    fn limits(&self) -> &Limits {
        &LIMITS
    }

    fn is_metered(&self) -> bool {
        true
    }

    fn can_skip_rows(&self) -> bool {
        false
    }

    fn rename_waits_for_inserts(&self) -> bool {
        false
    }

    fn default_namespace(&self) -> &str {
        &self.default_schema
    }

    fn spell(&self, name: &str, style: Style) -> String {
        let name = names::verbatim(name);
        let name =
            if name.contains("${") && style != Style::Source { name.replace(['$', '{', '}'], "_") } else { name };
        let name = if style == Style::Source { name } else { name.to_uppercase() };
        fitted(if retype::is_set_aside(&name) { format!("_{name}") } else { name })
    }

    fn spell_raw_table(&self, name: &str, style: Style) -> String {
        fitted(if style == Style::OlderAirbyte { names::identifier(name) } else { names::verbatim(name) })
    }

    fn spell_raw_schema(&self, name: &str, _: Style) -> String {
        self.spell(name, Style::Source)
    }

    fn airbyte_temp_table(&self, table: &TableName) -> Option<TableName> {
        Some(TableName::new(&self.internal_schema, names::airbyte_temp_table(&table.schema, &table.name)))
    }

    fn row_limit_name(&self) -> &str {
        "Snowflake's 128 MB for one value"
    }

    fn sql_type(&self, kind: Kind) -> SqlType {
        if kind == Kind::Number && self.exact_numbers { types::exact_number() } else { types::of_kind(kind) }
    }

    /// A float would round the stored integers.
    fn widened_type(&self, kind: Kind) -> SqlType {
        if kind == Kind::Number { types::exact_number() } else { self.sql_type(kind) }
    }

    fn literal(&self, text: &str) -> String {
        format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''").replace('\0', "\\x00"))
    }

    fn table(&self, table: &TableName) -> String {
        format!("{}.{}", self.schema(&table.schema), self.quote(&table.name))
    }

    fn create_schema(&self, schema: &str) -> String {
        format!("CREATE SCHEMA IF NOT EXISTS {}", self.schema(schema))
    }

    /// A primary key would not be enforced.
    fn create_table(&self, table: &TableName, columns: &[Column], _primary_key: Option<&str>) -> String {
        let columns = join(columns, ", ", |column| self.column_definition(column));
        let retention = self.retention_days.map(|days| format!(" DATA_RETENTION_TIME_IN_DAYS = {days}"));
        format!("CREATE TABLE IF NOT EXISTS {} ({columns}){}", self.table(table), retention.unwrap_or_default())
    }

    /// No lock keeps another process from adding it first.
    fn add_column(&self, table: &TableName, column: &Column) -> String {
        format!("ALTER TABLE {} ADD COLUMN IF NOT EXISTS {}", self.table(table), self.column_definition(column))
    }

    /// A bare new name would move the table to the session's schema.
    fn rename_table(&self, from: &TableName, to: &TableName) -> String {
        format!("ALTER TABLE {} RENAME TO {}", self.table(from), self.table(to))
    }

    fn key_index_terms(&self, key: &[Column]) -> String {
        self.column_list(key)
    }

    fn identity(&self, value: &str, sql_type: &SqlType) -> String {
        match sql_type.kind {
            // The empty collation compares code points.
            Kind::Text => format!("COLLATE({value}, '')"),
            _ => value.to_owned(),
        }
    }

    fn sort_terms(&self, value: &str, sql_type: &SqlType) -> Vec<String> {
        match sql_type.kind {
            Kind::TimeTz => vec![format!("TRY_CAST('2000-01-01T' || {value} AS TIMESTAMP_TZ)")],
            _ => vec![self.identity(value, sql_type)],
        }
    }

    fn extract(&self, json: &str, path: &[String], sql_type: &SqlType) -> String {
        let value = format!("{json}{}", join(path, "", |key| format!("[{}]", self.literal(key))));
        match sql_type.kind {
            Kind::Text | Kind::TimeTz => format!("{value}::VARCHAR"),
            kind if kind.is_json() => format!("STRIP_NULL_VALUE({value})::{}", sql_type.name),
            _ => format!("{value}::VARCHAR::{}", sql_type.name),
        }
    }

    fn rows_as_json(&self, table: &TableName, columns: &[Column], filter: &str) -> String {
        let members =
            join(columns, ", ", |column| format!("{}, {}", self.literal(&column.name), self.quote(&column.name)));
        format!("SELECT TO_JSON(OBJECT_CONSTRUCT_KEEP_NULL({members})) FROM {} WHERE {filter}", self.table(table))
    }

    fn merge(&self, merge: &Merge) -> Vec<String> {
        vec![merge::statement(merge)]
    }
}

#[cfg(test)]
mod tests {
    use super::super::encoder::{self, SnowflakeEncoder};
    use super::*;
    use crate::destination::session::Retype;
    use crate::destination::snapshot::Sample;

    fn dialect() -> SnowflakeDialect {
        SnowflakeDialect {
            database: "DB".to_owned(),
            default_schema: "shop".to_owned(),
            internal_schema: "airbyte_internal".to_owned(),
            retention_days: Some(1),
            exact_numbers: false,
        }
    }

    #[test]
    fn statements() {
        let dialect = dialect();
        let sample = Sample::new("snowflake", &dialect);
        sample.assert_dialect();
        let bound = String::from_utf8(encoder::bound(sample.rows(&SnowflakeEncoder).rows()).concat()).unwrap();
        sample.assert("insert", [dialect.insert(&sample.table, &sample.columns), bound]);
        let changes: Vec<_> =
            sample.retypes().map(|change| Retype { to: dialect.widened_type(change.to.kind), ..change }).collect();
        let first = [retype::swap(&dialect, &changes[0], "a comment"), retype::fill(&dialect, &changes[0])].concat();
        let others = changes[1..].iter().map(|change| retype::fill(&dialect, change)[0].clone());
        sample.assert("retype", first.into_iter().chain(others));
    }

    #[test]
    fn names_are_upper_cased_and_otherwise_kept() {
        let names = ["first name", "é\"", "a$b", "${a}", "_airbyte_widening_a"]
            .map(|name| dialect().spell(name, Style::Airbyte));
        assert_eq!(names, ["FIRST NAME", "É\"", "A$B", "__A_", "__AIRBYTE_WIDENING_A"]);
        assert_eq!(dialect().spell(&"é".repeat(255), Style::Source), "é".repeat(255));
    }
}
