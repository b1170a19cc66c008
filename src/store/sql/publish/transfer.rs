//! Commits staged rows to the final table, and sets aside those that it rejects.

use std::ops::Range;

use super::chunks::{self, Chunks, split};
use crate::model::stage::Part;
use crate::model::stream::Replaces;
use crate::store::error::{Class, DbError, DbResult};
use crate::store::sql::dialect::join;
use crate::store::sql::merge::{ALL_ROWS, Merge};
use crate::store::sql::session::Lock;
use crate::store::sql::{RetryingSession, Session, SqlVendor, quarantine};
use crate::store::{Publish, Target};

/// One part on its way to the table.
pub struct Transfer<'a> {
    pub vendor: &'a SqlVendor,
    pub target: &'a Target,
    pub part: &'a Part,
    /// The staged rows that are wanted, as a condition on unqualified columns.
    pub wanted: String,
}

impl<'a> Transfer<'a> {
    pub fn new(vendor: &'a SqlVendor, publish: &Publish<'a>, part: &'a Part) -> Self {
        let target = publish.target;
        let wanted = match publish.replaces {
            Replaces::GenerationsBelow(minimum) => {
                format!("{} >= {minimum}", vendor.dialect().quote(&target.generation.name))
            }
            Replaces::Nothing | Replaces::Everything => ALL_ROWS.to_owned(),
        };
        Self { vendor, target, part, wanted }
    }

    pub fn merge<'s>(&'s self, filter: &'s str) -> Merge<'s> {
        Merge::new(self.vendor.dialect(), self.target, self.part, filter)
    }
}

