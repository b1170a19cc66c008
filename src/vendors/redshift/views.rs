//! Finds the views that block a change of type.

use crate::model::change::Retype;
use crate::store::error::{Class, DbError, DbResult};
use crate::store::sql::dialect::join;
use crate::store::sql::session::fields;
use crate::store::sql::{Dialect, Session};

/// The views that use the column, each as the word that DROP takes and its quoted name. Unless they may be dropped,
/// any such view is an error.
pub fn views_to_drop(
    session: &mut dyn Session,
    dialect: &dyn Dialect,
    Retype { table, column, .. }: &Retype,
    drop_views: bool,
) -> DbResult<Vec<[String; 2]>> {
    let rows = session.query(&format!(
        "SELECT DISTINCT CASE v.relkind WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'VIEW' END, quote_ident(n.nspname) || '.' || quote_ident(v.relname) \
         FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid JOIN pg_namespace s ON s.oid = c.relnamespace \
         JOIN pg_depend d ON d.refobjid = a.attrelid AND d.refobjsubid = a.attnum \
         JOIN pg_class k ON k.oid = d.classid AND k.relname = 'pg_rewrite' \
         JOIN pg_rewrite r ON r.oid = d.objid JOIN pg_class v ON v.oid = r.ev_class AND v.relkind IN ('v', 'm') \
         JOIN pg_namespace n ON n.oid = v.relnamespace \
         WHERE s.nspname = {} AND c.relname = {} AND a.attname = {} ORDER BY 2",
        dialect.literal(&table.schema),
        dialect.literal(&table.name),
        dialect.literal(column)
    ))?;
    let views: Vec<[String; 2]> = rows.into_iter().map(fields).collect();
    if views.is_empty() || drop_views {
        return Ok(views);
    }
    let views = join(&views, ", ", |[_, name]| name.clone());
    Err(DbError::new(Class::Config, format!("the view {views} depends on it. Drop the view, or turn on drop_cascade")))
}
