//! The DDL that brings stored tables to a design. It only adds and widens.

use std::collections::HashMap;

use anyhow::Context;

use super::design::{Design, Designer};
use super::key_index;
use super::layout::OwnColumn;
use super::registry::Recipe;
use super::shape::{Shape, read_as};
use crate::destination::Session;
use crate::destination::column::{Column, Index, TableName};
use crate::destination::dialect::join;
use crate::destination::link::Site;
use crate::destination::session::Retype;
use crate::protocol::output;
use crate::schema::stream::Replaces;

pub const NAMES_IN_A_LOG: usize = 50;

pub enum Step {
    Create { table: TableName, columns: Vec<Column> },
    Alter { sql: String, description: String },
    Retype(Retype),
    Backfill { update: String, table: TableName, column: Column },
}

pub fn creation(table: &TableName, columns: &[Column]) -> String {
    let listed =
        join(columns.iter().take(NAMES_IN_A_LOG), ", ", |column| format!("{:?} {}", column.name, column.sql_type.name));
    match columns.len().saturating_sub(NAMES_IN_A_LOG) {
        0 => format!("Creating the table {table} ({listed})"),
        more => format!("Creating the table {table} ({listed}, and {more} more columns)"),
    }
}

impl Step {
    /// For the log.
    pub fn description(&self) -> String {
        match self {
            Self::Create { table, columns } => creation(table, columns),
            Self::Alter { description, .. } => description.clone(),
            Self::Backfill { table, column, .. } => format!("Filling the column {:?} of {table}", column.name),
            Self::Retype(Retype { table, column, from, to }) if from.name == to.name => {
                format!("Widening the {} column {column:?} of {table} from {:?} to {:?}", to.name, from.kind, to.kind)
            }
            Self::Retype(Retype { table, column, from, to }) => {
                format!("Widening the column {column:?} of {table} from {} to {}", from.name, to.name)
            }
        }
    }

    pub fn apply(&self, session: &mut dyn Session, site: &Site) -> anyhow::Result<()> {
        match self {
            Self::Create { table, columns } => session.create_table(site.dialect(), table, columns)?,
            Self::Alter { sql, .. } => drop(session.execute(sql)?),
            Self::Backfill { update, table, column } => {
                session.execute(update).with_context(|| {
                    format!(
                        "cannot fill the new key or cursor column {:?} from the rows of {table}, whose values must all be {}",
                        column.name, column.sql_type.name
                    )
                })?;
            }
            Self::Retype(change) => {
                let Retype { table, column, from, to } = change;
                let dropped = session.retype(change, site.settings.drop_cascade);
                for view in dropped
                    .with_context(|| format!("cannot change {column:?} of {table} from {} to {}", from.name, to.name))?
                {
                    output::warn(format!(
                        "Dropping the view {view}, and what depends on it, to change the type of {column:?} in {table}"
                    ));
                }
            }
        }
        Ok(())
    }
}

pub fn key_columns(recipe: &Recipe, columns: &[Column]) -> Option<Vec<Column>> {
    recipe.key.iter().map(|name| columns.iter().find(|column| column.name == *name).cloned()).collect()
}

/// A replacement's new table appears only with its rows, by renaming. A merge needs a table to merge into.
pub fn is_created_by_publishing(designer: &Designer) -> bool {
    designer.spec.replaces != Replaces::Nothing
        && designer.spec.dedup.is_none()
        && designer.shapes.iter().all(|shape| shape.is_staging)
}

