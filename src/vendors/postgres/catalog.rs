//! Reads Postgres's own catalog, which shows every table whatever our rights on it.

use std::collections::HashMap;

use super::column_type;
use super::dialect::PostgresDialect;
use crate::model::column::{Column, Description, Index};
use crate::store::error::DbResult;
use crate::store::sql::dialect::join;
use crate::store::sql::session::{TextRows, fields};
use crate::store::sql::{Dialect, Session};
use crate::wire::pg::catalog::IS_TABLE;

pub fn describe(
    session: &mut dyn Session,
    dialect: &PostgresDialect,
    schema: &str,
    tables: &[&str],
) -> DbResult<HashMap<String, Description>> {
    let wanted = format!(
        "c.relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = {}) AND {IS_TABLE} AND c.relname = ANY (ARRAY[{}]::name[])",
        dialect.literal(schema),
        join(tables, ", ", |table| dialect.literal(table))
    );
    // A domain is described as its base type, through any domains in between.
    let columns = session.query(&format!(
        "WITH RECURSIVE domains AS (\
           SELECT d.oid, d.typbasetype, d.typtypmod FROM pg_type d JOIN pg_type b ON b.oid = d.typbasetype AND b.typtype <> 'd' \
           UNION ALL SELECT d.oid, b.typbasetype, b.typtypmod FROM pg_type d JOIN domains b ON b.oid = d.typbasetype) \
         SELECT c.relname::text, a.attname::text, a.attisdropped, format_type(b.id, -1), format_type(b.id, b.modifier), b.modifier \
         FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 \
         LEFT JOIN domains d ON d.oid = a.atttypid \
         CROSS JOIN LATERAL (SELECT coalesce(d.typbasetype, a.atttypid) AS id, coalesce(d.typtypmod, a.atttypmod) AS modifier) b \
         WHERE {wanted} ORDER BY a.attnum"
    ))?;
    let indexes: TextRows = session.query(&format!(
        "SELECT c.relname::text, x.relname::text, i.indisunique OR i.indisexclusion, a.attname::text \
         FROM pg_class c JOIN pg_index i ON i.indrelid = c.oid AND i.indisvalid JOIN pg_class x ON x.oid = i.indexrelid \
         LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = i.indkey[0] AND i.indpred IS NULL \
           AND x.relam = (SELECT oid FROM pg_am WHERE amname = 'btree') \
         WHERE {wanted}"
    ))?;

    let mut described: HashMap<String, Description> = HashMap::new();
    for [table, column, dropped, base, name, modifier] in columns.into_iter().map(fields) {
        let table = described.entry(table).or_default();
        match dropped.as_str() {
            "t" => table.dropped_columns += 1,
            _ => {
                let sql_type = column_type::read(session, dialect, [base, name, modifier])?;
                table.columns.push(Column::nullable(column, sql_type));
            }
        }
    }
    for [table, name, unique, first] in indexes.into_iter().map(fields) {
        let index = Index { name, unique: unique == "t", leads_with: Some(first).filter(|first| !first.is_empty()) };
        described.entry(table).or_default().indexes.push(index);
    }
    Ok(described)
}
