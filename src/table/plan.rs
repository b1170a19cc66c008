//! Decides each table's name and changes, and makes them. A run that changes nothing takes no lock and runs no DDL.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use anyhow::Context;
use indexmap::IndexMap;

use super::design::{Design, Designer};
use super::evolution::{self, NAMES_IN_A_LOG, Step};
use super::guards::Existing;
use super::inventory::{Inventories, Inventory};
use super::placement::Placement;
use super::registry::{self, Definition, JobRows, Mode, Recipe};
use super::shape::Shape;
use super::staging_name::{Leftover, Purpose};
use super::{comparison, earlier_attempts, guards, schema_lock};
use crate::destination::column::TableName;
use crate::destination::dialect::join;
use crate::destination::error::{Class, Fault};
use crate::destination::link::Site;
use crate::destination::{Ledger, Link, Session};
use crate::error::config_error;
use crate::protocol::output;
use crate::schema::stream::StreamSpec;

/// Tables made in one transaction. Postgres has room for a few thousand locks in all.
const GROUP_SIZE: usize = 250;

pub struct Plan {
    pub name: TableName,
    pub design: Design,
    steps: Vec<Step>,
    /// Only if it differs from the stored one.
    definition: Option<Definition>,
    pub former_recipe: Option<Recipe>,
    /// The registry keeps the former recipe until the rows staged under it are taken over.
    pub defers_recipe: bool,
    pub awaiting_refresh: Vec<String>,
    existing: Option<Existing>,
    /// The stream had no entry in the registry.
    is_new: bool,
    pub last_mode: Option<Mode>,
    pub earlier_attempts: Option<JobRows>,
    pub may_hold_duplicates: bool,
    pub leftovers: Vec<Leftover>,
    pub exists: bool,
    pub has_unique_index: bool,
    renamings: Vec<String>,
}

impl Plan {
    /// Readers wait for such changes, and so for all else in their transaction.
    fn alters_existing_table(&self) -> bool {
        self.existing.is_some() && !self.steps.is_empty()
    }
}

/// Each plan comes with its stream's position.
pub fn plan_and_apply(link: &mut Link, specs: &[StreamSpec]) -> anyhow::Result<Vec<(usize, Plan)>> {
    let (site, dialect) = (link.site, link.dialect());
    let placement = Placement::new(site, site.settings.raw_tables, specs.iter().map(|spec| &spec.id));
    let mut inventories = Inventories::default();
    let mut schemas: IndexMap<String, Vec<usize>> = IndexMap::new();
    for (position, spec) in specs.iter().enumerate() {
        let schema = placement.schema(link, &mut inventories, &spec.id).and_then(|schema| {
            // A stream that we have written to has passed this guard before.
            let is_known = placement.remembered(inventories.get(link, &schema)?, &spec.id).is_some();
            if !(is_known && dialect.is_metered()) {
                guards::no_untyped_rows(link, &mut inventories, spec)?;
            }
            Ok(schema)
        });
        schemas.entry(schema.with_context(|| spec.id.clone())?).or_default().push(position);
    }

    let mut all = Vec::new();
    for (schema, positions) in &schemas {
        let temp_schema = inventories.temp_schema(link, schema)?;
        let inventory = inventories.get(link, schema)?;
        for positions in positions.chunks(if dialect.is_metered() { usize::MAX } else { GROUP_SIZE }) {
            let group = Group {
                site,
                placement: &placement,
                temp_schema: temp_schema.as_ref(),
                specs: positions.iter().map(|&position| &specs[position]).collect(),
                logged: RefCell::default(),
            };
            let mut plans = link.retry(|session| group.plan(session, inventory))?;
            group.check(link, schema, &plans)?;
            if plans.iter().any(|plan| group.has_work_together(plan)) || !bookkeeping(site, inventory).is_empty() {
                // With thousands of streams, each copy of the registry takes tens of megabytes.
                inventory.forget_registry();
                (*inventory, plans) = link.retry(|session| {
                    under_schema_lock(session, site, schema, |session| {
                        // Another process may have done the work while we waited for the lock.
                        let inventory = Inventory::read(session, dialect, schema)?;
                        let plans = group.plan(session, &inventory)?;
                        anyhow::Ok((group.apply(session, inventory, &plans)?, plans))
                    })
                })?;
            }
            for (spec, plan) in group.specs.iter().zip(&mut plans).filter(|(_, plan)| group.goes_alone(plan)) {
                let alone = Group { specs: vec![spec], logged: RefCell::default(), ..group };
                *plan = Plan { is_new: plan.is_new, ..alone.alter_alone(link, inventory, &plan.name)? };
            }
            group.specs.iter().zip(&mut plans).for_each(|(spec, plan)| report(spec, plan));
            all.extend(positions.iter().copied().zip(plans));
        }
    }
    Ok(all)
}

