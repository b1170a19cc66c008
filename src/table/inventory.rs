//! What a schema holds, read in bulk.

use std::collections::{HashMap, HashSet};

use super::registry::{self, Definition, Owner, Source};
use super::staging_name::{self, Leftover};
use crate::destination::column::TableName;
use crate::destination::error::{Class, Fault};
use crate::destination::{Dialect, Link, Session};

#[derive(Clone)]
pub struct Inventory {
    pub schema: String,
    pub exists: bool,
    case_sensitive: bool,
    /// By folded name.
    tables: HashMap<String, String>,
    /// By the digest of their final table.
    staging: HashMap<String, Vec<Leftover>>,
    registry: HashMap<Owner, (String, Definition)>,
    owned: HashSet<String>,
}

impl Inventory {
    /// Only the names of the tables.
    pub fn list(session: &mut dyn Session, dialect: &dyn Dialect, schema: &str) -> anyhow::Result<Self> {
        let tables = session.list_tables(schema)?;
        let mut inventory = Self {
            schema: schema.to_owned(),
            exists: tables.is_some(),
            case_sensitive: dialect.limits().case_sensitive_names,
            tables: HashMap::new(),
            staging: HashMap::new(),
            registry: HashMap::new(),
            owned: HashSet::new(),
        };
        let mut tables = tables.unwrap_or_default();
        tables.sort();
        for name in tables {
            if let Some((digest, purpose)) = staging_name::parse(&name) {
                inventory
                    .staging
                    .entry(digest)
                    .or_default()
                    .push(Leftover { name: TableName::new(schema, &name), purpose });
            }
            inventory.tables.insert(inventory.fold(&name), name);
        }
        Ok(inventory)
    }

    pub fn read(session: &mut dyn Session, dialect: &dyn Dialect, schema: &str) -> anyhow::Result<Self> {
        Self::read_from(session, dialect, schema, Source::Table)
    }

    fn read_from(
        session: &mut dyn Session,
        dialect: &dyn Dialect,
        schema: &str,
        source: Source,
    ) -> anyhow::Result<Self> {
        let mut inventory = Self::list(session, dialect, schema)?;
        if inventory.find(&registry::table(dialect, schema).name).is_some() {
            inventory.registry = registry::read(session, dialect, schema, source)?;
            inventory.owned = inventory.registry.values().map(|(table, _)| inventory.fold(table)).collect();
        }
        Ok(inventory)
    }

    pub fn forget_registry(&mut self) {
        (self.registry, self.owned) = Default::default();
    }

    /// Equal for names that the database takes to be the same.
    pub fn fold(&self, name: &str) -> String {
        if self.case_sensitive { name.to_owned() } else { name.to_lowercase() }
    }

    /// An existing table's name, as the database has it.
    pub fn find(&self, name: &str) -> Option<&str> {
        self.tables.get(&self.fold(name)).map(String::as_str)
    }

    pub fn is_owned(&self, name: &str) -> bool {
        self.owned.contains(&self.fold(name))
    }

    pub fn entry(&self, owner: &Owner) -> Option<&(String, Definition)> {
        self.registry.get(owner)
    }

    /// For a table that has an entry already.
    pub fn update(&mut self, table: &str, definition: Definition) {
        self.registry.insert(definition.owner.clone(), (table.to_owned(), definition));
    }

    pub fn staging_of(&self, table: &TableName) -> Vec<Leftover> {
        self.staging.get(&staging_name::digest(table)).cloned().unwrap_or_default()
    }
}

/// Reads each schema once.
#[derive(Default)]
pub struct Inventories(HashMap<String, Inventory>);

impl Inventories {
    /// The schema of Airbyte's temp tables, if it is not `schema` itself and we may look into it.
    pub fn temp_schema(&mut self, link: &mut Link, schema: &str) -> anyhow::Result<Option<Inventory>> {
        let temp = link.dialect().airbyte_temp_table(&TableName::new(schema, ""));
        match temp.filter(|temp| temp.schema != schema).map(|temp| self.get(link, &temp.schema)) {
            Some(Err(fault)) if fault.is_of(Class::Config) => Ok(None),
            found => Ok(found.transpose()?.cloned()),
        }
    }

    pub fn get(&mut self, link: &mut Link, schema: &str) -> anyhow::Result<&mut Inventory> {
        use std::collections::hash_map::Entry;
        let dialect = link.dialect();
        Ok(match self.0.entry(schema.to_owned()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                unknown.insert(link.retry(|session| Inventory::read_from(session, dialect, schema, Source::CopyIfAny))?)
            }
        })
    }
}
