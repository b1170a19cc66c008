//! Reasons not to write to a table at all.

use super::design::Designer;
use super::inventory::Inventories;
use super::layout::OwnColumn;
use super::placement::Placement;
use super::transfer::ALL_ROWS;
use crate::destination::column::{Column, TableName};
use crate::destination::error::{Class, DbError, DbResult, Fault};
use crate::destination::link::Site;
use crate::destination::session::Hazard;
use crate::destination::{Dialect, Link, Session};
use crate::error::config_error;
use crate::schema::stream::{Replaces, StreamSpec};

/// Airbyte's older connectors acknowledge a row once it is in the raw table, and type it later.
pub fn no_untyped_rows(link: &mut Link, inventories: &mut Inventories, spec: &StreamSpec) -> anyhow::Result<()> {
    let (site, dialect) = (link.site, link.dialect());
    if site.settings.raw_tables || spec.replaces != Replaces::Nothing {
        return Ok(());
    }
    let placement = Placement::new(site, true, []);
    let mut untyped = || {
        let schema = placement.schema(link, inventories, &spec.id)?;
        let inventory = inventories.get(link, &schema)?;
        let raw =
            placement.adoptable(inventory, &Default::default(), &spec.id).map(|name| TableName::new(&schema, name));
        let Some(raw) = raw else { return Ok(None) };
        let loaded_at = dialect.quote(&OwnColumn::LoadedAt.column(dialect, true).name);
        let query = format!("SELECT 1 FROM {} r WHERE r.{loaded_at} IS NULL LIMIT 1", dialect.table(&raw));
        anyhow::Ok(link.retry(|session| session.text(&query))?.map(|_| raw))
    };
    match untyped() {
        Ok(Some(raw)) => Err(config_error(format!(
            "Airbyte's raw table {raw} has rows that never reached the typed table. \
             Finish one sync with Airbyte's connector first, or drop the raw table if they are not wanted"
        ))),
        // We need no rights on the raw schema.
        Err(fault) if fault.is_of(Class::Config) || fault.is_of(Class::MissingTable) => Ok(()),
        result => result.map(drop),
    }
}

/// Without transactions, a merge or a refresh removes rows by writing over them.
pub fn rows_can_be_replaced(Designer { site, spec, shapes, .. }: &Designer) -> anyhow::Result<()> {
    let removes_some = spec.dedup.is_some() || matches!(spec.replaces, Replaces::GenerationsBelow(_));
    match shapes.iter().find(|shape| !shape.is_staging && shape.description.row_key.is_empty()) {
        Some(shape) if removes_some && !site.dialect().has_transactions() => Err(config_error(format!(
            "{} has no unique key, which deduplicating and refreshing need. Make it anew with one, or drop it",
            shape.name
        ))),
        _ => Ok(()),
    }
}

/// A table that is there before the run, with those of our columns that it has.
pub struct Existing {
    pub table: TableName,
    pub raw_id: Option<Column>,
    pub generation: Option<Column>,
}

impl Existing {
    /// Call before anything changes.
    pub fn check(&self, link: &mut Link, spec: &StreamSpec, hazards: &[(String, Hazard)]) -> anyhow::Result<()> {
        let site = link.site;
        for (_, hazard) in hazards.iter().filter(|(table, _)| *table == self.table.name) {
            if let (Hazard::NotDurable { fix }, false) = (hazard, site.settings.allow_non_durable) {
                return Err(config_error(format!(
                    "a crash of the server would empty {}, with the rows that a checkpoint covers. \
                     Set allow_non_durable, or run: {fix}",
                    self.table
                )));
            }
        }
        self.no_newer_generation(link, spec)?;
        if spec.replaces != Replaces::Nothing {
            link.retry(|session| self.no_foreign_rows(session, site, spec.replaces))?;
            link.retry(|session| self.no_cascade(session, site.dialect(), spec.replaces, hazards))?;
        }
        Ok(())
    }

    /// The rows that a replacement removes, as a condition on unqualified columns.
    pub fn replaced_rows(&self, dialect: &dyn Dialect, replaces: Replaces) -> String {
        match (replaces, &self.generation) {
            (Replaces::GenerationsBelow(minimum), Some(generation)) => {
                format!("coalesce({}, 0) < {minimum}", dialect.quote(&generation.name))
            }
            _ => ALL_ROWS.to_owned(),
        }
    }

    fn has_row(&self, session: &mut dyn Session, dialect: &dyn Dialect, filter: &str) -> DbResult<bool> {
        Ok(session.text(&format!("SELECT 1 FROM {} WHERE {filter} LIMIT 1", dialect.table(&self.table)))?.is_some())
    }

    fn no_newer_generation(&self, link: &mut Link, spec: &StreamSpec) -> anyhow::Result<()> {
        let (Replaces::GenerationsBelow(minimum), Some(column)) = (spec.replaces, &self.generation) else {
            return Ok(());
        };
        let (dialect, table) = (link.dialect(), &self.table);
        let (name, column) = (dialect.table(table), dialect.quote(&column.name));
        match link.retry(|session| session.integer(&format!("SELECT max({column}) FROM {name}")))? {
            Some(newest) if newest > spec.generation => Err(config_error(format!(
                "{table} holds generation {newest}, which is newer than this sync's minimum generation {minimum}, so it \
                 belongs to another connection. To hand it over, run: UPDATE {name} SET {column} = 0"
            ))),
            _ => Ok(()),
        }
    }

    pub fn no_foreign_rows(&self, session: &mut dyn Session, site: &Site, replaces: Replaces) -> DbResult<()> {
        let dialect = site.dialect();
        let is_foreign = match &self.raw_id {
            _ if site.settings.replace_foreign_rows => return Ok(()),
            Some(raw_id) if raw_id.required => return Ok(()),
            Some(raw_id) => format!("{} IS NULL", dialect.quote(&raw_id.name)),
            None => ALL_ROWS.to_owned(),
        };
        if !self.has_row(session, dialect, &format!("{is_foreign} AND {}", self.replaced_rows(dialect, replaces)))? {
            return Ok(());
        }
        let message = format!(
            "{} holds rows that no sync wrote, as they have no _airbyte_raw_id, and this sync would remove them. \
             Move them, give the stream another table, or set replace_foreign_rows",
            self.table
        );
        Err(DbError::new(Class::Config, message))
    }

    pub fn no_cascade(
        &self,
        session: &mut dyn Session,
        dialect: &dyn Dialect,
        replaces: Replaces,
        hazards: &[(String, Hazard)],
    ) -> DbResult<()> {
        let child = hazards.iter().find_map(|(table, hazard)| match hazard {
            // Within the table, an overwrite removes the referring rows anyway.
            Hazard::Cascade { child } if *child == self.table && replaces == Replaces::Everything => None,
            Hazard::Cascade { child } if *table == self.table.name => Some(child),
            _ => None,
        });
        let Some(child) = child else { return Ok(()) };
        if !self.has_row(session, dialect, &self.replaced_rows(dialect, replaces))? {
            return Ok(());
        }
        let message = format!(
            "replacing the rows of {} would delete or change those of {child} that refer to them, by the ON DELETE \
             action (CASCADE, SET NULL or SET DEFAULT) of its foreign key. Sync the stream with append_dedup, or \
             remove that action",
            self.table
        );
        Err(DbError::new(Class::Config, message))
    }
}
