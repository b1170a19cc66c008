//! The last step for staged rows: a merge, or a replacement.

use tracing::info;

use super::staging::{self, MOST_LOST_CLAIMS, Staging};
use super::{Table, migrate};
use crate::error::config_error;
use crate::model::change::{Change, Task};
use crate::model::definition::Amendment;
use crate::model::stage::{Part, Stage};
use crate::model::stream::Replaces;
use crate::row::Rules;
use crate::store::error::DbResult;
use crate::store::{Obstacle, Publish, Published, Question, RowFilter, Store};

/// Call when no load is running. `rejected` rows were quarantined while loading; returns how many more now were.
/// `confirm` is called just before a replacement takes effect, which its error prevents.
pub fn finish(
    store: &mut dyn Store,
    rules: Rules,
    table: &Table,
    rejected: u64,
    confirm: &dyn Fn() -> DbResult<()>,
) -> anyhow::Result<u64> {
    let staging = &mut *table.staging();
    let quarantined = match staging.replaces {
        Replaces::Nothing => merge(store, table, staging)?,
        _ => replace(store, rules, table, staging, rejected, confirm)?,
    };
    *staging = Staging::new(Replaces::Nothing);
    Ok(quarantined)
}

/// For a replacement that did not complete. A refresh's rows stay for its next attempt.
pub fn abandon(store: &mut dyn Store, table: &Table) -> DbResult<()> {
    let mut staging = table.staging();
    let is_unwanted = match staging.replaces {
        Replaces::Nothing => false,
        Replaces::GenerationsBelow(_) => staging.rows == 0,
        Replaces::Everything => true,
    };
    staging.own.take_if(|_| is_unwanted).map_or(Ok(()), |stage| store.discard(&table.name, &stage).map(drop))
}

/// Inserts or merges one part, and replaces nothing.
pub fn add(store: &mut dyn Store, table: &Table, part: &Part) -> DbResult<Published> {
    store.publish(&Publish {
        target: &table.target(),
        replaces: Replaces::Nothing,
        keeps_foreign_rows: true,
        parts: std::slice::from_ref(part),
        superseded: &[],
        new_table: None,
        confirm: &|| Ok(()),
    })
}

/// The run that has claimed some of our rows may be far from merging them, so they are sealed and merged here.
fn merge(store: &mut dyn Store, table: &Table, staging: &mut Staging) -> anyhow::Result<u64> {
    let mut quarantined = 0;
    for _ in 0..MOST_LOST_CLAIMS {
        let mut parts = Vec::new();
        for id in std::mem::take(&mut staging.taken) {
            let Some(stage) = staging::seal(store, table, id)? else { continue };
            staging::ensure_not_lost(&stage)?;
            parts.push(table.part(stage, None));
        }
        parts.extend(staging.own.take().map(|stage| table.part(stage, Some(staging.rows))));
        let mut is_fenced = !staging::pass_deletes(store, table, &mut parts)?;
        for part in parts {
            match if is_fenced { Published::Fenced } else { add(store, table, &part)? } {
                Published::Done { quarantined: more } => quarantined += more,
                Published::Fenced => {
                    is_fenced = true;
                    staging.taken.push(part.stage.id);
                }
                Published::Miscounted => return Err(rows_removed(&part.stage)),
            }
        }
        if !is_fenced {
            return Ok(quarantined);
        }
    }
    Err(staging::contested(&table.name))
}

fn rows_removed(stage: &Stage) -> anyhow::Error {
    config_error(format!(
        "acknowledged rows are lost, as someone removed them from the staging table {}. Refresh the stream and remove its records",
        stage.table
    ))
}

fn replace(
    store: &mut dyn Store,
    rules: Rules,
    table: &Table,
    staging: &Staging,
    rejected: u64,
    confirm: &dyn Fn() -> DbResult<()>,
) -> anyhow::Result<u64> {
    let (mut parts, superseded) = claim_earlier(store, table, staging)?;
    let has_rows = staging.rows > 0 || !parts.is_empty();
    if !has_rows && (rejected > 0 || resumes_rejected_refresh(store, rules, table)?) {
        return Err(Obstacle::AllRowsRejected.error(&table.name).into());
    }
    if has_rows {
        table.record_mode(store)?;
    }
    parts.extend(staging.own.clone().map(|stage| table.part(stage, Some(staging.rows))));
    if !staging::pass_deletes(store, table, &mut parts)? {
        return Err(staging::fenced(&table.name));
    }

    let new_table =
        table.unmade.as_ref().map(|carried| [table.layout.table_definition(rules.types), carried.clone()].concat());
    if let Some(columns) = &new_table {
        info!("{}", Change::CreateTable { table: table.name.clone(), columns: columns.clone() });
    }
    let published = store.publish(&Publish {
        target: &table.target(),
        replaces: staging.replaces,
        keeps_foreign_rows: !rules.settings.replace_foreign_rows,
        parts: &parts,
        superseded: &superseded,
        new_table: new_table.as_deref(),
        confirm,
    })?;
    let Published::Done { quarantined } = published else { return Err(staging::fenced(&table.name)) };
    if !table.awaiting_refresh.is_empty() {
        migrate::run_task(store, &table.name, Task::Amend(Amendment::Refreshed(table.awaiting_refresh.clone())))?;
    }
    Ok(quarantined)
}

/// The parts to publish, and the stages that go with the old rows. A dedup that is alive has kept its stage until now,
/// as the replacement might never have completed.
fn claim_earlier(store: &mut dyn Store, table: &Table, staging: &Staging) -> anyhow::Result<(Vec<Part>, Vec<Stage>)> {
    let (mut parts, mut superseded) = (Vec::new(), Vec::new());
    for part in &staging.earlier {
        let is_ours = part.stage.owner == table.run;
        let stage = if is_ours { Some(part.stage.clone()) } else { staging::reclaim(store, table, &part.stage)? };
        match stage {
            Some(stage) if stage.contents.is_superseded_by(staging.replaces) => superseded.push(stage),
            Some(stage) => {
                staging::ensure_not_lost(&stage)?;
                parts.push(Part { stage, ..part.clone() });
            }
            None => {}
        }
    }
    Ok((parts, superseded))
}

/// An earlier attempt acknowledged the rows that it quarantined, so this one would pass for a clear.
fn resumes_rejected_refresh(store: &mut dyn Store, rules: Rules, table: &Table) -> DbResult<bool> {
    let (spec, [.., generation]) = (&table.spec, table.layout.metadata());
    let may_resume = matches!(spec.replaces, Replaces::GenerationsBelow(_)) && spec.sync_id != 0;
    let mut holds = |question| store.survey(&table.name, &question).map(|finding| finding.value > 0);
    Ok(may_resume
        && rules.settings.quarantines()
        && table.unmade.is_none()
        && holds(Question::AnyRejection { sync_id: spec.sync_id })?
        && holds(Question::AnyRow(RowFilter::replaced(spec.replaces, Some(generation))))?)
}
