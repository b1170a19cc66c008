//! A publish as one transaction.

use super::chunks::{self, split};
use super::transfer::{self, Piece, Transfer};
use super::{Publisher, begin_replacement, condition, count_checked};
use crate::model::stage::Stage;
use crate::model::stream::Replaces;
use crate::store::error::{Class, DbError, DbResult};
use crate::store::sql::merge::Merge;
use crate::store::sql::session::Hazard;
use crate::store::sql::{Dialect, RetryingSession, Session, stages};
use crate::store::{Obstacle, Publish, RowFilter, harmed_child};

pub struct MergeStatements {
    /// They apply the staged winner of each key.
    pub changes: Vec<String>,
    /// Runs last, and gives the number of changes that the database skipped without an error. It may make changes too.
    /// Only where the database `can_skip_rows`.
    pub skipped: Option<String>,
}

/// The dialect of a database with transactions.
pub trait MergeDialect: Dialect {
    fn merge(&self, merge: &Merge) -> MergeStatements;
}

impl<D: MergeDialect> Publisher for D {
    fn publish(&self, db: &mut RetryingSession, publish: &Publish) -> DbResult<u64> {
        let transfers: Vec<_> = publish.parts.iter().map(|part| Transfer::new(db.vendor, publish, part)).collect();
        match publish.replaces {
            Replaces::Nothing => transfers.iter().map(|transfer| add(db, self, publish, transfer)).sum(),
            _ => replace(db, self, publish, &transfers),
        }
    }

    fn retire(&self, session: &mut dyn Session, publish: &Publish, stage: &Stage) -> DbResult<()> {
        stages::retire(session, self, &publish.target.table, stage)
    }
}

/// Inserts or merges the staged rows that meet `filter`.
fn apply(session: &mut dyn Session, dialect: &dyn MergeDialect, transfer: &Transfer, filter: &str) -> DbResult<()> {
    let (table, part) = (&transfer.target.table, transfer.part);
    let is_complete = if part.key.is_none() {
        let (columns, staging) = (dialect.column_list(&part.columns), dialect.table(&part.stage.table));
        let select = format!("SELECT {columns} FROM {staging} WHERE {filter}");
        let inserted = session.execute(&dialect.insert_select(table, &part.columns, &select))?;
        !dialect.capabilities().can_skip_rows || inserted == session.count_rows(dialect, &part.stage.table, filter)?
    } else {
        let MergeStatements { changes, skipped } = dialect.merge(&transfer.merge(filter));
        let mut merge = || {
            changes.iter().try_for_each(|statement| session.execute(statement).map(drop))?;
            DbResult::Ok(skipped.as_ref().map_or(Ok(0), |skipped| session.count(skipped))? == 0)
        };
        // A row that someone else was changing is skipped too. It is locked by then, so a second pass gets it.
        merge()? || merge()?
    };
    if is_complete { Ok(()) } else { Err(DbError::rows_skipped()) }
}

/// Merging a row again changes nothing, so a merge may stop anywhere. An insert must empty its source as it commits.
fn add(db: &mut RetryingSession, dialect: &dyn MergeDialect, publish: &Publish, transfer: &Transfer) -> DbResult<u64> {
    let (vendor, part) = (db.vendor, transfer.part);
    let rows = db.retry(|session| count_checked(session, vendor, publish, part))?;
    let commit = |db: &mut RetryingSession, piece: Piece| {
        let apply =
            |session: &mut dyn Session, transfer: &Transfer, filter: &str| apply(session, dialect, transfer, filter);
        transfer::commit(db, &[piece], &apply, |session, apply_all| {
            if part.key.is_none() && !dialect.capabilities().rename_waits_for_inserts {
                // An INSERT takes no lock there, so a run that claims the stage meanwhile would insert its rows too.
                let (table, raw_id) =
                    (dialect.table(&publish.target.table), dialect.quote(&publish.target.raw_id.name));
                session.execute(&format!("DELETE FROM {table} WHERE {raw_id} <> {raw_id}"))?;
            }
            let quarantined = apply_all(session)?;
            if part.key.is_none() {
                stages::retire(session, dialect, &publish.target.table, &part.stage)?;
            }
            Ok(quarantined)
        })
    };
    let commit_rows = vendor.settings.merge_commit_rows.unwrap_or(u64::MAX);
    if part.key.is_none() || rows <= commit_rows.min(dialect.capabilities().merge_rows) {
        return commit(db, Piece::whole(transfer));
    }
    chunks::with_chunks(db, &[transfer], |db, chunks| {
        let pieces = split(&chunks[0].places, commit_rows).map(|places| Piece::of(transfer, &chunks[0], places));
        pieces.map(|piece| commit(db, piece)).sum()
    })
}

fn replace(
    db: &mut RetryingSession,
    dialect: &dyn MergeDialect,
    publish: &Publish,
    transfers: &[Transfer],
) -> DbResult<u64> {
    let (vendor, table) = (db.vendor, &publish.target.table);
    let pieces: Vec<_> = transfers.iter().map(Piece::whole).collect();
    let apply =
        |session: &mut dyn Session, transfer: &Transfer, filter: &str| apply(session, dialect, transfer, filter);
    transfer::commit(db, &pieces, &apply, |session, apply_all| {
        begin_replacement(session, vendor, publish)?;
        delete_old_rows(session, dialect, publish)?;
        let quarantined = apply_all(session)?;
        if quarantined > 0 && transfer::all_are_empty(session, transfers)? {
            return Err(Obstacle::AllRowsRejected.error(table));
        }
        publish.parts.iter().try_for_each(|part| stages::retire(session, dialect, table, &part.stage))?;
        (publish.confirm)().map(|()| quarantined)
    })
}

/// DELETE, unlike TRUNCATE or a swap, leaves readers their snapshot and the table its views and grants.
fn delete_old_rows(session: &mut dyn Session, dialect: &dyn Dialect, publish: &Publish) -> DbResult<()> {
    let (target, table) = (publish.target, &publish.target.table);
    let mut old_rows = condition(dialect, RowFilter::replaced(publish.replaces, Some(&target.generation)));
    // Such rows and references may have come since the run began.
    if publish.keeps_foreign_rows {
        old_rows += &format!(" AND {} IS NOT NULL", dialect.quote(&target.raw_id.name));
    }
    let hazards = session.hazards(&table.schema, &[&table.name])?.into_iter();
    let children: Vec<_> = hazards.filter_map(|(_, hazard)| Hazard::child(hazard)).collect();
    if let Some(child) = harmed_child(table, publish.replaces, &children)
        && session.has_row(dialect, table, &old_rows)?
    {
        return Err(Obstacle::Cascade { child }.error(table));
    }

    let cannot_delete =
        |cause: &str| DbError::new(Class::Config, format!("cannot delete the old rows of {table}: {cause}"));
    // Counted first: rows that another process appends meanwhile are no sign of a skipped delete.
    let expected =
        if dialect.capabilities().can_skip_rows { session.count_rows(dialect, table, &old_rows)? } else { 0 };
    let deleted = match session.execute(&format!("DELETE FROM {} WHERE {old_rows}", dialect.table(table))) {
        Err(fault) if fault.class == Class::Rejected => return Err(cannot_delete(&fault.message)),
        deleted => deleted?,
    };
    if deleted < expected && session.has_row(dialect, table, &old_rows)? {
        return Err(cannot_delete("a trigger, rule or policy keeps some"));
    }
    Ok(())
}