fn under_schema_lock<T>(
    session: &mut dyn Session,
    site: &Site,
    schema: &str,
    work: impl FnOnce(&mut dyn Session) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let applied = session.transaction(Some(&schema_lock(site.dialect(), schema)), |session| work(session));
    // Its owner has merged a staging table since we saw it.
    applied.map_err(|fault| fault.reclassified(Class::MissingTable, Class::Transient))
}

/// Statements that make what the schema lacks.
fn bookkeeping(site: &Site, inventory: &Inventory) -> Vec<String> {
    let (dialect, schema) = (site.dialect(), inventory.schema.as_str());
    let lacks = |table: TableName| inventory.find(&table.name).is_none();
    let statements = [
        (!inventory.exists).then(|| dialect.create_schema(schema)),
        lacks(registry::table(dialect, schema)).then(|| registry::create(dialect, schema)),
        (site.ledger.is_some() && lacks(Ledger::table(dialect, schema))).then(|| Ledger::create(dialect, schema)),
    ];
    statements.into_iter().flatten().collect()
}

/// Streams that share a schema.
struct Group<'a> {
    site: &'a Site,
    placement: &'a Placement<'a>,
    temp_schema: Option<&'a Inventory>,
    specs: Vec<&'a StreamSpec>,
    /// Spares the log the changes of a retry.
    logged: RefCell<HashSet<String>>,
}

