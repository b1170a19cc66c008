//! What a run knows about one stream's table.

use std::sync::{Mutex, MutexGuard};

use super::migrate;
use super::staging::Staging;
use crate::model::change::Task;
use crate::model::column::{Column, TableName};
use crate::model::definition::{Amendment, MergeKey, Mode};
use crate::model::stage::{Contents, Deletes, KeyColumns, Part, Stage, Stamp};
use crate::model::stream::{Replaces, StreamSpec};
use crate::model::types::Types;
use crate::plan::TablePlan;
use crate::row::StreamLayout;
use crate::row::layout::Layout;
use crate::store::error::DbResult;
use crate::store::{NewStage, Store, Target};

pub struct Table {
    pub spec: StreamSpec,
    pub name: TableName,
    pub layout: Layout,
    /// Under a unique index, which of two rows is rejected depends on their order.
    pub loads_in_order: bool,
    /// This run, as the owner of stages.
    pub(super) run: Stamp,
    pub(super) key: Option<MergeKey>,
    /// For a table that is made by publishing: the columns that only leftovers fill.
    pub(super) unmade: Option<Vec<Column>>,
    pub(super) awaiting_refresh: Vec<String>,
    row_key: Vec<String>,
    last_mode: Mutex<Option<Mode>>,
    staging: Mutex<Staging>,
}

impl Table {
    pub(super) fn new(spec: StreamSpec, plan: TablePlan, run: Stamp) -> Self {
        let description = plan.existing.map(|existing| existing.description).unwrap_or_default();
        Self {
            loads_in_order: Mode::of(&spec) == Mode::Append && description.indexes.iter().any(|index| index.unique),
            staging: Mutex::new(Staging::new(spec.replaces)),
            spec,
            name: plan.name,
            layout: plan.layout,
            run,
            key: plan.key,
            unmade: plan.is_made_by_publishing.then_some(plan.carried),
            awaiting_refresh: plan.awaiting_refresh,
            row_key: description.row_key,
            last_mode: Mutex::new(plan.last_mode),
        }
    }

    pub fn stream_layout(&self) -> StreamLayout<'_> {
        StreamLayout { spec: &self.spec, name: &self.name, layout: &self.layout }
    }

    pub fn target(&self) -> Target {
        let [raw_id, extracted_at, meta, generation] = self.layout.metadata().map(Clone::clone);
        let (table, row_key, sync_id) = (self.name.clone(), self.row_key.clone(), self.spec.sync_id);
        Target { table, raw_id, extracted_at, meta, generation, row_key, sync_id }
    }

    pub(super) fn staging(&self) -> MutexGuard<'_, Staging> {
        self.staging.lock().unwrap()
    }

    pub(super) fn key_columns(&self) -> Option<KeyColumns> {
        KeyColumns::find(self.key.as_ref()?, &self.layout.columns)
    }

    /// Later than `previous`, which is the last stage that this run knows of.
    pub(super) fn open_stage(
        &self,
        store: &mut dyn Store,
        types: &dyn Types,
        replaces: Replaces,
        previous: Stamp,
    ) -> DbResult<Stage> {
        let contents = Contents::of(replaces, self.spec.generation, self.key.clone());
        let (id, columns) = (Stamp::after([previous, self.run]), self.layout.staging_definition(types));
        store.open_stage(&self.name, NewStage { id, owner: self.run, contents, columns: &columns })
    }

    /// For a stage that holds this run's rows.
    pub(super) fn part(&self, stage: Stage, rows: Option<u64>) -> Part {
        let deletes = self.layout.delete_flag().map_or(Deletes::Never, |flag| Deletes::Flagged(flag.name.clone()));
        Part { stage, columns: self.layout.stored_columns().to_vec(), key: self.key_columns(), deletes, rows }
    }

    /// Whether the rows in the table were appended or deduplicated.
    pub fn was_added_to(&self) -> bool {
        matches!(*self.last_mode.lock().unwrap(), Some(Mode::Append | Mode::Dedup))
    }

    /// Call before this run's rows reach the table. The catalog alone proves nothing: while the platform clears one
    /// stream, it lists the others as appended.
    pub(super) fn record_mode(&self, store: &mut dyn Store) -> DbResult<()> {
        let (mode, mut last_mode) = (Mode::of(&self.spec), self.last_mode.lock().unwrap());
        if *last_mode != Some(mode) {
            migrate::run_task(store, &self.name, Task::Amend(Amendment::LastMode(mode)))?;
            *last_mode = Some(mode);
        }
        Ok(())
    }
}