pub fn steps(designer: &Designer, table: &TableName, design: &Design) -> Vec<Step> {
    let dialect = designer.site.dialect();
    let key = design.recipe.as_ref().and_then(|recipe| key_columns(recipe, &design.layout.columns));
    let stored = designer.shapes.iter().find(|shape| !shape.is_staging);
    let changes: Vec<Step> = designer.shapes.iter().flat_map(|shape| alter(designer, design, shape)).collect();

    // An index on an expression may not survive a change of type.
    let retypes = changes.iter().any(|step| matches!(step, Step::Retype(change) if change.table == *table));
    let is_stale = |index| {
        key_index::is_ours(index) && key.as_ref().map_or(retypes, |key| !key_index::serves(dialect, index, key))
    };
    let (stale, kept): (Vec<_>, Vec<_>) =
        stored.iter().flat_map(|shape| &shape.description.indexes).partition(|index| is_stale(*index));

    let drop_index = |index: &&Index| Step::Alter {
        sql: dialect.drop_index(table, &index.name),
        description: format!("Dropping the index {:?} of {table}, which served an earlier key", index.name),
    };
    let mut steps: Vec<Step> = stale.iter().map(drop_index).collect();
    if stored.is_none() && !is_created_by_publishing(designer) {
        let columns = [design.layout.table_definition(dialect), design.carried.clone()].concat();
        steps.push(Step::Create { table: table.clone(), columns });
    }
    steps.extend(changes);
    steps.extend(key.and_then(|key| {
        let description = format!("Indexing {table} by {}", join(&key, ", ", |column| format!("{:?}", column.name)));
        key_index::create(dialect, table, kept.into_iter(), &key).map(|sql| Step::Alter { sql, description })
    }));
    steps
}

fn alter(designer: &Designer, design: &Design, shape: &Shape) -> Vec<Step> {
    let (dialect, layout) = (designer.site.dialect(), &design.layout);
    let kinds: HashMap<_, _> =
        designer.remembered.iter().map(|mapping| (mapping.column.as_str(), mapping.kind)).collect();
    let mut steps = Vec::new();
    for (index, column) in layout.stored_columns().iter().chain(&design.carried).enumerate() {
        let slot = layout.slots.get(index);
        match shape.column(&column.name) {
            Some(stored) if slot.is_some() || index >= layout.stored_columns().len() => {
                let remembered = kinds.get(column.name.as_str()).copied();
                let declared =
                    slot.filter(|slot| slot.below.is_empty()).map(|slot| designer.spec.fields[slot.field].kind);
                let from =
                    read_as(dialect, &stored.sql_type, remembered.into_iter().chain(declared).chain([column.kind()]));
                if from.kind != column.kind() {
                    steps.push(Step::Retype(Retype {
                        table: shape.name.clone(),
                        column: stored.name.clone(),
                        from,
                        to: column.sql_type.clone(),
                    }));
                }
            }
            Some(_) => {}
            // Staged rows are moved with the columns that they have.
            None if shape.is_staging && slot.is_none_or(|slot| !slot.identifies_row()) => {}
            None => steps.push(Step::Alter {
                sql: dialect.add_column(&shape.name, &Column { required: false, ..column.clone() }),
                description: format!("Adding the column {:?} {} to {}", column.name, column.sql_type.name, shape.name),
            }),
        }
    }
    steps.extend(backfills(designer, design, shape));
    steps
}

/// A new key or cursor column is filled from the JSON that held its value until now.
fn backfills<'a>(designer: &'a Designer, design: &'a Design, shape: &'a Shape) -> impl Iterator<Item = Step> + 'a {
    let (dialect, layout) = (designer.site.dialect(), &design.layout);
    let is_new = |column: &Column| designer.remembered.iter().all(|mapping| mapping.column != column.name);
    let new =
        layout.slots.iter().zip(&layout.columns).filter(move |(slot, column)| slot.identifies_row() && is_new(column));
    new.filter_map(move |(slot, column)| {
        let parent = layout.slots.iter().position(|other| other.field == slot.field && other.below.is_empty());
        let (json, path) = match parent.map(|parent| &layout.columns[parent]).filter(|_| !slot.below.is_empty()) {
            Some(parent) => (Some(parent.name.clone()).filter(|_| parent.kind().is_json())?, slot.below.clone()),
            None => {
                let (field, _) = designer.spec.fields.get_index(slot.field)?;
                (OwnColumn::Overflow.column(dialect, false).name, [std::slice::from_ref(field), &slot.below].concat())
            }
        };
        let (name, value) = (
            dialect.quote(&column.name),
            dialect.extract(&format!("t.{}", dialect.quote(&shape.column(&json)?.name)), &path, &column.sql_type),
        );
        let update = format!("UPDATE {} AS t SET {name} = {value} WHERE {name} IS NULL", dialect.table(&shape.name));
        Some(Step::Backfill { update, table: shape.name.clone(), column: column.clone() })
    })
}
