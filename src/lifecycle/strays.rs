//! Staging that no stream of this run will take over.

use std::collections::HashSet;

use tracing::warn;

use crate::model::names::listed;
use crate::model::snapshot::{Snapshot, table_digest};
use crate::plan::TablePlan;

pub fn warn_of<'a>(snapshot: &Snapshot, plans: impl Iterator<Item = &'a TablePlan>) {
    let mut strays: Vec<_> = snapshot.stages().filter(|(_, stage)| stage.holds_acknowledged_rows()).collect();
    if strays.is_empty() {
        return;
    }
    let ours: HashSet<_> = plans.map(|plan| table_digest(&plan.name.name)).collect();
    strays.retain(|(digest, _)| !ours.contains(*digest));
    if !strays.is_empty() {
        warn!(
            "Rows are staged for tables that no stream of this sync writes, in {}. Unless another sync is at work on \
             them, they wait until their stream syncs again. `destination-sql status` shows whose they are",
            listed(strays.iter().map(|(_, stage)| stage.table.to_string()))
        );
    }
}
