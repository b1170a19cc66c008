//! Foreign keys. Their definitions may spell names in any case, and leave out a parent's primary key.

use crate::model::column::{Reference, TableName};
use crate::store::error::DbResult;
use crate::store::sql::Session;
use crate::store::sql::session::references_in;

pub fn references(session: &mut dyn Session, tables: &[&str]) -> DbResult<Vec<Reference>> {
    let mut references = references_in(session.query(
        "SELECT '', t.name, k.id, '', k.\"table\", k.on_delete IN ('CASCADE', 'SET NULL', 'SET DEFAULT'), k.\"from\", c.name \
         FROM sqlite_schema t, pragma_foreign_key_list(t.name) k, pragma_table_xinfo(k.\"table\") c \
         WHERE t.type = 'table' AND t.sql LIKE '%REFERENCES%' AND coalesce(c.name = k.\"to\" COLLATE NOCASE, c.pk = k.seq + 1) \
         ORDER BY t.name, k.id, k.seq",
    )?);
    let is_wanted = |table: &TableName| tables.iter().any(|name| name.eq_ignore_ascii_case(&table.name));
    references.retain(|reference| is_wanted(&reference.child) || is_wanted(&reference.parent));
    Ok(references)
}
