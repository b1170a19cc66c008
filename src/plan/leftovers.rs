//! How the rows that other runs staged are to enter the table: by the key and the columns that they were staged with.

use super::design::{Design, Designer};
use super::evolution;
use super::shape::Shape;
use crate::config::DeletionMode;
use crate::model::change::Change;
use crate::model::column::{Column, SqlType};
use crate::model::definition::MergeKey;
use crate::model::stage::{Contents, Deletes, KeyColumns, Part, Stage, Status};
use crate::row::layout::{DELETED_AT_FIELD, OwnColumn};

/// A stage that was there when the run began.
#[derive(Clone)]
pub struct Leftover {
    /// Has no columns unless its rows are acknowledged, and still there.
    pub part: Part,
    /// This run can go on in it.
    pub is_like_ours: bool,
}

impl Leftover {
    pub fn without_rows(stage: Stage) -> Self {
        let part = Part { stage, columns: Vec::new(), key: None, deletes: Deletes::Never, marks: None, rows: None };
        Self { part, is_like_ours: false }
    }
}

/// Also returns the changes that the stage needs. `last_key` is the one in the table's definition.
pub fn plan(
    designer: &Designer,
    design: &Design,
    mut stage: Stage,
    shape: &Shape,
    last_key: Option<&MergeKey>,
) -> (Leftover, Vec<Change>) {
    let (types, layout) = (designer.rules.types, &design.layout);
    let flag = shape.column(&OwnColumn::Deleted.column(types, false).name).map(|flag| flag.name.clone());
    // Format 1 kept the key of staged rows in the definition.
    if stage.status == Status::Inherited && flag.is_some() {
        stage.contents.key = last_key.cloned();
    }
    let changes = evolution::changes(designer, design, shape, stage.contents.key.is_none());
    let type_of = |column: &Column| type_after(shape, &changes, column);
    let known = layout.stored_columns().iter().chain(&design.carried);
    let columns: Vec<_> = known.filter(|column| type_of(column).is_some()).cloned().collect();

    let key = stage.contents.key.as_ref().or(design.key.as_ref()).and_then(|key| KeyColumns::find(key, &columns));
    let deletes = match (&key, flag) {
        (None, _) => Deletes::Never,
        (Some(_), Some(flag)) => Deletes::Flagged(flag),
        (Some(_), None) => dated_deletes(designer, design, shape),
    };
    let ours = layout.staging_definition(types);
    let has_our_columns = ours.len() == shape.columns().len()
        && ours.iter().all(|column| type_of(column).is_some_and(|found| found.name == column.sql_type.name));
    let is_like_ours = has_our_columns
        && stage.contents == Contents::of(designer.spec.replaces, designer.spec.generation, design.key.clone());
    let marks = shape.column(&OwnColumn::Marks.column(types, false).name).map(|marks| marks.name.clone());
    (Leftover { part: Part { stage, columns, key, deletes, marks, rows: None }, is_like_ours }, changes)
}

/// The type that a stage's column has once `changes` are made.
fn type_after<'a>(shape: &'a Shape, changes: &'a [Change], column: &Column) -> Option<&'a SqlType> {
    let stored = shape.column(&column.name);
    let changed = changes.iter().find_map(|change| match change {
        Change::AddColumn { column: added, .. } if added.name == column.name => Some(&added.sql_type),
        Change::Retype(retype) if stored.is_some_and(|stored| stored.name == retype.column) => Some(&retype.to),
        _ => None,
    });
    changed.or(stored.map(|stored| &stored.sql_type))
}

/// Rows that were not staged for a merge say only by their own field that they are deletes.
fn dated_deletes(designer: &Designer, design: &Design, shape: &Shape) -> Deletes {
    let field = designer.spec.fields.get_index_of(DELETED_AT_FIELD);
    let slot = design.layout.slots.iter().position(|slot| Some(slot.field) == field);
    match slot.and_then(|slot| shape.column(&design.layout.columns[slot].name)) {
        Some(column) if designer.rules.settings.cdc_deletion_mode == DeletionMode::Hard => {
            Deletes::Dated(column.name.clone())
        }
        _ => Deletes::Never,
    }
}
