//! Where a run's rows go first: the final table, or a staging table of its own that is made when needed.

use super::staging_name::{self, Purpose};
use super::transfer::exists;
use super::{Table, lock};
use crate::destination::column::{Column, TableName};
use crate::destination::error::{Class, DbError, DbResult, Fault};
use crate::destination::loader::{Loader, RowSource};
use crate::destination::rows::Rows;
use crate::destination::{Dialect, Link};
use crate::schema::stream::Replaces;

/// Each time, another process must have started between our making the table and our writing to it.
const MOST_TAKEOVERS_IN_A_ROW: usize = 20;

pub struct Staging {
    /// `Nothing` once the replacement is published.
    pub replaces: Replaces,
    pub table: Option<TableName>,
    pub rows: u64,
    pub carried: Vec<Column>,
    pub final_exists: bool,
    pub was_taken_over: bool,
    /// Earlier runs' staging tables, which go when an overwrite is published.
    pub superseded: Vec<TableName>,
}

impl Staging {
    pub fn new(replaces: Replaces, carried: Vec<Column>, final_exists: bool) -> Self {
        Self { replaces, table: None, rows: 0, carried, final_exists, was_taken_over: false, superseded: Vec::new() }
    }

    pub fn purpose(&self) -> Purpose {
        match self.replaces {
            Replaces::Nothing => Purpose::Dedup,
            Replaces::GenerationsBelow(_) => Purpose::Refresh,
            Replaces::Everything => Purpose::Overwrite,
        }
    }
}

pub fn touched(staging: &TableName) -> DbError {
    DbError::new(
        Class::Exhausted,
        format!("another process removed or changed the staging table {staging}, so nothing was published"),
    )
}

impl Table {
    pub(super) fn uses_staging(&self, staging: &Staging) -> bool {
        self.recipe.is_some() || staging.replaces != Replaces::Nothing
    }

    /// The final table's, so that a rename can publish it, and the delete flag.
    pub(super) fn staging_columns(&self, dialect: &dyn Dialect, staging: &Staging) -> Vec<Column> {
        self.layout
            .table_definition(dialect)
            .into_iter()
            .chain(staging.carried.iter().chain(self.layout.delete_flag()).cloned())
            .collect()
    }

    pub(super) fn staging_table(&self, link: &mut Link, staging: &mut Staging) -> DbResult<TableName> {
        if let Some(table) = &staging.table {
            return Ok(table.clone());
        }
        let dialect = link.dialect();
        let table = staging_name::fresh(dialect, &self.name, staging.purpose());
        let columns = self.staging_columns(dialect, staging);
        let lock = lock(dialect, &table.schema, format!("staging {table}"));
        // Under the lock, a retry cannot race with an attempt that the server is still running.
        link.retry(|session| {
            session.transaction(Some(&lock), |session| session.create_table(dialect, &table, &columns))
        })?;
        staging.rows = 0;
        Ok(staging.table.insert(table).clone())
    }

    fn target(&self, link: &mut Link) -> DbResult<TableName> {
        let mut staging = self.staging.lock().unwrap();
        if self.uses_staging(&staging) { self.staging_table(link, &mut staging) } else { Ok(self.name.clone()) }
    }

    /// Commits all of `rows` or none. They are then safe to acknowledge, unless the run overwrites.
    pub fn load(&self, link: &mut Link, rows: Rows) -> DbResult<()> {
        let site = link.site;
        if let Some(loader) = site.destination.loader() {
            return self.load_through(link, loader, &rows);
        }
        self.commit_rows(link, rows.count() as u64, |link, target| {
            link.commit_once(&target.schema, None, |session| site.insert(session, target, &self.layout.columns, rows))
        })
    }

    /// Like `load`, for rows that need not be in memory.
    pub fn load_through(&self, link: &mut Link, loader: &dyn Loader, rows: &dyn RowSource) -> DbResult<()> {
        self.commit_rows(link, rows.count(), |link, target| {
            loader.load(target, &self.layout.columns, rows, *target != self.name, &link.retries)
        })
    }

    fn commit_rows(
        &self,
        link: &mut Link,
        rows: u64,
        commit: impl Fn(&mut Link, &TableName) -> DbResult<()>,
    ) -> DbResult<()> {
        let mut takeovers = 0;
        loop {
            let target = self.target(link)?;
            let loaded = commit(link, &target).and_then(|()| self.confirm_not_taken(link, &target));
            let mut staging = self.staging.lock().unwrap();
            let is_current = staging.table.as_ref() == Some(&target);
            match loaded {
                Ok(()) if is_current => staging.rows += rows,
                Err(fault)
                    if fault.is_of(Class::MissingTable)
                        && target != self.name
                        && takeovers < MOST_TAKEOVERS_IN_A_ROW =>
                {
                    if staging.replaces != Replaces::Nothing {
                        return Err(touched(&target));
                    }
                    staging.table.take_if(|_| is_current);
                    staging.was_taken_over = true;
                    takeovers += 1;
                    continue;
                }
                _ => {}
            }
            return loaded;
        }
    }

    /// A staging table that still has its name after our commit can only be taken with those rows in it.
    fn confirm_not_taken(&self, link: &mut Link, target: &TableName) -> DbResult<()> {
        let is_safe = link.dialect().rename_waits_for_inserts() || *target == self.name;
        if is_safe || link.retry(|session| exists(session, target))? {
            return Ok(());
        }
        Err(DbError::new(Class::MissingTable, format!("another process took over {target}")))
    }

    /// What `load` would return, with nothing committed.
    pub fn try_load(&self, link: &mut Link, rows: Rows) -> DbResult<()> {
        let (site, target) = (link.site, self.target(link)?);
        link.retry(|session| {
            let loaded = session.begin(None).and_then(|()| site.insert(session, &target, &self.layout.columns, rows));
            let undone = session.rollback();
            loaded.and(undone)
        })
    }
}
