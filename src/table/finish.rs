//! The last step for staged rows: a merge, or a publish that replaces stored rows in one transaction.

use super::Table;
use super::evolution::creation;
use super::guards::Existing;
use super::inventory::Inventory;
use super::staging::{Staging, touched};
use super::transfer::{ALL_ROWS, Transfer, drop_tables, empty_tables, exists};
use crate::destination::column::{Column, TableName};
use crate::destination::error::{Class, DbError, DbResult, Fault};
use crate::destination::link::Site;
use crate::destination::{Dialect, Link, Session};
use crate::protocol::output;
use crate::schema::stream::Replaces;

impl Table {
    /// Call when no load is running. `rejected` rows were quarantined while loading; returns how many more now were.
    pub fn finish(&self, link: &mut Link, rejected: u64) -> anyhow::Result<u64> {
        let staging = &mut *self.staging.lock().unwrap();
        let quarantined = if staging.replaces == Replaces::Nothing {
            self.merge(link, staging)?
        } else {
            if staging.rows > 0 {
                self.record_mode(link)?;
            }
            let quarantined = self.publish(link, staging, rejected)?;
            if !self.awaiting_refresh.is_empty() {
                self.amend_definition(link, |definition| {
                    definition.awaiting_refresh.retain(|column| !self.awaiting_refresh.contains(column))
                })?;
            }
            quarantined
        };
        *staging = Staging::new(Replaces::Nothing, Vec::new(), true);
        Ok(quarantined)
    }

    /// For an overwrite that did not complete.
    pub fn discard(&self, link: &mut Link) -> DbResult<()> {
        let table = self.staging.lock().unwrap().table.take();
        drop_tables(link, table.as_ref().as_slice())
    }

