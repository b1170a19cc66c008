use std::sync::LazyLock;

use regex::Regex;

use super::merge;
use crate::destination::Dialect;
use crate::destination::column::{Capacity, Column, SqlType, TableName};
use crate::destination::dialect::{Limits, join};
use crate::destination::merge::Merge;
use crate::schema::kind::Kind;
use crate::schema::names::{self, Style};
use crate::value::json::{self, JsonLimits, Repertoire};
use crate::value::json_number::JsonNumbers;

pub const FRACTION_DIGITS: u8 = 6;
const MAX_TABLE_NAME_BYTES: usize = 64;
const MAX_COLUMN_NAME_BYTES: usize = 255;
/// STRING cannot be a key. Our keys are raw ids and table names.
const KEY_TYPE: &str = "varchar(255)";
const RAW_ID: &str = "_airbyte_raw_id";
/// Doris keeps these for its hidden columns and those of materialized views.
const RESERVED_PREFIXES: [&str; 3] = ["__doris_", "mv_", "mva_"];

static NOT_IN_TABLE_NAMES: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[^\p{L}0-9_-]").unwrap());
static NOT_IN_COLUMN_NAMES: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"[^\p{L}0-9_.+/?@#$%^*" ,:&-]|^[^\p{L}0-9_]| $"#).unwrap());

pub struct DorisDialect {
    database: String,
    replicas: Option<u16>,
    limits: Limits,
}

impl DorisDialect {
    pub fn new(database: String, replicas: Option<u16>, string_bytes: usize) -> Self {
        let limits = Limits {
            writers: usize::MAX,
            transactional_ddl: false,
            // A label settles a load, and a statement may be repeated.
            keeps_ledger: false,
            has_indexes: false,
            merge_rows: u64::MAX,
            has_schemas: true,
            case_sensitive_names: false,
            reserved_columns: &[merge::PLACE],
            connector_types: &[],
            // Doris sets no limit, but the memory that a load takes on a backend grows with the columns.
            columns: 2000,
            parameters: usize::MAX,
            statement_bytes: usize::MAX,
            // The default of streaming_load_json_max_mb, which bounds one JSON document.
            row_bytes: (100 << 20).max(2 * string_bytes),
            inline_row_bytes: usize::MAX,
            text_bytes: string_bytes,
            json_bytes: string_bytes,
            // A number that is no integer is stored as a 64-bit float.
            json: JsonLimits {
                integer_digits: 38,
                name_bytes: 255,
                numbers: JsonNumbers::Integers,
                ..JsonLimits::new(100, Some((308, 1000)))
            },
            // 0001-01-01 to 9999-12-31. Doris has a year 0 too, but without the leap day.
            dates: -719_162..=2_932_896,
            timestamps: -719_162..=2_932_896,
            infinite_dates: false,
            keeps_time_offsets: true,
            sorts_text_as_time: false,
        };
        Self { database, replicas, limits }
    }
}

impl Dialect for DorisDialect {
    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn has_transactions(&self) -> bool {
        false
    }

    fn rename_waits_for_inserts(&self) -> bool {
        false
    }

    fn has_savepoints(&self) -> bool {
        false
    }

    fn use_each_right(&self, table: &TableName, column: &Column) -> Vec<String> {
        vec![self.add_column(table, &Column::nullable("added", column.sql_type.clone()))]
    }

    fn default_namespace(&self) -> &str {
        &self.database
    }

    fn spell(&self, name: &str, style: Style) -> String {
        let name = match style {
            Style::Source => NOT_IN_COLUMN_NAMES.replace_all(&names::verbatim(name), "_").into_owned(),
            _ => names::identifier(name),
        };
        let is_reserved = RESERVED_PREFIXES.iter().any(|prefix| name.to_ascii_lowercase().starts_with(prefix));
        names::shorten(if is_reserved { format!("_{name}") } else { name }, MAX_COLUMN_NAME_BYTES)
    }

    /// A table's name must start with a letter, so our own tables go without their underscore.
    fn spell_table(&self, name: &str, style: Style) -> String {
        let name = match style {
            Style::Source => NOT_IN_TABLE_NAMES.replace_all(name, "_").into_owned(),
            _ => names::identifier(name),
        };
        let name = match name.strip_prefix("_airbyte_") {
            Some(rest) => format!("airbyte_{rest}"),
            None if name.starts_with(char::is_alphabetic) => name,
            None => format!("t_{}", name.strip_prefix('_').unwrap_or(&name)),
        };
        names::shorten(name, MAX_TABLE_NAME_BYTES)
    }

    /// The configured database is one that the user has named, perhaps with a hyphen.
    fn spell_schema(&self, name: &str, style: Style) -> String {
        self.spell_table(name, if name == self.database { Style::Source } else { style })
    }

    fn row_limit_name(&self) -> &str {
        "a line of a Stream Load"
    }