impl Group<'_> {
    fn check(&self, link: &mut Link, schema: &str, plans: &[Plan]) -> anyhow::Result<()> {
        let existing = || self.specs.iter().zip(plans).filter_map(|(spec, plan)| Some((spec, plan.existing.as_ref()?)));
        let names: Vec<&str> = existing().map(|(_, existing)| existing.table.name.as_str()).collect();
        if names.is_empty() {
            return Ok(());
        }
        let hazards = link.retry(|session| session.hazards(schema, &names))?;
        existing()
            .try_for_each(|(spec, existing)| existing.check(link, spec, &hazards).with_context(|| spec.id.clone()))
    }

    /// Where queries are metered, DDL holds no reader up, and a transaction for each table would cost more.
    fn goes_alone(&self, plan: &Plan) -> bool {
        plan.alters_existing_table() && !self.site.dialect().is_metered()
    }

    /// A table that is altered alone only gets its name reserved with the others.
    fn has_work_together(&self, plan: &Plan) -> bool {
        if self.goes_alone(plan) { plan.is_new } else { plan.definition.is_some() || !plan.steps.is_empty() }
    }

    /// For a group of one stream, whose table has an entry in the registry.
    fn alter_alone(&self, link: &mut Link, inventory: &mut Inventory, table: &TableName) -> anyhow::Result<Plan> {
        let (site, spec) = (self.site, self.specs[0]);
        link.retry(|session| {
            let altered = under_schema_lock(session, site, &table.schema, |session| {
                if let Some(definition) = registry::read_one(session, site.dialect(), table)? {
                    inventory.update(&table.name, definition);
                }
                let plan = self.plan(session, inventory)?.swap_remove(0);
                if plan.alters_existing_table() {
                    session.limit_lock_waits(table).with_context(|| spec.id.clone())?;
                }
                self.run_steps(session, spec, &plan)?;
                let changed = plan.definition.as_ref().map(|definition| (table.name.as_str(), definition));
                registry::save(session, site, &table.schema, changed.as_slice())?;
                Ok(plan)
            });
            altered.map_err(|fault| name_lock_holders(session, table, fault))
        })
    }

    fn run_steps(&self, session: &mut dyn Session, spec: &StreamSpec, plan: &Plan) -> anyhow::Result<()> {
        for step in &plan.steps {
            if self.logged.borrow_mut().insert(step.description()) {
                output::info(step.description());
            }
            step.apply(session, self.site).with_context(|| spec.id.clone())?;
        }
        Ok(())
    }

    fn plan(&self, session: &mut dyn Session, inventory: &Inventory) -> anyhow::Result<Vec<Plan>> {
        let dialect = self.site.dialect();
        let inventories = || [inventory].into_iter().chain(self.temp_schema);
        let home = |table: &TableName| inventories().find(|home| home.schema == table.schema);
        let mut claimed = HashSet::new();
        let mut place = |spec: &&StreamSpec| {
            let table = TableName::new(&inventory.schema, self.placement.table(inventory, &mut claimed, &spec.id));
            let airbyte = dialect.airbyte_temp_table(&table).filter(|temp| {
                home(temp).is_some_and(|home| home.find(&temp.name).is_some() && !home.is_owned(&temp.name))
            });
            let airbyte = airbyte.map(|name| Leftover { name, purpose: Purpose::Airbyte });
            let leftovers: Vec<_> = airbyte.into_iter().chain(inventory.staging_of(&table)).collect();
            (table, leftovers)
        };
        let places: Vec<_> = self.specs.iter().map(&mut place).collect();
        let tables: Vec<_> = places
            .iter()
            .flat_map(|(table, leftovers)| leftovers.iter().map(|leftover| &leftover.name).chain([table]))
            .collect();
        let (mut described, mut replication_fixes) = (HashMap::new(), Vec::new());
        for home in inventories() {
            let here = tables.iter().filter(|table| table.schema == home.schema);
            let existing: Vec<&str> = here.filter_map(|table| home.find(&table.name)).collect();
            if !existing.is_empty() {
                described.extend(session.describe(&home.schema, &existing)?);
                replication_fixes.extend(session.replication_fixes(&home.schema, &existing)?);
            }
        }

        let plans = self.specs.iter().zip(places).map(|(spec, (name, leftovers))| {
            let joining = leftovers.iter().filter(|leftover| leftover.purpose.holds_acknowledged_rows());
            let tables = [(&name, false)].into_iter().chain(joining.map(|leftover| (&leftover.name, true)));
            let shape = |(table, is_staging): (&TableName, bool)| {
                Some(Shape::new(dialect, table.clone(), is_staging, described.remove(home(table)?.find(&table.name)?)?))
            };
            let shapes: Vec<_> = tables.filter_map(shape).collect();
            self.plan_table(inventory, spec, name, leftovers, &shapes, &replication_fixes)
                .with_context(|| spec.id.clone())
        });
        plans.collect()
    }

    fn plan_table(
        &self,
        inventory: &Inventory,
        spec: &StreamSpec,
        name: TableName,
        leftovers: Vec<Leftover>,
        shapes: &[Shape],
        replication_fixes: &[(String, String)],
    ) -> anyhow::Result<Plan> {
        let stored = self.placement.remembered(inventory, &spec.id).map(|(_, definition)| definition);
        let designer =
            Designer { site: self.site, spec, remembered: stored.map_or(&[], |stored| &stored.columns), shapes };
        guards::rows_can_be_replaced(&designer)?;
        let mut design = designer.design()?;
        let stored_job = stored.and_then(|stored| stored.job.as_ref());
        let earlier_attempts = earlier_attempts::of_this_job(spec, stored_job).cloned();
        let only_inserts = Mode::of(spec) == Mode::Append && leftovers.is_empty() && earlier_attempts.is_none();
        let fixes = replication_fixes
            .iter()
            .filter(|(table, _)| !only_inserts && shapes.iter().any(|shape| shape.name.name == *table));
        let fixes = fixes.map(|(_, sql)| Step::Alter {
            sql: sql.clone(),
            description: format!("A published table must identify its rows to update or delete them. Running: {sql}"),
        });
        let steps: Vec<_> = fixes.chain(evolution::steps(&designer, &name, &design)).collect();
        let former_recipe = stored.and_then(|stored| stored.dedup.clone());
        let awaiting_refresh = comparison::awaiting_refresh(&designer, &design, &steps, stored);
        comparison::check(&designer, &design, former_recipe.as_ref(), &awaiting_refresh)?;
        let defers_recipe = shapes.iter().any(|shape| shape.is_staging)
            && design.recipe.as_ref().zip(former_recipe.as_ref()).is_some_and(|(new, former)| new != former);
        let [raw_id, _, _, generation] = design.layout.metadata();
        let existing = shapes.iter().find(|shape| !shape.is_staging).map(|table| Existing {
            table: name.clone(),
            raw_id: table.column(&raw_id.name).cloned(),
            generation: table.column(&generation.name).cloned(),
        });
        let (mode, stored_mode) = (Mode::of(spec), stored.and_then(|stored| stored.last_mode));
        let is_same_key = design.recipe.as_ref().map(|new| &new.key) == former_recipe.as_ref().map(|old| &old.key);
        let may_hold_duplicates =
            existing.is_some() && mode == Mode::Dedup && !(stored_mode == Some(mode) && is_same_key);
        // The other modes are recorded once a record has come.
        let last_mode = if existing.is_none() || mode == Mode::Dedup { Some(mode) } else { stored_mode };
        let definition = Definition {
            owner: stored.map_or_else(|| self.placement.owner(&spec.id), |stored| stored.owner.clone()),
            columns: std::mem::take(&mut design.mappings),
            dedup: design.recipe.clone().filter(|_| !defers_recipe).or(former_recipe.clone()),
            awaiting_refresh: awaiting_refresh.clone(),
            last_mode,
            job: earlier_attempts::record(spec, stored_job),
        };
        let renamed = definition.columns[designer.remembered.len()..]
            .iter()
            .filter(|mapping| mapping.path != [mapping.column.as_str()]);
        Ok(Plan {
            renamings: renamed
                .take(NAMES_IN_A_LOG)
                .map(|mapping| format!("{:?} is {:?}", mapping.path.join("."), mapping.column))
                .collect(),
            definition: Some(definition).filter(|definition| Some(definition) != stored),
            exists: !evolution::is_created_by_publishing(&designer),
            has_unique_index: shapes.iter().flat_map(|shape| &shape.description.indexes).any(|index| index.unique),
            name,
            design,
            steps,
            former_recipe,
            defers_recipe,
            awaiting_refresh,
            is_new: stored.is_none(),
            existing,
            last_mode,
            earlier_attempts,
            may_hold_duplicates,
            leftovers,
        })
    }

    /// Returns the schema as it then is.
    fn apply(&self, session: &mut dyn Session, mut before: Inventory, plans: &[Plan]) -> anyhow::Result<Inventory> {
        before.forget_registry();
        let schema = &before.schema;
        for statement in bookkeeping(self.site, &before) {
            session.execute(&statement).with_context(|| format!("Cannot set up the schema {schema:?}"))?;
        }
        let mut changed = Vec::new();
        for (spec, plan) in self.specs.iter().zip(plans).filter(|(_, plan)| self.has_work_together(plan)) {
            let definition = match self.goes_alone(plan) {
                true => plan.definition.as_ref().map(|definition| Cow::Owned(Definition::of(definition.owner.clone()))),
                false => self.run_steps(session, spec, plan).map(|()| plan.definition.as_ref().map(Cow::Borrowed))?,
            };
            changed.extend(definition.map(|definition| (plan.name.name.as_str(), definition)));
        }
        let changed: Vec<_> = changed.iter().map(|(table, definition)| (*table, &**definition)).collect();
        registry::save(session, self.site, schema, &changed)?;

        let inventory = Inventory::read(session, self.site.dialect(), schema)?;
        // CREATE TABLE IF NOT EXISTS is content with a view of that name.
        match self.specs.iter().zip(plans).find(|(_, plan)| plan.exists && inventory.find(&plan.name.name).is_none()) {
            Some((spec, plan)) => {
                Err(config_error(format!("{} exists and is not a table; rename or drop it", plan.name))
                    .context(spec.id.clone()))
            }
            None => Ok(inventory),
        }
    }
}

