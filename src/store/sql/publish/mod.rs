//! Moves staged rows into the final table.

mod chunks;
mod rejections;
mod transactional;
mod transfer;

pub use self::transactional::{MergeDialect, MergeStatements};
pub use self::transfer::{Piece, Transfer, all_are_empty, commit};
use super::merge::ALL_ROWS;
use super::session::Lock;
pub use super::survey::condition;
use super::{RetryingSession, Session, SqlVendor, records, stages};
use crate::model::stage::{Part, Stage};
use crate::model::stream::Replaces;
use crate::store::error::{Class, DbError, DbResult};
use crate::store::{Publish, Published};

/// How a database makes a publish one step.
pub trait Publisher: Sync {
    /// Does all of `Store::publish` to a table that exists, but for discarding the stages. Returns how many rows were
    /// quarantined. A stage that is gone gives `MissingTable`, and one that is miscounted `Miscounted`.
    fn publish(&self, db: &mut RetryingSession, publish: &Publish) -> DbResult<u64>;

    /// Keeps a stage's rows from being published after a fault, as part of the open transaction.
    fn retire(&self, session: &mut dyn Session, publish: &Publish, stage: &Stage) -> DbResult<()>;
}

pub fn publish(db: &mut RetryingSession, publish: &Publish) -> DbResult<Published> {
    let table = &publish.target.table;
    let (quarantined, spent) = match apply(db, publish) {
        Ok(applied) => applied,
        Err(fault) if fault.class == Class::Miscounted => return Ok(Published::Miscounted),
        Err(fault) if fault.class == Class::MissingTable => return Ok(Published::Fenced),
        Err(fault) => return Err(fault),
    };
    for stage in spent.iter().map(|part| &part.stage).chain(publish.superseded) {
        stages::discard(db, table, stage)?;
    }
    Ok(Published::Done { quarantined })
}

/// Returns how many rows were quarantined, and the parts whose stages are left to discard.
fn apply<'a>(db: &mut RetryingSession, publish: &Publish<'a>) -> DbResult<(u64, &'a [Part])> {
    let (vendor, dialect, table) = (db.vendor, db.dialect(), &publish.target.table);
    if let Some(columns) = publish.new_table {
        // Only a run's own stage is counted, and it has the columns of a new table.
        let is_whole_table = |part: &Part| part.key.is_none() && part.rows.is_some();
        match publish.parts {
            [part] if is_whole_table(part) && rename(db, publish, part)? => return Ok((0, &[])),
            _ => db.transaction(Some(&Lock::table(dialect, table)), |session| {
                session.create_table(dialect, table, columns)
            })?,
        }
    }
    Ok((vendor.database.publisher().publish(db, publish)?, publish.parts))
}

/// Returns false if another process has made the table meanwhile.
fn rename(db: &mut RetryingSession, publish: &Publish, Part { stage, rows, .. }: &Part) -> DbResult<bool> {
    let (vendor, dialect, table) = (db.vendor, db.dialect(), &publish.target.table);
    let mut was_sent = false;
    db.transaction(Some(&Lock::table(dialect, table)), |session| {
        if session.exists(table)? {
            let is_ours = was_sent && !session.exists(&stage.table)?;
            if !is_ours || Some(session.count_rows(dialect, table, ALL_ROWS)?) < *rows {
                return Ok(false);
            }
        } else {
            begin_replacement(session, vendor, publish)?;
            (publish.confirm)()?;
            stages::update_record(session, dialect, table, stage, false)?;
            was_sent = true;
            session.execute(&dialect.rename_table(&stage.table, table))?;
        }
        records::remove(session, dialect, &table.schema, stage.id).map(|()| true)
    })
}

/// Call first in a replacement's transaction.
pub fn begin_replacement(session: &mut dyn Session, vendor: &SqlVendor, publish: &Publish) -> DbResult<()> {
    publish.parts.iter().try_for_each(|part| count_checked(session, vendor, publish, part).map(drop))?;
    for stage in publish.superseded {
        if session.exists(&stage.table)? {
            vendor.database.publisher().retire(session, publish, stage)?;
        }
    }
    Ok(())
}

/// How many rows a part holds.
pub fn count_checked(session: &mut dyn Session, vendor: &SqlVendor, publish: &Publish, part: &Part) -> DbResult<u64> {
    let found = session.count_rows(vendor.dialect(), &part.stage.table, ALL_ROWS)?;
    // A load that was fenced for a moment and sent again adds rows, which a merge takes in its stride.
    let is_miscounted = |rows| found < rows || (found > rows && publish.replaces != Replaces::Nothing);
    match part.rows.is_some_and(is_miscounted) {
        true => Err(DbError::new(Class::Miscounted, format!("{} holds {found} rows", part.stage.table))),
        false => Ok(found),
    }
}
