//! A stream's table through a run: named, evolved, loaded, and merged or replaced.

mod column_names;
mod comparison;
mod design;
mod duplicates;
mod earlier_attempts;
mod evolution;
mod finish;
mod guards;
mod inventory;
mod key_index;
pub mod layout;
mod placement;
mod plan;
mod prepare;
mod registry;
pub mod rejected;
mod scratch;
mod shape;
mod staging;
mod staging_name;
mod takeover;
mod transfer;
mod user_types;

use std::sync::Mutex;

use self::layout::Layout;
pub use self::prepare::prepare;
use self::registry::{Definition, Mode, Recipe};
use self::staging::Staging;
use crate::destination::column::TableName;
use crate::destination::session::Lock;
use crate::destination::{Dialect, Link};
use crate::schema::stream::StreamSpec;

pub struct Table {
    pub spec: StreamSpec,
    pub name: TableName,
    pub layout: Layout,
    /// Under a unique index, which of two rows is refused depends on their order.
    pub loads_in_order: bool,
    recipe: Option<Recipe>,
    /// As in the table's `Definition`.
    awaiting_refresh: Vec<String>,
    /// As in the table's `Definition`.
    last_mode: Mutex<Option<Mode>>,
    staging: Mutex<Staging>,
}

fn lock(dialect: &dyn Dialect, schema: &str, subject: String) -> Lock {
    Lock { name: format!("destination-sql {subject}"), table: registry::table(dialect, schema) }
}

/// Held while tables are made or altered.
fn schema_lock(dialect: &dyn Dialect, schema: &str) -> Lock {
    lock(dialect, schema, format!("schema {schema}"))
}

impl Table {
    /// Held while staged rows are claimed, merged or published.
    fn lock(&self, dialect: &dyn Dialect) -> Lock {
        lock(dialect, &self.name.schema, format!("table {}", self.name))
    }

    /// Whether the rows in the table were appended or deduplicated.
    pub fn was_added_to(&self) -> bool {
        matches!(*self.last_mode.lock().unwrap(), Some(Mode::Append | Mode::Dedup))
    }

    /// Call before this run's rows reach the table. The catalog alone proves nothing: while the platform clears one
    /// stream, it lists the others as appended.
    pub fn record_mode(&self, link: &mut Link) -> anyhow::Result<()> {
        let (mode, mut last_mode) = (Some(Mode::of(&self.spec)), self.last_mode.lock().unwrap());
        if *last_mode != mode {
            self.amend_definition(link, |definition| definition.last_mode = mode)?;
            *last_mode = mode;
        }
        Ok(())
    }

    /// Changes the table's entry in the registry, as it is now.
    fn amend_definition(&self, link: &mut Link, change: impl Fn(&mut Definition)) -> anyhow::Result<()> {
        let (site, dialect, TableName { schema, name }) = (link.site, link.dialect(), &self.name);
        link.retry(|session| {
            session.transaction(Some(&schema_lock(dialect, schema)), |session| {
                let Some(mut definition) = registry::read_one(session, dialect, &self.name)? else { return Ok(()) };
                change(&mut definition);
                Ok(registry::save(session, site, schema, &[(name, &definition)])?)
            })
        })
    }
}