fn name_lock_holders(session: &mut dyn Session, table: &TableName, mut fault: anyhow::Error) -> anyhow::Error {
    if let Some(cause) = fault.cause_mut().filter(|cause| cause.class == Class::Transient) {
        // Not every user may see them.
        let holders = session.lock_holders(table).unwrap_or_default();
        if !holders.is_empty() {
            cause.message += &format!(". {table} cannot be changed while it is in use by {}", holders.join("; "));
        }
    }
    fault
}

/// Logs what was done, and frees it.
fn report(spec: &StreamSpec, plan: &mut Plan) {
    let (is_new, renamings) = (plan.is_new, std::mem::take(&mut plan.renamings));
    plan.definition = None;
    if !renamings.is_empty() {
        output::info(format!("The {} goes to {}, where {}", spec.id, plan.name, renamings.join(", ")));
    } else if is_new && !plan.name.name.eq_ignore_ascii_case(&spec.id.name) {
        output::info(format!("The {} goes to {}", spec.id, plan.name));
    }
    if is_new && plan.existing.is_some() {
        output::info(format!("The {} adopts the existing table {}", spec.id, plan.name));
    }
    (plan.steps, plan.existing) = (Vec::new(), None);
    let layout = &plan.design.layout;
    if let Some(bundle) = layout.bundle.as_ref().filter(|bundle| !bundle.fields.is_empty()) {
        let names = join(
            bundle.fields.iter().filter_map(|&field| spec.fields.get_index(field)).take(NAMES_IN_A_LOG),
            ", ",
            |(name, _)| format!("{name:?}"),
        );
        output::warn(format!(
            "{} has no room for {} fields, which go to _airbyte_overflow, starting with {names}",
            plan.name,
            bundle.fields.len()
        ));
    }
}
