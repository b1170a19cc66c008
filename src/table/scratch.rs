//! A table that exists only to prove that we can write.

use std::sync::Mutex;

use anyhow::Context;

use super::design::Designer;
use super::inventory::Inventory;
use super::placement::Placement;
use super::staging::Staging;
use super::transfer::drop_tables;
use super::{Table, registry, schema_lock};
use crate::destination::column::TableName;
use crate::destination::{Ledger, Link};
use crate::schema::names::Style;
use crate::schema::stream::{Replaces, StreamSpec};

impl Table {
    /// Makes a table for `spec` with no bookkeeping, runs `work`, and drops the table.
    pub fn with_scratch(
        link: &mut Link,
        spec: StreamSpec,
        work: impl FnOnce(&mut Link, &Table) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let (site, dialect) = (link.site, link.dialect());
        let schema = Placement::new(site, site.settings.raw_tables, []).schema_candidates(&spec.id).swap_remove(0);
        let layout = Designer { site, spec: &spec, remembered: &[], shapes: &[] }.design()?.layout;
        let name = TableName::new(&schema, dialect.spell_table(&spec.id.name, Style::Airbyte));
        let created = link.retry(|session| {
            session.transaction(Some(&schema_lock(dialect, &schema)), |session| {
                let inventory = Inventory::list(session, dialect, &schema)?;
                if !inventory.exists {
                    session.execute(&dialect.create_schema(&schema))?;
                }
                session.create_table(dialect, &name, &layout.table_definition(dialect))?;
                anyhow::Ok(inventory)
            })
        });
        let inventory = created.with_context(|| format!("Cannot create the table {name}"))?;
        let staging = Mutex::new(Staging::new(Replaces::Nothing, Vec::new(), true));
        let table = Table {
            spec,
            name,
            layout,
            loads_in_order: false,
            recipe: None,
            awaiting_refresh: Vec::new(),
            last_mode: Mutex::new(None),
            staging,
        };
        let result = work(link, &table)
            .and_then(|()| delete_rows(link, &table.name))
            .and_then(|()| read_bookkeeping(link, &inventory));
        let dropped = drop_tables(link, &[&table.name]);
        result.and(dropped.with_context(|| format!("Cannot drop the table {}", table.name)))
    }
}

/// Dedups and replacements do, and replication may forbid it.
fn delete_rows(link: &mut Link, table: &TableName) -> anyhow::Result<()> {
    let dialect = link.dialect();
    if dialect.has_transactions() {
        let delete = format!("DELETE FROM {}", dialect.table(table));
        link.retry(|session| session.execute(&delete)).with_context(|| format!("Cannot delete from {table}"))?;
    }
    Ok(())
}

/// Another user's syncs may have made it.
fn read_bookkeeping(link: &mut Link, inventory: &Inventory) -> anyhow::Result<()> {
    let dialect = link.dialect();
    for table in [registry::table(dialect, &inventory.schema), Ledger::table(dialect, &inventory.schema)] {
        if inventory.find(&table.name).is_some() {
            let query = format!("SELECT 1 FROM {} LIMIT 1", dialect.table(&table));
            link.retry(|session| session.query(&query)).with_context(|| format!("Cannot read {table}"))?;
        }
    }
    Ok(())
}
