//! What ties a table to other tables and to other sessions.

use super::encoder::literal;
use crate::model::column::{Reference, TableName};
use crate::store::error::{Class, DbResult};
use crate::store::sql::dialect::join;
use crate::store::sql::session::{fields, references_in};
use crate::wire::mysql::connection::Connection;

/// One second is the least that MySQL takes.
pub const LIMIT_LOCK_WAITS: &str = "SET @lock_wait_timeout = @@lock_wait_timeout, lock_wait_timeout = 1";
pub const RESTORE_LOCK_WAITS: &str = "SET lock_wait_timeout = @lock_wait_timeout";

/// The catalog shows only the children on which we have some right.
pub fn references(connection: &mut Connection, schema: &str, tables: &[&str]) -> DbResult<Vec<Reference>> {
    let (schema, tables) = (literal(schema), join(tables, ", ", |table| literal(table)));
    let constraints = connection.query(&format!(
        "SELECT constraint_schema, table_name, constraint_name, delete_rule IN ('CASCADE', 'SET NULL', 'SET DEFAULT') \
         FROM information_schema.referential_constraints \
         WHERE (unique_constraint_schema = {schema} AND referenced_table_name IN ({tables})) \
            OR (constraint_schema = {schema} AND table_name IN ({tables}))"
    ))?;
    // A join would have MariaDB open every table of the server for each row.
    let mut rows = Vec::new();
    for [schema, table, name, cascades] in constraints.into_iter().map(fields) {
        rows.extend(connection.query(&format!(
            "SELECT table_schema, table_name, constraint_name, referenced_table_schema, referenced_table_name, {}, \
               column_name, referenced_column_name FROM information_schema.key_column_usage \
             WHERE table_schema = {} AND table_name = {} AND constraint_name = {} AND referenced_table_name IS NOT NULL \
             ORDER BY ordinal_position",
            literal(&cascades),
            literal(&schema),
            literal(&table),
            literal(&name)
        ))?);
    }
    Ok(references_in(rows))
}

/// The performance schema knows who holds the lock. Where it is off or closed to us, the oldest transactions are a guess.
pub fn lock_holders(connection: &mut Connection, table: &TableName) -> DbResult<Vec<String>> {
    let holders = format!(
        "SELECT DISTINCT concat('connection ', t.processlist_id, ' of the user ', t.processlist_user) \
         FROM performance_schema.metadata_locks l JOIN performance_schema.threads t ON t.thread_id = l.owner_thread_id \
         WHERE l.object_schema = {} AND l.object_name = {} AND l.lock_status = 'GRANTED' LIMIT 3",
        literal(&table.schema),
        literal(&table.name)
    );
    let oldest = "SELECT concat('perhaps connection ', trx_mysql_thread_id, ', in a transaction since ', trx_started) \
         FROM information_schema.innodb_trx ORDER BY trx_started LIMIT 3";
    let rows = match connection.query(&holders) {
        Ok(rows) if !rows.is_empty() => rows,
        Err(fault) if fault.class == Class::Transient => return Err(fault),
        _ => connection.query(oldest)?,
    };
    Ok(rows.into_iter().flatten().flatten().collect())
}
