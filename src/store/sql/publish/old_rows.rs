//! Deletes the rows that a replacement removes.

use super::condition;
use crate::model::column::{Reference, TableName};
use crate::model::stream::Replaces;
use crate::store::error::{Class, DbError, DbResult};
use crate::store::sql::{Dialect, Session};
use crate::store::{Obstacle, Publish, RowFilter};

/// A condition on the table's unqualified columns.
pub fn filter(dialect: &dyn Dialect, publish: &Publish) -> String {
    let old_rows = condition(dialect, RowFilter::replaced(publish.replaces, Some(&publish.target.generation)));
    // Such rows may have come since the run began.
    match publish.keeps_foreign_rows {
        true => format!("{old_rows} AND {} IS NOT NULL", dialect.quote(&publish.target.raw_id.name)),
        false => old_rows,
    }
}

/// The foreign keys to `table`.
pub fn referrers(session: &mut dyn Session, dialect: &dyn Dialect, table: &TableName) -> DbResult<Vec<Reference>> {
    let mut references = session.references(&table.schema, &[&table.name])?;
    references.retain(|reference| dialect.is_same_table(&reference.parent, table));
    Ok(references)
}

/// Deletes them all, before the new ones come.
pub fn delete_all(session: &mut dyn Session, dialect: &dyn Dialect, publish: &Publish) -> DbResult<()> {
    let (table, old_rows) = (&publish.target.table, filter(dialect, publish));
    // An overwrite removes its own referring rows anyway.
    let is_harmed = |Reference { child, cascades, .. }: &Reference| {
        *cascades && !(dialect.is_same_table(child, table) && publish.replaces == Replaces::Everything)
    };
    if let Some(Reference { child, .. }) = referrers(session, dialect, table)?.into_iter().find(is_harmed)
        && session.has_row(dialect, table, &old_rows)?
    {
        return Err(Obstacle::Cascade { child: &child }.error(table));
    }
    delete(session, dialect, table, &old_rows).map_err(|fault| fault.reclassified(Class::Rejected, Class::Config))
}

/// DELETE, unlike TRUNCATE or a swap, leaves readers their snapshot and the table its views and grants.
pub fn delete(session: &mut dyn Session, dialect: &dyn Dialect, table: &TableName, rows: &str) -> DbResult<()> {
    let cannot_delete = format!("cannot delete the old rows of {table}");
    // Counted first: rows that another process appends meanwhile are no sign of a skipped delete.
    let expected = if dialect.capabilities().can_skip_rows { session.count_rows(dialect, table, rows)? } else { 0 };
    let deleted = match session.execute(&format!("DELETE FROM {} WHERE {rows}", dialect.table(table))) {
        Err(fault) if fault.class == Class::Rejected => {
            let mend = "so it keeps them all. Remove the rows that refer to them, or sync their table too";
            return Err(fault.within(format_args!("{cannot_delete}, {mend}")));
        }
        deleted => deleted?,
    };
    if deleted < expected && session.has_row(dialect, table, rows)? {
        return Err(DbError::new(Class::Config, "a trigger, rule or policy keeps some").within(cannot_delete));
    }
    Ok(())
}
