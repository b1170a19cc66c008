//! SQLite cannot alter a column's type. Rebuilding the table would disturb its views, triggers and indexes,
//! so the declared type is edited in the schema table, as SQLite's ALTER TABLE page describes, and the values follow.

use regex::Regex;
use rusqlite::Connection;
use rusqlite::functions::FunctionFlags;
use rusqlite::types::ValueRef;

use super::dialect::SqliteDialect;
use crate::model::change::Retype;
use crate::model::kind::Kind;
use crate::store::error::{Class, DbError, DbResult};
use crate::store::sql::Dialect;

const THIS_TABLE: &str = "type = 'table' AND name = ?1 COLLATE NOCASE";

/// Runs inside the caller's transaction.
pub fn retype(connection: &Connection, change: &Retype) -> DbResult<()> {
    let (table, column) = (SqliteDialect.table(&change.table), SqliteDialect.quote(&change.column));
    if change.from.name != change.to.name {
        redeclare(connection, change)?;
    }
    if let Some(converted) = conversion(&column, change.from.kind, change.to.kind) {
        connection.create_scalar_function("shortest_text", 1, FunctionFlags::SQLITE_DETERMINISTIC, |call| {
            Ok(match call.get_raw(0) {
                ValueRef::Real(number) => serde_json::Value::from(number).to_string(),
                ValueRef::Integer(number) => number.to_string(),
                other => other.as_str()?.to_owned(),
            })
        })?;
        connection.execute_batch(&format!("UPDATE {table} SET {column} = {converted} WHERE {column} IS NOT NULL"))?;
    }
    Ok(())
}

pub fn plan(connection: &Connection, change: &Retype) -> DbResult<Vec<String>> {
    let (table, column) = (SqliteDialect.table(&change.table), SqliteDialect.quote(&change.column));
    let mut statements = Vec::new();
    if change.from.name != change.to.name {
        let edited = SqliteDialect.literal(&edited_definition(connection, change)?);
        let name = SqliteDialect.literal(&change.table.name);
        statements.push(format!("UPDATE sqlite_schema SET sql = {edited} WHERE {}", THIS_TABLE.replace("?1", &name)));
    }
    let converted = conversion(&column, change.from.kind, change.to.kind);
    statements
        .extend(converted.map(|value| format!("UPDATE {table} SET {column} = {value} WHERE {column} IS NOT NULL")));
    Ok(statements)
}

fn conversion(column: &str, from: Kind, to: Kind) -> Option<String> {
    Some(match (from, to) {
        (Kind::Boolean, _) => format!("CASE WHEN {column} THEN 'true' ELSE 'false' END"),
        (Kind::Integer | Kind::Number, Kind::Text | Kind::Json) => format!("shortest_text({column})"),
        (_, Kind::Json) if !from.is_json() => format!("json_quote({column})"),
        (Kind::Date, Kind::Timestamp) => format!("{column} || 'T00:00:00.000000'"),
        (Kind::Date, Kind::TimestampTz) => format!("{column} || 'T00:00:00.000000Z'"),
        (Kind::Timestamp, Kind::TimestampTz) => format!("{column} || 'Z'"),
        (Kind::Time, Kind::TimeTz) => format!("{column} || '+00:00'"),
        _ => return None,
    })
}

fn declared_type(connection: &Connection, Retype { table, column, .. }: &Retype) -> DbResult<String> {
    let sql = "SELECT type FROM pragma_table_info(?1) WHERE name = ?2";
    Ok(connection.query_row(sql, [&table.name, column], |row| row.get(0))?)
}

fn by_hand() -> DbError {
    DbError::new(Class::Config, "its definition is not in a form that can be edited; change its type by hand")
}

fn edited_definition(connection: &Connection, change: &Retype) -> DbResult<String> {
    let Retype { table, column, to, .. } = change;
    let create: String =
        connection
            .query_row(&format!("SELECT sql FROM sqlite_schema WHERE {THIS_TABLE}"), [&table.name], |row| row.get(0))?;

    let spellings = [SqliteDialect.quote(column), format!("`{column}`"), format!("[{column}]"), column.clone()]
        .map(|name| regex::escape(&name));
    let pattern = format!(
        r"(?i)[(,]\s*(?:{})\s+({})[\s,)]",
        spellings.join("|"),
        regex::escape(&declared_type(connection, change)?)
    );
    let found: Vec<_> =
        Regex::new(&pattern).map_err(|_| by_hand())?.captures_iter(&create).filter_map(|found| found.get(1)).collect();
    let [old_type] = found[..] else { return Err(by_hand()) };
    Ok(format!("{}{}{}", &create[..old_type.start()], to.name, &create[old_type.end()..]))
}

fn redeclare(connection: &Connection, change: &Retype) -> DbResult<()> {
    let (Retype { table, to, .. }, edited) = (change, edited_definition(connection, change)?);
    let version: i64 = connection.pragma_query_value(None, "schema_version", |row| row.get(0))?;
    connection.execute_batch("PRAGMA writable_schema = ON")?;
    connection.execute(&format!("UPDATE sqlite_schema SET sql = ?2 WHERE {THIS_TABLE}"), [&table.name, &edited])?;
    connection.execute_batch(&format!("PRAGMA schema_version = {}; PRAGMA writable_schema = RESET", version + 1))?;
    if declared_type(connection, change)? == to.name { Ok(()) } else { Err(by_hand()) }
}
