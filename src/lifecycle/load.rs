//! Commits rows where they are safe to acknowledge: in the table, or in a stage.

use super::Table;
use super::staging::{self, MOST_LOST_CLAIMS};
use crate::model::rows::RowSource;
use crate::model::stage::Stage;
use crate::model::stream::Replaces;
use crate::model::types::Types;
use crate::store::error::{DbError, DbResult};
use crate::store::{Load, Loaded, Store};

pub enum Outcome {
    Committed {
        statements: usize,
    },
    /// Nothing was written. `row` is the first that the database rejects, if that is known.
    Rejected {
        cause: DbError,
        row: Option<usize>,
    },
}

/// Commits all of `rows` or none. They are then safe to acknowledge, unless the run overwrites.
pub fn load(
    store: &mut dyn Store,
    types: &dyn Types,
    table: &Table,
    rows: &dyn RowSource,
    finds_rejected_row: bool,
) -> anyhow::Result<Outcome> {
    if table.spec.replaces == Replaces::Nothing {
        table.record_mode(store)?;
    }
    for _ in 0..MOST_LOST_CLAIMS {
        let stage = own_stage(store, types, table)?;
        let load = Load {
            table: &table.name,
            stage: stage.as_ref(),
            columns: &table.layout.columns,
            rows,
            finds_rejected_row,
        };
        match store.load(&load)? {
            Loaded::Committed { statements } => {
                let mut staging = table.staging();
                if stage.is_some() && staging.own == stage {
                    staging.rows += rows.count();
                }
                return Ok(Outcome::Committed { statements });
            }
            Loaded::Rejected { cause, row } => return Ok(Outcome::Rejected { cause, row }),
            Loaded::Fenced => stage.iter().try_for_each(|stage| give_up(store, table, stage))?,
        }
    }
    Err(staging::contested(&table.name))
}

/// `None` if rows go straight to the table.
fn own_stage(store: &mut dyn Store, types: &dyn Types, table: &Table) -> DbResult<Option<Stage>> {
    let mut staging = table.staging();
    if staging.own.is_none() && table.key.is_some() {
        staging.own = Some(table.open_stage(store, types, staging.replaces, staging.newest_id())?);
        staging.rows = 0;
    }
    Ok(staging.own.clone())
}

/// A dedup goes on in a new stage, unless the rows that it has acknowledged are gone.
fn give_up(store: &mut dyn Store, table: &Table, stage: &Stage) -> anyhow::Result<()> {
    let mut staging = table.staging();
    if staging.replaces != Replaces::Nothing {
        return Err(staging::fenced(&table.name));
    }
    // Another writer may have got here first.
    if staging.own.as_ref() == Some(stage) {
        let found = staging::locate(store, &table.name, stage.id)?;
        found.iter().try_for_each(staging::ensure_not_lost)?;
        staging.own = None;
        staging.taken.extend(found.map(|stage| stage.id));
    }
    Ok(())
}
