//! Replaces the rows of a table that others refer to. A row whose key comes back is updated, so its children stay.

use crate::model::column::{Column, Description, Reference, TableName};
use crate::model::stream::Replaces;
use crate::store::error::DbResult;
use crate::store::sql::dialect::join;
use crate::store::sql::merge::ALL_ROWS;
use crate::store::sql::publish::{Transfer, old_rows};
use crate::store::sql::{Dialect, Session};
use crate::store::{Obstacle, Publish};

/// Its conditions are on the table's rows, without an alias.
pub struct InPlace {
    table: TableName,
    /// The old rows whose key does not come back.
    pub vanished: String,
    is_unreferenced: String,
    /// An assignment of null for each column by which its rows refer to others.
    detachments: Vec<String>,
    /// Each child that refers to other columns than the key, and the rows whose values there come back.
    other_keys: Vec<(TableName, String)>,
}

/// `None` unless the part has them all.
fn staged_columns(transfer: &Transfer, names: &[String]) -> Option<Vec<Column>> {
    let staged = |name: &String| transfer.part.columns.iter().find(|column| column.name == *name).cloned();
    names.iter().map(staged).collect::<Option<Vec<_>>>().filter(|columns| !columns.is_empty())
}

/// A condition that the stage has a row with the stored row's values in `columns`.
fn comes_back(dialect: &dyn Dialect, transfer: &Transfer, columns: &[Column]) -> String {
    let (merge, table) = (transfer.merge(ALL_ROWS), dialect.table(&transfer.target.table));
    let same = join(columns, " AND ", |column| {
        let [staged, stored] = ["s", &table].map(|alias| merge.of(alias, column));
        format!("{staged} = {stored} AND {} = {}", merge.identity("s", column), merge.identity(&table, column))
    });
    format!("EXISTS (SELECT 1 FROM {} s WHERE {same} AND {})", dialect.table(merge.staging), transfer.wanted)
}

impl InPlace {
    /// Tells each transfer what its rows replace. `None` if nothing refers to the table, or a part has no key to go by.
    pub fn plan(
        dialect: &dyn Dialect,
        publish: &Publish,
        description: &Description,
        transfers: &mut [Transfer],
    ) -> Option<Self> {
        let (target, table) = (publish.target, &publish.target.table);
        let referrers: Vec<_> =
            description.references.iter().filter(|reference| dialect.is_same_table(&reference.parent, table)).collect();
        if publish.replaces == Replaces::Nothing || referrers.is_empty() {
            return None;
        }
        let unique = description.indexes.iter().filter(|index| index.unique && index.leads_with.is_some());
        let candidates: Vec<_> =
            referrers.iter().map(|reference| &reference.key).chain(unique.map(|index| &index.columns)).collect();
        let identity = |transfer: &Transfer| match transfer.part.key {
            Some(_) => Some(None),
            None => candidates.iter().find_map(|names| staged_columns(transfer, names)).map(Some),
        };
        let identities: Vec<_> = transfers.iter().map(identity).collect::<Option<_>>()?;
        for (transfer, identity) in transfers.iter_mut().zip(identities) {
            transfer.superseded = Some(match (publish.replaces, &identity) {
                (Replaces::GenerationsBelow(minimum), None) => {
                    format!("coalesce(t.{}, 0) < {minimum}", dialect.quote(&target.generation.name))
                }
                _ => ALL_ROWS.to_owned(),
            });
            transfer.row_identity = identity;
            transfer.referred_to = referrers.iter().flat_map(|reference| reference.key.clone()).collect();
        }

        let (mut vanished, mut other_keys) = (old_rows::filter(dialect, publish), Vec::new());
        for transfer in &*transfers {
            // A new row whose key is null is known by its raw id.
            for columns in [transfer.identity(), std::slice::from_ref(&target.raw_id)] {
                vanished += &format!(" AND NOT {}", comes_back(dialect, transfer, columns));
            }
            let is_key = |names: &[String]| transfer.identity().iter().all(|column| names.contains(&column.name));
            for Reference { child, key, .. } in
                referrers.iter().filter(|reference| reference.cascades && !is_key(&reference.key))
            {
                let returning = staged_columns(transfer, key).map(|columns| comes_back(dialect, transfer, &columns));
                other_keys.extend(returning.map(|returning| (child.clone(), returning)));
            }
        }
        let is_unreferenced = join(referrers, " AND ", |Reference { child, columns, key, .. }| {
            let same = join(columns.iter().zip(key), " AND ", |(column, key)| {
                format!("c.{} = {}.{}", dialect.quote(column), dialect.table(table), dialect.quote(key))
            });
            // MySQL reads the table that it deletes from only through a copy.
            let values = join(columns, ", ", |column| dialect.quote(column));
            format!(
                "NOT EXISTS (SELECT 1 FROM (SELECT DISTINCT {values} FROM {}) c WHERE {same})",
                dialect.table(child)
            )
        });
        let is_identity = |name: &&String| transfers.iter().flat_map(Transfer::identity).any(|key| key.name == **name);
        let outgoing = description.references.iter().filter(|reference| dialect.is_same_table(&reference.child, table));
        let detachments = outgoing.flat_map(|reference| &reference.columns).filter(|name| !is_identity(name));
        let detachments = detachments.map(|name| format!("{} = NULL", dialect.quote(name))).collect();
        Some(Self { table: table.clone(), vanished, is_unreferenced, detachments, other_keys })
    }

    /// Fails if a value that children refer to comes back in another row.
    pub fn guard(&self, session: &mut dyn Session, dialect: &dyn Dialect) -> DbResult<()> {
        for (child, returning) in &self.other_keys {
            if session.has_row(dialect, &self.table, &format!("{} AND {returning}", self.vanished))? {
                return Err(Obstacle::Cascade { child }.error(&self.table));
            }
        }
        Ok(())
    }

    /// Call once the new rows of all tables are in.
    pub fn delete_vanished(&self, session: &mut dyn Session, dialect: &dyn Dialect) -> DbResult<()> {
        old_rows::delete(session, dialect, &self.table, &self.vanished)
    }

    /// Ends the cycles of references among vanished rows, as far as their columns take null.
    pub fn detach_vanished(&self, session: &mut dyn Session, dialect: &dyn Dialect) -> DbResult<()> {
        self.detachments.iter().try_for_each(|assignment| {
            let update = format!("UPDATE {} SET {assignment} WHERE {}", dialect.table(&self.table), self.vanished);
            session.unless_rejected("attempt", |session| session.execute(&update)).map(drop)
        })
    }

    /// Safe at any time. It frees unique values, and takes a tree apart from its leaves. Returns how many rows went.
    pub fn delete_unreferenced(&self, session: &mut dyn Session, dialect: &dyn Dialect) -> DbResult<u64> {
        let delete =
            format!("DELETE FROM {} WHERE {} AND {}", dialect.table(&self.table), self.vanished, self.is_unreferenced);
        Ok(session.unless_rejected("attempt", |session| session.execute(&delete))?.unwrap_or(0))
    }
}
