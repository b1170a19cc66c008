//! A stream's table through a run: named, evolved, loaded, and merged or replaced.

mod column_names;
mod comparison;
mod design;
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

use self::inventory::Inventory;
use self::layout::Layout;
pub use self::prepare::prepare;
use self::registry::{Definition, Recipe};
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

    /// Changes the table's entry in the registry, as it is now.
    fn amend_definition(&self, link: &mut Link, change: impl Fn(&mut Definition)) -> anyhow::Result<()> {
        let (site, dialect, TableName { schema, name }) = (link.site, link.dialect(), &self.name);
        link.retry(|session| {
            session.transaction(Some(&schema_lock(dialect, schema)), |session| {
                let inventory = Inventory::read(session, dialect, schema)?;
                let Some(mut definition) = inventory.definition_of(name).cloned() else { return Ok(()) };
                change(&mut definition);
                Ok(registry::save(session, site, schema, &[(name, &definition)])?)
            })
        })
    }
}