pub fn all_are_empty(session: &mut dyn Session, transfers: &[Transfer]) -> DbResult<bool> {
    for Transfer { vendor, part, wanted, .. } in transfers {
        if session.has_row(vendor.dialect(), &part.stage.table, wanted)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The rows of a transfer that one transaction takes.
#[derive(Clone)]
pub struct Piece<'a> {
    transfer: &'a Transfer<'a>,
    /// `None` for all.
    places: Option<(&'a Chunks, Range<u64>)>,
}

impl<'a> Piece<'a> {
    pub fn whole(transfer: &'a Transfer<'a>) -> Self {
        Self { transfer, places: None }
    }

    pub(super) fn of(transfer: &'a Transfer<'a>, chunks: &'a Chunks, places: Range<u64>) -> Self {
        Self { transfer, places: Some((chunks, places)) }
    }

    /// Its places, cut to what one statement should merge.
    fn ranges(&self) -> impl Iterator<Item = (&'a Chunks, Range<u64>)> {
        let rows = self.transfer.vendor.dialect().capabilities().merge_rows;
        self.places.iter().flat_map(move |(chunks, places)| split(places, rows).map(|places| (*chunks, places)))
    }

    /// A condition for each statement.
    fn filters(&self) -> Vec<String> {
        match self.places {
            Some(_) => self.ranges().map(|(chunks, places)| chunks.filter(self.transfer, &places)).collect(),
            None => vec![self.transfer.wanted.clone()],
        }
    }
}

/// Applies the staged rows of a transfer that meet a condition.
pub type Apply<'a> = &'a dyn Fn(&mut dyn Session, &Transfer, &str) -> DbResult<()>;
/// Applies all pieces, and returns how many rows it quarantined.
pub type ApplyAll<'a> = &'a dyn Fn(&mut dyn Session) -> DbResult<u64>;

/// Runs `work` in one transaction under the table's lock. If a row is rejected and may be quarantined, runs it again
/// with an `ApplyAll` that does so.
pub fn commit(
    db: &mut RetryingSession,
    pieces: &[Piece],
    apply: Apply,
    mut work: impl FnMut(&mut dyn Session, ApplyAll) -> DbResult<u64>,
) -> DbResult<u64> {
    let statements =
        || pieces.iter().flat_map(|piece| piece.filters().into_iter().map(|filter| (piece.transfer, filter)));
    let apply_each =
        |session: &mut dyn Session| statements().try_for_each(|(transfer, filter)| apply(session, transfer, &filter));
    match commit_once(db, pieces, |session| work(session, &|session| apply_each(session).map(|()| 0))) {
        Err(fault) if fault.class == Class::Rejected && db.vendor.settings.quarantines() => {}
        result => {
            let hint = "Change the table or those rows, or set on_rejected_row to quarantine";
            return result.map_err(|fault| kept_if_rejected(pieces, fault, hint));
        }
    }

    let table = &pieces[0].transfer.target.table;
    quarantine::create_table(db, &table.schema)?;
    if !db.dialect().capabilities().has_savepoints {
        let screen_and_apply = |session: &mut dyn Session| {
            let nulls = statements().map(|(transfer, filter)| transfer.quarantine_nulls(session, &filter));
            let quarantined = nulls.sum::<DbResult<u64>>()?;
            apply_each(session).map(|()| quarantined)
        };
        let screened = commit_once(db, pieces, |session| work(session, &screen_and_apply));
        return screened.map_err(|fault| kept_if_rejected(pieces, fault, "Change the table or those rows"));
    }

    let mut bisect = |db: &mut RetryingSession, pieces: &[Piece]| {
        let apply_all = |session: &mut dyn Session| {
            session.check_constraints_at_once(table)?;
            let ranges = pieces.iter().flat_map(|piece| piece.ranges().map(|range| (piece.transfer, range)));
            ranges.map(|(transfer, (chunks, places))| transfer.bisect(session, apply, chunks, places)).sum()
        };
        commit_once(db, pieces, |session| work(session, &apply_all))
    };
    let bisected = if pieces.iter().all(|piece| piece.places.is_some()) {
        bisect(db, pieces)
    } else {
        let transfers: Vec<_> = pieces.iter().map(|piece| piece.transfer).collect();
        chunks::with_chunks(db, &transfers, |db, chunks| {
            let pieces = transfers
                .iter()
                .zip(chunks)
                .map(|(transfer, chunks)| Piece::of(transfer, chunks, chunks.places.clone()));
            bisect(db, &pieces.collect::<Vec<_>>())
        })
    };
    let hint =
        "That constraint is checked only by the commit, so the row cannot be set aside. Change the table or those rows";
    bisected.map_err(|fault| kept_if_rejected(pieces, fault, hint))
}

fn staging_names(pieces: &[Piece]) -> String {
    join(pieces, " and ", |piece| piece.transfer.part.stage.table.to_string())
}

fn kept_if_rejected(pieces: &[Piece], fault: DbError, hint: &str) -> DbError {
    if fault.class != Class::Rejected {
        return fault;
    }
    let (table, staging) = (&pieces[0].transfer.target.table, staging_names(pieces));
    DbError::new(Class::Config, format!("{table} refused a row: {fault}. The rows are kept in {staging}. {hint}"))
}

/// Callers take a missing table to mean that they are fenced. So it must be one of our own that is missing.
fn commit_once(
    db: &mut RetryingSession,
    pieces: &[Piece],
    work: impl FnMut(&mut dyn Session) -> DbResult<u64>,
) -> DbResult<u64> {
    let table = &pieces[0].transfer.target.table;
    let fault = match db.commit_once(&table.schema, Some(&Lock::table(db.dialect(), table)), work) {
        Err(fault) if fault.class == Class::MissingTable => fault,
        result => return result,
    };
    for piece in pieces {
        let chunks = piece.places.as_ref().map(|(chunks, _)| &chunks.table);
        for ours in [&piece.transfer.part.stage.table].into_iter().chain(chunks) {
            if !db.retry(|session| session.exists(ours))? {
                return Err(fault);
            }
        }
    }
    Err(match db.retry(|session| session.exists(table))? {
        false => DbError::new(Class::Exhausted, format!("{table} was dropped during the sync; its rows stay staged")),
        true => {
            let (hint, staging) = ("Fix or drop the trigger or constraint that uses it", staging_names(pieces));
            DbError::new(
                Class::Config,
                format!("{table} cannot be written: {fault}. {hint}. The rows are kept in {staging}"),
            )
        }
    })
}