    fn sql_type(&self, kind: Kind) -> SqlType {
        let (name, capacity) = match kind {
            Kind::Boolean => ("boolean", Capacity::Unbounded),
            Kind::Integer => ("bigint", Capacity::SignedBits(64)),
            Kind::Number => ("decimal(38,9)", Capacity::Digits { whole: 29, scale: 9 }),
            Kind::Text | Kind::Other => ("string", Capacity::Unbounded),
            Kind::Date => ("date", Capacity::Unbounded),
            Kind::Timestamp | Kind::TimestampTz => ("datetime(6)", Capacity::Fraction(FRACTION_DIGITS)),
            // Doris cannot store its TIME type.
            Kind::Time | Kind::TimeTz => ("string", Capacity::Fraction(FRACTION_DIGITS)),
            Kind::Object | Kind::Array | Kind::Json => ("json", Capacity::Unbounded),
        };
        SqlType { name: name.into(), kind, capacity, repertoire: Repertoire::UNICODE, spells: None }
    }

    fn literal(&self, text: &str) -> String {
        format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'").replace('\0', r"\0"))
    }

    fn quote(&self, name: &str) -> String {
        format!("`{}`", name.replace('`', "``"))
    }

    fn create_schema(&self, schema: &str) -> String {
        format!("CREATE DATABASE IF NOT EXISTS {}", self.quote(schema))
    }

    /// The key must be the first column, and in each of our tables it is. Only quarantined rows can share theirs.
    fn create_table(&self, table: &TableName, columns: &[Column], primary_key: Option<&str>) -> String {
        let (model, property) = match primary_key.is_some() || columns[0].name == RAW_ID {
            true => ("UNIQUE", "'enable_unique_key_merge_on_write' = 'true', "),
            false => ("DUPLICATE", ""),
        };
        let mut columns = columns.to_vec();
        columns[0].sql_type.name = KEY_TYPE.into();
        let key = self.quote(&columns[0].name);
        let replicas = self.replicas.map(|count| format!(", 'replication_num' = '{count}'")).unwrap_or_default();
        format!(
            "CREATE TABLE IF NOT EXISTS {} ({}) {model} KEY ({key}) DISTRIBUTED BY HASH ({key}) BUCKETS AUTO \
             PROPERTIES ({property}'light_schema_change' = 'true'{replicas})",
            self.table(table),
            join(&columns, ", ", |column| self.column_definition(column)),
        )
    }

    fn rename_table(&self, from: &TableName, to: &TableName) -> String {
        format!("ALTER TABLE {} RENAME {}", self.table(from), self.quote(&to.name))
    }

    /// Without FORCE, each staging table would lie in the recycle bin for a day.
    fn drop_table(&self, table: &TableName) -> String {
        format!("DROP TABLE IF EXISTS {} FORCE", self.table(table))
    }

    fn key_index_terms(&self, key: &[Column]) -> String {
        self.column_list(key)
    }

    /// Text always compares by its bytes. JSON cannot be compared at all, and some versions cast it without quotes.
    fn identity(&self, value: &str, sql_type: &SqlType) -> String {
        match sql_type.kind.is_json() {
            true => format!("concat(json_type({value}, '$'), CAST({value} AS string))"),
            false => value.to_owned(),
        }
    }

    fn sort_terms(&self, value: &str, sql_type: &SqlType) -> Vec<String> {
        let part = |start: u8| format!("CAST(substr({value}, {start}, 2) AS int)");
        match sql_type.kind {
            // The text is HH:MM:SS.ffffff+HH:MM.
            Kind::TimeTz => {
                let east = format!("if(substr({value}, 16, 1) = '-', -1, 1) * ({} * 60 + {})", part(17), part(20));
                vec![format!("({} * 60 + {} - {east})", part(1), part(4)), format!("substr({value}, 7, 9)")]
            }
            kind if kind.is_json() => vec![
                format!(
                    "if(json_type({value}, '$') IN ('int', 'bigint', 'largeint', 'double'), CAST({value} AS double), NULL)"
                ),
                format!("json_extract_string({value}, '$')"),
            ],
            _ => vec![value.to_owned()],
        }
    }

    fn extract(&self, json: &str, path: &[String], sql_type: &SqlType) -> String {
        let path = self.literal(&format!("$.{}", join(path, ".", |key| json::quote(key))));
        let text = format!("json_extract_string({json}, {path})");
        let value = match sql_type.kind {
            kind if kind.is_json() => format!("json_extract({json}, {path})"),
            // By way of a decimal, which reads `1.0` too.
            Kind::Integer => format!("CAST(CAST({text} AS decimal(38,9)) AS {})", sql_type.name),
            _ => format!("CAST({text} AS {})", sql_type.name),
        };
        format!("if(json_type({json}, {path}) <> 'null', {value}, NULL)")
    }

    fn rows_as_json(&self, table: &TableName, columns: &[Column], filter: &str) -> String {
        let members =
            join(columns, ", ", |column| format!("{}, {}", self.literal(&column.name), self.quote(&column.name)));
        format!("SELECT json_object({members}) FROM {} WHERE {filter}", self.table(table))
    }

    fn merge(&self, merge: &Merge) -> Vec<String> {
        merge.rewrite.iter().map(|rewrite| merge::statement(merge, rewrite)).collect()
    }
}
