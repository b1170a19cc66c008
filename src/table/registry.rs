//! `_airbyte_streams`: which stream owns each table of a schema, and which field each column.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use crate::destination::column::{Column, TableName};
use crate::destination::dialect::join;
use crate::destination::error::{Class, DbError, DbResult};
use crate::destination::link::Site;
use crate::destination::rows::RowBuffer;
use crate::destination::session::{TextRows, fields};
use crate::destination::{Dialect, Session};
use crate::error::config_error;
use crate::schema::kind::Kind;
use crate::schema::names::{self, Style};
use crate::schema::stream::{Replaces, StreamSpec};
use crate::value::Cell;

pub const TABLE: &str = "_airbyte_streams";
const FORMAT_VERSION: i64 = 1;
/// A definition too long for one row is cut into parts, each after its number.
const PART_DIGITS: usize = 4;

/// Tells one stream from the others whose tables share a schema.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Owner {
    pub stream: String,
    pub namespace: Option<String>,
    /// For a raw table, the stream's namespace or else the config's: all raw tables share one schema.
    pub raw_namespace: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    #[serde(flatten)]
    pub owner: Owner,
    pub columns: Vec<Mapping>,
    /// As of the last run that deduplicated, for rows that it left staged.
    pub dedup: Option<Recipe>,
    /// Key and cursor columns that were widened to text or JSON over rows that have not been replaced since.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub awaiting_refresh: Vec<String>,
    /// How the table's rows were last written. It tells the platform's clear from an overwrite whose source died.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_mode: Option<Mode>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<JobRows>,
}

impl Definition {
    /// Says no more than whose table it is.
    pub fn of(owner: Owner) -> Self {
        Self { owner, columns: Vec::new(), dedup: None, awaiting_refresh: Vec::new(), last_mode: None, job: None }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Append,
    Dedup,
    Replace,
}

impl Mode {
    pub fn of(spec: &StreamSpec) -> Self {
        match (spec.replaces, &spec.dedup) {
            (Replaces::Nothing, None) => Self::Append,
            (Replaces::Nothing, Some(_)) => Self::Dedup,
            _ => Self::Replace,
        }
    }
}

/// The rows that the platform's last job appended as a full refresh.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct JobRows {
    pub id: i64,
    /// No raw id of the job sorts before this. An earlier installation's job of the same id has older ones.
    pub raw_ids_from: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Mapping {
    pub path: Vec<String>,
    pub column: String,
    /// Some databases have one type for several kinds.
    pub kind: Kind,
}

/// The columns that a merge goes by.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub key: Vec<String>,
    pub cursor: Option<String>,
}

impl Recipe {
    pub fn uses(&self, column: &str) -> bool {
        self.key.iter().chain(&self.cursor).any(|used| used == column)
    }
}

pub fn table(dialect: &dyn Dialect, schema: &str) -> TableName {
    TableName::new(schema, dialect.spell_table(TABLE, Style::Airbyte))
}

fn columns(dialect: &dyn Dialect) -> [Column; 3] {
    [
        ("table_name", dialect.short_text(128)),
        ("format_version", dialect.sql_type(Kind::Integer)),
        ("definition", dialect.sql_type(Kind::Text)),
    ]
    .map(|(name, sql_type)| Column { name: dialect.spell(name, Style::Airbyte), sql_type, required: true })
}

pub fn create(dialect: &dyn Dialect, schema: &str) -> String {
    let columns = columns(dialect);
    dialect.create_table(&table(dialect, schema), &columns, Some(&columns[0].name))
}

/// A copy is good enough to find that nothing needs to change, and never the ground for a change.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Table,
    CopyIfAny,
}

