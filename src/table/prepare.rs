//! Makes every stream's table ready before any input is read.

use std::sync::Mutex;

use anyhow::Context;

use super::Table;
use super::plan::{Plan, plan_and_apply};
use super::staging::Staging;
use crate::destination::Link;
use crate::error::transient_error;
use crate::schema::stream::{Replaces, StreamSpec};

/// Who wins a staging table this often is alive, and will merge it.
const MOST_ROUNDS: usize = 3;

/// A table whose staged rows another process claimed first.
struct Contest {
    position: usize,
    /// A refresh must not publish without those rows, and none may be merged by a key that it was not staged with.
    must_be_won: bool,
}

/// A killed run's claim on a staging table can land after we have listed the tables. So a lost claim starts it all over.
pub fn prepare(link: &mut Link, mut specs: Vec<StreamSpec>) -> anyhow::Result<Vec<Table>> {
    let mut rounds = 0;
    loop {
        let (tables, contested) = prepare_once(link, specs)?;
        rounds += 1;
        if !contested.is_empty() && rounds < MOST_ROUNDS {
            specs = tables.into_iter().map(|table| table.spec).collect();
            continue;
        }
        if let Some(Contest { position, .. }) = contested.into_iter().find(|contest| contest.must_be_won) {
            let Table { name, spec, .. } = &tables[position];
            let cause = format!("another process keeps taking over the rows that are staged for {name}");
            return Err(transient_error(cause).context(spec.id.clone()));
        }
        return Ok(tables);
    }
}

fn prepare_once(link: &mut Link, specs: Vec<StreamSpec>) -> anyhow::Result<(Vec<Table>, Vec<Contest>)> {
    let mut plans = plan_and_apply(link, &specs)?;
    plans.sort_by_key(|(position, _)| *position);
    let (mut tables, mut contested) = (Vec::with_capacity(specs.len()), Vec::new());
    for (spec, (position, plan)) in specs.into_iter().zip(plans) {
        let Plan { name, design, leftovers, former_recipe, exists, has_unique_index, awaiting_refresh, .. } = plan;
        let table = Table {
            loads_in_order: has_unique_index && spec.dedup.is_none() && spec.replaces == Replaces::Nothing,
            staging: Mutex::new(Staging::new(spec.replaces, design.carried, exists)),
            layout: design.layout,
            recipe: design.recipe,
            awaiting_refresh,
            last_mode: Mutex::new(plan.last_mode),
            name,
            spec,
        };
        if let Some(rows) = &plan.earlier_attempts {
            table.remove_earlier_attempts(link, rows).with_context(|| table.spec.id.clone())?;
        }
        if plan.may_hold_duplicates {
            table.warn_of_duplicates(link).with_context(|| table.spec.id.clone())?;
        }
        if !table.take_over(link, leftovers, former_recipe.as_ref()).with_context(|| table.spec.id.clone())? {
            contested.push(Contest {
                position,
                must_be_won: table.spec.replaces != Replaces::Nothing || plan.defers_recipe,
            });
        } else if plan.defers_recipe {
            table.amend_definition(link, |definition| definition.dedup = table.recipe.clone())?;
        }
        tables.push(table);
    }
    Ok((tables, contested))
}
