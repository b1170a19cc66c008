//! Applies changes in the order in which they came, in runs that are as long as the constraints allow.
//!
//! A run that is rejected is halved. A single change that is rejected waits, and is tried again after the others.

use std::collections::BTreeSet;

use super::order::Order;
use super::{Group, Selection, parking};
use crate::store::Timing;
use crate::store::error::{Class, DbError, DbResult};
use crate::store::sql::Session;
use crate::store::sql::publish::chunks::split;
use crate::store::sql::publish::commit::{QUARANTINE_HINT, kept_if_rejected};
use crate::store::sql::publish::refused_row;

/// Their places are held in memory.
const MOST_WAITING: usize = 1_000_000;
/// Each costs several statements, and the final merge will try them again.
const MOST_WAITING_IN_INTERIM: usize = 1_000;
/// In one statement's text.
pub const PLACES_LISTED: usize = 5_000;

pub struct Replay<'a> {
    pub group: &'a Group<'a>,
    pub order: &'a Order,
    most_waiting: usize,
    /// The first place that has not been tried.
    untried: u64,
    /// Only once no other change can go ahead.
    may_cascade: bool,
}

/// Returns how many rows of each table were quarantined.
pub fn replay(
    session: &mut dyn Session,
    group: &Group,
    order: &Order,
    timing: Timing,
    quarantines: bool,
) -> DbResult<Vec<u64>> {
    let most_waiting = if timing == Timing::Interim { MOST_WAITING_IN_INTERIM } else { MOST_WAITING };
    let mut replay = Replay { group, order, most_waiting, untried: 1, may_cascade: false };
    // A run may lack the earlier values that a key's last change needs.
    for transfers in group.members.iter().map(|member| &member.transfers) {
        for (position, transfer) in transfers.iter().enumerate() {
            transfers[..position].iter().try_for_each(|earlier| transfer.inherit_values(session, earlier))?;
            transfer.fill_gaps(session, &transfer.wanted)?;
        }
    }
    group.in_place().try_for_each(|in_place| in_place.detach_vanished(session, group.dialect))?;
    replay.delete_unreferenced(session)?;

    let mut waiting = Vec::new();
    for section in &order.sections {
        for run in split(section, group.dialect.capabilities().merge_rows) {
            replay.bisect(session, &run.collect::<Vec<_>>(), &mut waiting)?;
        }
        replay.untried = section.end;
        waiting = replay.retry(session, waiting)?;
    }
    let mut rejected = replay.park(session, &waiting)?;
    replay.may_cascade = true;
    if group.has_cascades() {
        waiting = replay.retry(session, rejected)?;
        rejected = replay.park(session, &waiting)?;
    }

    // While the rejected rows are still staged, so that their keys count as coming back.
    replay.delete_unreferenced(session)?;
    group.delete_vanished(session).map_err(|fault| fault.reclassified(Class::Rejected, Class::Config))?;
    replay.set_aside(session, &rejected, quarantines)
}

impl Replay<'_> {
    fn attempt(&self, session: &mut dyn Session, places: &[u64]) -> DbResult<()> {
        let selections = self.order.select(session, self.group, places)?;
        session.savepoint("attempt", |session| {
            self.group.apply(session, &selections, self.may_cascade)?;
            session.check_and_defer_constraints()
        })
    }

    /// Adds the places that are rejected by themselves to `waiting`.
    fn bisect(&self, session: &mut dyn Session, places: &[u64], waiting: &mut Vec<u64>) -> DbResult<()> {
        let cause = match self.attempt(session, places) {
            Err(fault) if fault.class == Class::Rejected => fault,
            result => return result,
        };
        match places {
            [_] if waiting.len() == self.most_waiting => {
                Err(cause.within(format_args!("over {} rows were refused", self.most_waiting)))
            }
            [place] => {
                waiting.push(*place);
                Ok(())
            }
            _ => {
                let (first, second) = places.split_at(places.len() / 2);
                self.bisect(session, first, waiting)?;
                self.bisect(session, second, waiting)
            }
        }
    }

    /// Tries again while that gets any further. Returns what is still rejected.
    pub fn retry(&self, session: &mut dyn Session, mut waiting: Vec<u64>) -> DbResult<Vec<u64>> {
        for round in 0.. {
            let changes = self.with_successors(session, &waiting)?;
            if changes.is_empty() {
                return Ok(Vec::new());
            }
            self.delete_unreferenced(session)?;
            let (places, mut rejected): (Vec<_>, _) = (changes.iter().map(|[place, _]| *place).collect(), Vec::new());
            // A chain of rows that each refer to a later one would take a round for each.
            if round % 2 == 1 && changes.iter().all(|[_, next]| *next == 0 || *next >= self.untried) {
                places.rchunks(1).try_for_each(|place| self.bisect(session, place, &mut rejected))?;
                rejected.reverse();
            } else {
                places.chunks(PLACES_LISTED).try_for_each(|places| self.bisect(session, places, &mut rejected))?;
            }
            waiting = rejected;
            if waiting.len() == places.len() {
                break;
            }
        }
        Ok(waiting)
    }

    /// Returns the last changes of their keys that are rejected all the same.
    fn park(&self, session: &mut dyn Session, waiting: &[u64]) -> DbResult<Vec<u64>> {
        let last_changes = self.with_successors(session, waiting)?.into_iter().filter(|[_, next]| *next == 0);
        parking::apply(session, self, last_changes.map(|[place, _]| place).collect())
    }

    /// Leaves out the changes of which a successor has been applied.
    fn with_successors(&self, session: &mut dyn Session, waiting: &[u64]) -> DbResult<Vec<[u64; 2]>> {
        let (mut changes, mut kept) = (Vec::new(), BTreeSet::new());
        for places in waiting.rchunks(PLACES_LISTED) {
            for [place, next] in self.order.successors(session, places)?.into_iter().rev() {
                if next == 0 || next >= self.untried || kept.contains(&next) {
                    kept.insert(place);
                    changes.push([place, next]);
                }
            }
        }
        changes.reverse();
        Ok(changes)
    }

    fn delete_unreferenced(&self, session: &mut dyn Session) -> DbResult<()> {
        loop {
            let each = self.group.in_place().map(|in_place| in_place.delete_unreferenced(session, self.group.dialect));
            if each.sum::<DbResult<u64>>()? == 0 {
                return Ok(());
            }
        }
    }

    /// Each is tried once more, for its cause.
    fn set_aside(&self, session: &mut dyn Session, places: &[u64], quarantines: bool) -> DbResult<Vec<u64>> {
        let mut quarantined = vec![0; self.group.members.len()];
        for place in places.chunks(1) {
            let cause: DbError = match self.attempt(session, place) {
                Err(fault) if fault.class == Class::Rejected => fault,
                result => {
                    result?;
                    continue;
                }
            };
            let Selection { transfer, filter, .. } = self.order.select(session, self.group, place)?.remove(0);
            if !quarantines {
                let fault = kept_if_rejected(&[transfer], cause, QUARANTINE_HINT);
                return Err(refused_row::with_raw_id(transfer, transfer.newest_raw_id(session, &filter)?, fault));
            }
            let rows = transfer.quarantine_newest(session, &filter, cause)?;
            let members = self.group.members.iter().zip(&mut quarantined);
            members
                .filter(|(member, _)| member.publish.target.table == transfer.target.table)
                .for_each(|(_, count)| *count += rows);
        }
        Ok(quarantined)
    }
}