/// Each owner's table and definition.
pub fn read(
    session: &mut dyn Session,
    dialect: &dyn Dialect,
    schema: &str,
    source: Source,
) -> anyhow::Result<HashMap<Owner, (String, Definition)>> {
    let registry = table(dialect, schema);
    let rows = match session.copy_of(&registry).filter(|_| source == Source::CopyIfAny) {
        Some(rows) => rows,
        None => {
            let mut rows = session.query(&select(dialect, &registry))?;
            rows.sort();
            session.keep_copy(&registry, Some(&rows))?;
            rows
        }
    };
    parse(&registry, rows)
}

/// What is stored about one table.
pub fn read_one(
    session: &mut dyn Session,
    dialect: &dyn Dialect,
    of: &TableName,
) -> anyhow::Result<Option<Definition>> {
    let (registry, key) = (table(dialect, &of.schema), dialect.quote(&columns(dialect)[0].name));
    let rows = session.query(&format!("{} WHERE {key} = {}", select(dialect, &registry), dialect.literal(&of.name)))?;
    Ok(parse(&registry, rows)?.into_values().find(|(name, _)| *name == of.name).map(|(_, definition)| definition))
}

fn select(dialect: &dyn Dialect, registry: &TableName) -> String {
    format!("SELECT {} FROM {}", dialect.column_list(&columns(dialect)), dialect.table(registry))
}

fn parse(registry: &TableName, rows: TextRows) -> anyhow::Result<HashMap<Owner, (String, Definition)>> {
    let mut tables: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for [table, version, part] in rows.into_iter().map(fields) {
        tables.entry((table, version)).or_default().push(part);
    }
    let entry = |((table, version), mut parts): ((String, String), Vec<String>)| {
        if version != FORMAT_VERSION.to_string() {
            return Err(config_error(format!(
                "{registry} has format version {version}, which needs a newer destination-sql"
            )));
        }
        parts.sort();
        let skipped = if parts.len() > 1 { PART_DIGITS } else { 0 };
        let definition: String = parts.iter().filter_map(|part| part.get(skipped..)).collect();
        let mut definition: Definition = serde_json::from_str(&definition).map_err(|error| {
            config_error(format!("The row for {table:?} in {registry} cannot be read ({error}); restore it, or delete it to match columns by name"))
        })?;
        definition.columns.shrink_to_fit();
        definition.columns.iter_mut().for_each(|mapping| mapping.path.shrink_to_fit());
        Ok((definition.owner.clone(), (table, definition)))
    };
    tables.into_iter().map(entry).collect()
}

pub fn save(session: &mut dyn Session, site: &Site, schema: &str, entries: &[(&str, &Definition)]) -> DbResult<()> {
    if entries.is_empty() {
        return Ok(());
    }
    let dialect = site.dialect();
    let (registry, columns) = (table(dialect, schema), columns(dialect));
    let mut rows = RowBuffer::default();
    for (table, definition) in entries {
        let definition = columns[2].sql_type.repertoire.escape(&serde_json::json!(definition).to_string());
        let parts = names::parts(&definition, dialect.limits().text_bytes - PART_DIGITS);
        if parts.len() > 1 && !dialect.has_transactions() {
            let cause = "its fields' names are together longer than a text can be; select fewer fields";
            return Err(DbError::new(Class::Config, format!("{table:?} cannot be recorded in {registry}: {cause}")));
        }
        for (index, part) in parts.iter().enumerate() {
            let part = if parts.len() > 1 { format!("{index:0PART_DIGITS$}{part}") } else { part.to_string() };
            let cells = [Cell::Text(table), Cell::Integer(FORMAT_VERSION), Cell::Text(&part)];
            rows.push(site.destination.encoder(), &columns, &cells);
        }
    }
    session.keep_copy(&registry, None)?;
    let tables = join(entries, ", ", |(table, _)| dialect.literal(table));
    // Without transactions the new row replaces the old, and a crash must not come between the two.
    if dialect.has_transactions() {
        session.execute(&format!(
            "DELETE FROM {} WHERE {} IN ({tables})",
            dialect.table(&registry),
            dialect.quote(&columns[0].name)
        ))?;
    }
    site.insert(session, &registry, &columns, rows.rows())
}
