//! Finds out which staged row a merge was refused for, so that the error can name it.

use super::commit::Apply;
use super::{Transfer, chunks};
use crate::store::error::{Class, DbError, DbResult};
use crate::store::sql::session::Lock;
use crate::store::sql::{RetryingSession, Session};

/// Leaves the fault as it is if the row cannot be found.
pub fn name(db: &mut RetryingSession, transfer: &Transfer, apply: Apply, fault: DbError) -> DbError {
    let dialect = db.dialect();
    if fault.class != Class::Rejected || transfer.part.key.is_none() || !dialect.capabilities().has_savepoints {
        return fault;
    }
    let lock = Lock::table(dialect, &transfer.target.table);
    let found = chunks::with_chunks(db, &[transfer], |db, chunks| {
        db.retry(|session| {
            let found = session.begin(Some(&lock)).and_then(|()| first_refused(session, transfer, apply, &chunks[0]));
            session.rollback().and(found)
        })
    });
    with_raw_id(transfer, found.ok().flatten(), fault)
}

pub fn with_raw_id(transfer: &Transfer, raw_id: Option<String>, mut fault: DbError) -> DbError {
    if let Some(raw_id) = raw_id {
        let dialect = transfer.vendor.dialect();
        let (staging, column) =
            (dialect.table(&transfer.part.stage.table), dialect.quote(&transfer.target.raw_id.name));
        fault.message += &format!(
            ". The row has the raw id {raw_id}. To see it, run: SELECT * FROM {staging} WHERE {column} = {}",
            dialect.literal(&raw_id)
        );
    }
    fault
}

/// The caller undoes what this applies.
fn first_refused(
    session: &mut dyn Session,
    transfer: &Transfer,
    apply: Apply,
    chunks: &chunks::Chunks,
) -> DbResult<Option<String>> {
    session.check_constraints_at_once(&transfer.target.table)?;
    let mut is_taken = |filter: &str| {
        session.unless_rejected("attempt", |session| apply(session, transfer, filter)).map(|taken| taken.is_some())
    };
    let mut places = chunks.places.clone();
    while places.end - places.start > 1 {
        let middle = places.start.midpoint(places.end);
        places = match is_taken(&chunks.filter(transfer, &(places.start..middle)))? {
            true => middle..places.end,
            false => places.start..middle,
        };
    }
    let filter = chunks.filter(transfer, &places);
    if is_taken(&filter)? { Ok(None) } else { transfer.newest_raw_id(session, &filter) }
}
