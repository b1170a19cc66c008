//! What ties a table to other tables, to replication and to other sessions.

use crate::model::column::{Reference, TableName};
use crate::store::error::DbResult;
use crate::store::sql::dialect::join;
use crate::store::sql::session::{fields, references_in};
use crate::store::sql::{Dialect, Session};

/// Defines `parts`: each of the tables under its own `name`, and so each partition or heir below it.
fn with_parts(dialect: &dyn Dialect, schema: &str, tables: &[&str]) -> String {
    format!(
        "SET LOCAL jit = off; WITH RECURSIVE parts AS (\
           SELECT c.relname::text AS name, c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace \
           WHERE n.nspname = {} AND c.relname = ANY (ARRAY[{}]::name[]) \
           UNION SELECT p.name, i.inhrelid FROM parts p JOIN pg_inherits i ON i.inhparent = p.oid)",
        dialect.literal(schema),
        join(tables, ", ", |table| dialect.literal(table))
    )
}

/// Each partition has copies of its table's foreign keys, which are left out.
pub fn references(
    session: &mut dyn Session,
    dialect: &dyn Dialect,
    schema: &str,
    tables: &[&str],
) -> DbResult<Vec<Reference>> {
    let rows = session.query(&format!(
        "{} SELECT cn.nspname::text, c.relname::text, k.oid, pn.nspname::text, coalesce(x.name, p.relname::text), \
           (k.confdeltype IN ('c', 'n', 'd'))::int, ca.attname::text, pa.attname::text \
         FROM pg_constraint k LEFT JOIN parts x ON x.oid = k.confrelid \
         JOIN pg_class c ON c.oid = k.conrelid JOIN pg_namespace cn ON cn.oid = c.relnamespace \
         JOIN pg_class p ON p.oid = k.confrelid JOIN pg_namespace pn ON pn.oid = p.relnamespace \
         CROSS JOIN LATERAL unnest(k.conkey, k.confkey) WITH ORDINALITY u (child, parent, place) \
         JOIN pg_attribute ca ON ca.attrelid = c.oid AND ca.attnum = u.child \
         JOIN pg_attribute pa ON pa.attrelid = p.oid AND pa.attnum = u.parent \
         WHERE k.contype = 'f' AND k.conparentid = 0 AND (x.oid IS NOT NULL OR k.conrelid IN (SELECT oid FROM parts)) \
         ORDER BY k.oid, u.place",
        with_parts(dialect, schema, tables)
    ))?;
    Ok(references_in(rows))
}

pub fn durability_fixes(
    session: &mut dyn Session,
    dialect: &dyn Dialect,
    schema: &str,
    tables: &[&str],
) -> DbResult<Vec<(String, String)>> {
    let rows = session.query(&format!(
        "{} SELECT p.name, n.nspname::text, c.relname::text FROM parts p \
         JOIN pg_class c ON c.oid = p.oid AND c.relpersistence = 'u' JOIN pg_namespace n ON n.oid = c.relnamespace ORDER BY 2, 3",
        with_parts(dialect, schema, tables)
    ))?;
    let fix = |[table, schema, name]: [String; 3]| {
        (table, format!("ALTER TABLE {} SET LOGGED", dialect.table(&TableName::new(&schema, name))))
    };
    Ok(rows.into_iter().map(fields).map(fix).collect())
}

/// A published table with no primary key refuses UPDATE and DELETE, even of no rows. An identity that the user chose stays.
pub fn replication_fixes(
    session: &mut dyn Session,
    dialect: &dyn Dialect,
    schema: &str,
    tables: &[&str],
) -> DbResult<Vec<(String, String)>> {
    if session.query("SELECT 1 FROM pg_publication WHERE pubupdate OR pubdelete LIMIT 1")?.is_empty() {
        return Ok(Vec::new());
    }
    let rows = session.query(&format!(
        "{}, published AS MATERIALIZED (\
           SELECT c.oid FROM pg_publication_tables t JOIN pg_publication b USING (pubname) \
           JOIN pg_namespace n ON n.nspname = t.schemaname JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = t.tablename \
           WHERE b.pubupdate OR b.pubdelete) \
         SELECT p.name, format('ALTER TABLE %I.%I REPLICA IDENTITY FULL', n.nspname, c.relname) \
         FROM parts p JOIN pg_class c ON c.oid = p.oid JOIN pg_namespace n ON n.oid = c.relnamespace \
         WHERE c.relkind = 'r' AND c.relreplident = 'd' \
           AND NOT EXISTS (SELECT 1 FROM pg_index i WHERE i.indrelid = c.oid AND i.indisprimary AND i.indimmediate) \
           AND (c.oid IN (SELECT oid FROM published) OR pg_partition_root(c.oid) IN (SELECT oid FROM published))",
        with_parts(dialect, schema, tables)
    ))?;
    Ok(rows.into_iter().map(fields).map(|[table, fix]| (table, fix)).collect())
}

/// The first lock stops no reader or writer, and may wait for long enough to make an autovacuum give way.
pub fn limit_lock_waits(dialect: &dyn Dialect, table: &TableName) -> String {
    format!("LOCK TABLE {} IN SHARE UPDATE EXCLUSIVE MODE; SET LOCAL lock_timeout = '1s'", dialect.table(table))
}

/// Their statements are left out, as those may hold values.
pub fn lock_holders(session: &mut dyn Session, dialect: &dyn Dialect, table: &TableName) -> DbResult<Vec<String>> {
    let rows = session.query(&format!(
        "SELECT concat('process ', a.pid, ' of the user ', a.usename, ' (' || nullif(a.application_name, '') || ')', \
           ', in a transaction for ' || date_trunc('second', clock_timestamp() - a.xact_start)) \
         FROM pg_stat_activity a WHERE a.pid <> pg_backend_pid() AND a.datname = current_database() \
           AND a.pid IN (SELECT pid FROM pg_locks WHERE granted AND relation = to_regclass({})) \
         ORDER BY a.xact_start LIMIT 3",
        dialect.literal(&dialect.table(table))
    ))?;
    Ok(rows.into_iter().flatten().flatten().collect())
}
