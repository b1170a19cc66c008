//! Commits one batch of rows.

use super::{RetryingSession, Session, SqlVendor};
use crate::model::column::{Column, TableName};
use crate::model::rows::{LoadSize, RowSource, Rows};
use crate::store::error::{Class, DbError, DbResult};
use crate::store::{Load, Loaded};

/// Takes the place of INSERT and COMMIT on a database that wants few, large writes.
pub trait Loader: Sync {
    fn size(&self) -> LoadSize;

    /// Commits all rows exactly once, or none. It makes its own retries, so no error is `Transient`; after `Rejected`
    /// nothing was written. With `read_back`, returns only once queries see the rows.
    fn load(&self, table: &TableName, columns: &[Column], rows: &dyn RowSource, read_back: bool) -> DbResult<()>;
}

impl SqlVendor {
    /// Cuts `rows` to the limits of one statement.
    fn statements<'r>(&self, columns: &[Column], rows: Rows<'r>) -> impl Iterator<Item = Rows<'r>> + use<'r> {
        let most_rows = self.settings.max_rows_per_insert.min(self.dialect().capabilities().parameters / columns.len());
        rows.split(most_rows.max(1), self.dialect().limits().statement_bytes)
    }

    /// Writes `rows` in as many statements as the limits ask for, and checks the database's count.
    pub fn insert(&self, session: &mut dyn Session, table: &TableName, columns: &[Column], rows: Rows) -> DbResult<()> {
        if rows.has_omissions() {
            for (omitted, rows) in rows.by_omitted_columns() {
                let kept = columns.iter().enumerate().filter(|(position, _)| !omitted.contains(position));
                self.insert(session, table, &kept.map(|(_, column)| column.clone()).collect::<Vec<_>>(), rows.rows())?;
            }
            return Ok(());
        }
        for part in self.statements(columns, rows) {
            if session.insert(table, columns, part)? != part.count() as u64 {
                return Err(DbError::rows_skipped());
            }
        }
        Ok(())
    }
}

pub fn load(db: &mut RetryingSession, load: &Load) -> DbResult<Loaded> {
    let (vendor, table) = (db.vendor, load.stage.map_or(load.table, |stage| &stage.table));
    let (committed, undoable) = match (vendor.database.loader(), load.rows.in_memory()) {
        (Some(loader), _) => (loader.load(table, load.columns, load.rows, load.stage.is_some()).map(|()| 1), None),
        (None, Some(rows)) => {
            let inserted =
                db.commit_once(&table.schema, None, |session| vendor.insert(session, table, load.columns, rows));
            (inserted.map(|()| vendor.statements(load.columns, rows).count()), Some(rows))
        }
        (None, None) => return Err(DbError::new(Class::Internal, "rows in a file need a loader")),
    };
    match committed {
        Ok(_) if load.stage.is_some() && !is_still_ours(db, table)? => Ok(Loaded::Fenced),
        Ok(statements) => Ok(Loaded::Committed { statements }),
        Err(fault) if fault.class == Class::MissingTable && load.stage.is_some() => Ok(Loaded::Fenced),
        Err(cause) if cause.class == Class::Rejected => Ok(match undoable.filter(|_| load.finds_rejected_row) {
            Some(rows) => bisect(db, table, load.columns, rows, cause),
            None => Loaded::Rejected { cause, row: None },
        }),
        Err(fault) => Err(fault),
    }
}

/// For the stages of related tables, which only a database with transactions has.
pub fn load_together(db: &mut RetryingSession, loads: &[Load]) -> DbResult<Loaded> {
    let vendor = db.vendor;
    let committed = db.commit_once(&loads[0].table.schema, None, |session| {
        let mut statements = 0;
        for Load { stage, columns, rows, .. } in loads {
            let (Some(stage), Some(rows)) = (stage, rows.in_memory()) else {
                return Err(DbError::new(Class::Internal, "only rows in memory can be staged together"));
            };
            vendor.insert(session, &stage.table, columns, rows)?;
            statements += vendor.statements(columns, rows).count();
        }
        Ok(statements)
    });
    match committed {
        Ok(statements) => Ok(Loaded::Committed { statements }),
        Err(fault) if fault.class == Class::MissingTable => Ok(Loaded::Fenced),
        Err(cause) if cause.class == Class::Rejected => Ok(Loaded::Rejected { cause, row: None }),
        Err(fault) => Err(fault),
    }
}

/// A staging table that still has its name after our commit can only be claimed with those rows in it.
fn is_still_ours(db: &mut RetryingSession, staging: &TableName) -> DbResult<bool> {
    Ok(db.dialect().capabilities().rename_waits_for_inserts || db.retry(|session| session.exists(staging))?)
}

/// Finds the first rejected row, and commits nothing. Each try starts at the first row, as a row may clash with an
/// earlier one. None is found if only the commit checks the constraint.
fn bisect(db: &mut RetryingSession, table: &TableName, columns: &[Column], rows: Rows, mut cause: DbError) -> Loaded {
    let vendor = db.vendor;
    let (mut accepted, mut rejected) = (0, rows.count() + 1);
    while rejected - accepted > 1 {
        let count = accepted.midpoint(rejected);
        let tried = db.retry(|session| {
            let inserted =
                session.begin(None).and_then(|()| vendor.insert(session, table, columns, rows.slice(0..count)));
            let undone = session.rollback();
            inserted.and(undone)
        });
        match tried {
            Ok(()) => accepted = count,
            Err(fault) if fault.class == Class::Rejected => (rejected, cause) = (count, fault),
            Err(_) => return Loaded::Rejected { cause, row: None },
        }
    }
    Loaded::Rejected { cause, row: Some(accepted).filter(|&row| row < rows.count()) }
}
