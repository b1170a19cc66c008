//! What ties a table to other tables.

use crate::model::column::TableName;
use crate::store::error::DbResult;
use crate::store::sql::Session;
use crate::store::sql::session::{Hazard, fields};

pub fn hazards(session: &mut dyn Session, tables: &[&str]) -> DbResult<Vec<(String, Hazard)>> {
    let rows = session.query(
        "SELECT k.\"table\", t.name FROM sqlite_schema t, pragma_foreign_key_list(t.name) k \
         WHERE t.type = 'table' AND t.sql LIKE '%REFERENCES%' AND k.on_delete IN ('CASCADE', 'SET NULL', 'SET DEFAULT')",
    )?;
    let cascade = |[parent, child]: [String; 2]| {
        let table = tables.iter().find(|table| table.eq_ignore_ascii_case(&parent))?;
        Some((table.to_string(), Hazard::Cascade { child: TableName::new("", child) }))
    };
    Ok(rows.into_iter().map(fields).filter_map(cascade).collect())
}