    fn transfer<'a>(&'a self, link: &Link<'a>, staging: &Staging, from: &'a TableName) -> Transfer<'a> {
        let columns = [self.layout.stored_columns(), &staging.carried].concat();
        Transfer::new(link.site, self, from, columns, &staging.carried, self.recipe.as_ref())
    }

    fn merge(&self, link: &mut Link, staging: &Staging) -> anyhow::Result<u64> {
        let merged = staging.table.as_ref().map_or(Ok(0), |from| {
            let transfer = self.transfer(link, staging, from);
            let rows = link.retry(|session| transfer.count(session, ALL_ROWS))?;
            if rows < staging.rows {
                return Err(touched(from));
            }
            transfer.drain(link, rows)
        });
        let quarantined = match merged {
            Ok(quarantined) if !staging.was_taken_over => return Ok(quarantined),
            Ok(quarantined) => quarantined,
            Err(fault) if fault.is_of(Class::MissingTable) => 0,
            Err(fault) => return Err(fault.into()),
        };
        output::warn(format!(
            "Rows that were staged for {} left with their staging table. They are safe if another sync of that table \
             started meanwhile. If the staging table was dropped instead, they are lost: refresh the stream",
            self.name
        ));
        // The process that took them may be far from merging.
        let dialect = link.dialect();
        let inventory = link.retry(|session| Inventory::list(session, dialect, &self.name.schema))?;
        if inventory.find(&self.name.name).is_none() {
            return Err(DbError::new(
                Class::Exhausted,
                format!("{} was dropped during the sync; its rows stay staged", self.name),
            )
            .into());
        }
        Ok(quarantined + self.take_back(link, staging, &inventory.staging_of(&self.name))?)
    }

    fn existing(&self) -> Existing {
        let [raw_id, _, _, generation] = self.layout.metadata();
        let raw_id = Column::nullable(&raw_id.name, raw_id.sql_type.clone());
        Existing { table: self.name.clone(), raw_id: Some(raw_id), generation: Some(generation.clone()) }
    }

    pub(super) fn replaced_rows(&self, dialect: &dyn Dialect, replaces: Replaces) -> String {
        self.existing().replaced_rows(dialect, replaces)
    }

    fn publish(&self, link: &mut Link, staging: &mut Staging, rejected: u64) -> DbResult<u64> {
        if staging.rows == 0 && (rejected > 0 || self.resumes_rejected_refresh(link, staging)?) {
            return Err(self.all_rejected());
        }
        let from = self.staging_table(link, staging)?;
        let published = match staging.final_exists {
            true => Ok(false),
            false => self.publish_by_renaming(link, staging, &from),
        };
        let published =
            published.and_then(|renamed| if renamed { Ok(0) } else { self.replace_rows(link, staging, &from) });
        let quarantined =
            published.map_err(|fault| if fault.is_of(Class::MissingTable) { touched(&from) } else { fault })?;
        drop_tables(link, &staging.superseded.iter().chain([&from]).collect::<Vec<_>>()).map(|()| quarantined)
    }

    /// An earlier attempt acknowledged the rows that it quarantined, so this one would pass for a clear.
    fn resumes_rejected_refresh(&self, link: &mut Link, staging: &Staging) -> DbResult<bool> {
        let may_resume = matches!(staging.replaces, Replaces::GenerationsBelow(_)) && self.spec.sync_id != 0;
        if !(may_resume && staging.final_exists && self.has_rejections_of_this_sync(link)?) {
            return Ok(false);
        }
        let dialect = link.dialect();
        let (table, replaced) = (dialect.table(&self.name), self.replaced_rows(dialect, staging.replaces));
        Ok(link.retry(|session| session.text(&format!("SELECT 1 FROM {table} WHERE {replaced} LIMIT 1")))?.is_some())
    }

    pub(super) fn all_rejected(&self) -> DbError {
        DbError::new(
            Class::Config,
            format!("every row of the replacement was rejected, so {} keeps its old rows", self.name),
        )
    }

    /// Call last before the publish takes effect. The platform cancels a sync by closing both pipes, so the input may
    /// have been cut short, and only writing tells.
    fn announce_publish(&self, staging: &Staging) -> DbResult<()> {
        output::info(format!("Publishing {} rows to {}", staging.rows, self.name));
        output::check_open().map_err(|closed| DbError::new(Class::Exhausted, closed.to_string()))
    }

    /// Call first in the publishing transaction.
    fn check_and_supersede(
        &self,
        session: &mut dyn Session,
        site: &Site,
        staging: &Staging,
        from: &TableName,
    ) -> DbResult<()> {
        if session.count(&format!("SELECT count(*) FROM {}", site.dialect().table(from)))? != staging.rows {
            return Err(touched(from));
        }
        let mut existing = Vec::new();
        for table in &staging.superseded {
            existing.extend(exists(session, table)?.then_some(table));
        }
        empty_tables(session, site, &existing)
    }

    /// Returns false if another process has made the table meanwhile.
    fn publish_by_renaming(&self, link: &mut Link, staging: &Staging, from: &TableName) -> DbResult<bool> {
        let (site, dialect, mut sent) = (link.site, link.dialect(), false);
        link.retry(|session| {
            session.transaction(Some(&self.lock(dialect)), |session| {
                if exists(session, &self.name)? {
                    let is_ours = sent && !exists(session, from)?;
                    return Ok(is_ours
                        && session.count(&format!("SELECT count(*) FROM {}", dialect.table(&self.name)))?
                            >= staging.rows);
                }
                self.check_and_supersede(session, site, staging, from)?;
                output::info(creation(&self.name, &self.staging_columns(dialect, staging)));
                self.announce_publish(staging)?;
                sent = true;
                session.execute(&dialect.rename_table(from, &self.name)).map(|_| true)
            })
        })
    }

    /// DELETE, unlike TRUNCATE or a swap, leaves readers their snapshot and the table its views and grants.
    fn replace_rows(&self, link: &mut Link, staging: &Staging, from: &TableName) -> DbResult<u64> {
        let (site, dialect) = (link.site, link.dialect());
        let existing = self.existing();
        let mut old_rows =
            format!("FROM {} WHERE {}", dialect.table(&self.name), self.replaced_rows(dialect, staging.replaces));
        // Such rows may have come since the run began.
        if !site.settings.replace_foreign_rows {
            old_rows += &format!(" AND {} IS NOT NULL", dialect.quote(&self.layout.metadata()[0].name));
        }
        let cannot_delete =
            |cause: &str| DbError::new(Class::Config, format!("cannot delete the old rows of {}: {cause}", self.name));
        let mut transfer = self.transfer(link, staging, from);
        transfer.replaces = staging.replaces;
        transfer.commit(link, None, |session, apply| {
            self.check_and_supersede(session, site, staging, from)?;
            if !dialect.has_transactions() {
                existing.no_foreign_rows(session, site, staging.replaces)?;
                self.announce_publish(staging)?;
                return apply(session);
            }
            let hazards = session.hazards(&self.name.schema, &[&self.name.name])?;
            existing.no_cascade(session, dialect, staging.replaces, &hazards)?;
            // Counted first: rows that another process appends meanwhile are no sign of a skipped delete.
            let expected =
                if dialect.can_skip_rows() { session.count(&format!("SELECT count(*) {old_rows}"))? } else { 0 };
            let deleted = session.execute(&format!("DELETE {old_rows}"));
            if deleted
                .map_err(|fault| if fault.is_of(Class::Rejected) { cannot_delete(&fault.message) } else { fault })?
                < expected
                && session.count(&format!("SELECT count(*) {old_rows}"))? > 0
            {
                return Err(cannot_delete("a trigger, rule or policy keeps some"));
            }
            let quarantined = apply(session)?;
            if quarantined > 0 && quarantined == staging.rows {
                return Err(self.all_rejected());
            }
            empty_tables(session, site, &[from])?;
            self.announce_publish(staging).map(|()| quarantined)
        })
    }
}
