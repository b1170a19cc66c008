//! Applies a staging table's rows to the final table, by insert or by merge, setting aside those that it refuses.

mod chunks;
mod refusals;

use std::ops::Range;

use self::chunks::{Chunks, split};
use super::Table;
use super::evolution::key_columns;
use super::layout::OwnColumn;
use super::registry::Recipe;
use crate::destination::column::{Column, TableName};
use crate::destination::error::{Class, DbError, DbResult, Fault};
use crate::destination::link::Site;
use crate::destination::merge::{Merge, Rewrite};
use crate::destination::{Link, Session};
use crate::schema::stream::Replaces;

pub const ALL_ROWS: &str = "1 = 1";

pub struct Transfer<'a> {
    site: &'a Site,
    table: &'a Table,
    pub staging: &'a TableName,
    columns: Vec<Column>,
    carried: Vec<String>,
    /// Empty unless rows are merged.
    key: Vec<Column>,
    cursor: Option<Column>,
    delete_flag: String,
    /// Without transactions, applying the rows also removes those that they replace.
    pub replaces: Replaces,
}

impl<'a> Transfer<'a> {
    pub fn new(
        site: &'a Site,
        table: &'a Table,
        staging: &'a TableName,
        columns: Vec<Column>,
        carried: &[Column],
        recipe: Option<&Recipe>,
    ) -> Self {
        let cursor = recipe.and_then(|recipe| recipe.cursor.as_ref());
        Self {
            key: recipe.and_then(|recipe| key_columns(recipe, &columns)).unwrap_or_default(),
            cursor: columns.iter().find(|column| Some(&column.name) == cursor).cloned(),
            carried: carried.iter().map(|column| column.name.clone()).collect(),
            delete_flag: OwnColumn::Deleted.column(site.dialect(), false).name,
            replaces: Replaces::Nothing,
            site,
            table,
            staging,
            columns,
        }
    }

    pub fn key(&self) -> &[Column] {
        &self.key
    }

    pub fn merge<'s>(&'s self, filter: &'s str) -> Merge<'s> {
        let [raw_id, extracted_at, ..] = self.table.layout.metadata();
        Merge {
            dialect: self.site.dialect(),
            table: &self.table.name,
            staging: self.staging,
            filter,
            columns: &self.columns,
            carried: &self.carried,
            key: &self.key,
            cursor: self.cursor.as_ref(),
            raw_id,
            extracted_at,
            deleted: &self.delete_flag,
            rewrite: None,
        }
    }

    pub fn count(&self, session: &mut dyn Session, filter: &str) -> DbResult<u64> {
        session.count(&format!("SELECT count(*) FROM {} WHERE {filter}", self.site.dialect().table(self.staging)))
    }

    /// Without transactions: applies every staged row, and removes those that are replaced, in one statement.
    fn rewrite(&self, session: &mut dyn Session) -> DbResult<()> {
        let (dialect, name, replaces) = (self.site.dialect(), &self.table.name, self.replaces);
        session.guard(name)?;
        let stored = session.describe(&name.schema, &[&name.name])?.into_values().next().ok_or_else(|| {
            DbError::new(Class::Exhausted, format!("{name} was dropped during the sync; its rows stay staged"))
        })?;
        let rewrite = Rewrite { stored: &stored, replaces, replaced: &self.table.replaced_rows(dialect, replaces) };
        let statements = dialect.merge(&Merge { rewrite: Some(rewrite), ..self.merge(ALL_ROWS) });
        statements.iter().try_for_each(|statement| session.execute(statement).map(drop))
    }

    fn apply(&self, session: &mut dyn Session, filter: &str) -> DbResult<()> {
        let dialect = self.site.dialect();
        if !dialect.has_transactions() {
            return self.rewrite(session);
        }
        let complete = if self.key.is_empty() {
            let select = format!(
                "SELECT {} FROM {} WHERE {filter}",
                dialect.column_list(&self.columns),
                dialect.table(self.staging)
            );
            let inserted = session.execute(&dialect.insert_select(&self.table.name, &self.columns, &select))?;
            !dialect.can_skip_rows() || inserted == self.count(session, filter)?
        } else {
            let mut statements = dialect.merge(&self.merge(filter));
            let skipped = statements.pop_if(|_| dialect.can_skip_rows());
            let mut merge = || {
                statements.iter().try_for_each(|statement| session.execute(statement).map(drop))?;
                DbResult::Ok(skipped.as_ref().map_or(Ok(0), |skipped| session.count(skipped))? == 0)
            };
            // A row that someone else was changing is skipped too. It is locked by then, so a second pass gets it.
            merge()? || merge()?
        };
        if complete { Ok(()) } else { Err(DbError::rows_skipped()) }
    }

    fn kept_if_refused(&self, fault: DbError, mend: &str) -> DbError {
        if !fault.is_of(Class::Rejected) {
            return fault;
        }
        let (table, staging) = (&self.table.name, self.staging);
        DbError::new(Class::Config, format!("{table} refused a row: {fault}. The rows are kept in {staging}. {mend}"))
    }

    /// Runs `step` in one transaction under the table's lock. `step` is given a function that applies the rows of
    /// `part`, or all, and returns how many it quarantined.
    pub fn commit(
        &self,
        link: &mut Link,
        part: Option<(&Chunks, Range<u64>)>,
        mut step: impl FnMut(&mut dyn Session, Apply) -> DbResult<u64>,
    ) -> DbResult<u64> {
        let filters = match &part {
            Some((chunks, places)) => self.chunks_of(places).map(|places| self.filter(chunks, &places)).collect(),
            None => vec![ALL_ROWS.to_owned()],
        };
        let apply = |session: &mut dyn Session| filters.iter().try_for_each(|filter| self.apply(session, filter));
        let chunks = part.as_ref().map(|(chunks, _)| *chunks);
        let whole = self.commit_once(link, chunks, |session| step(session, &|session| apply(session).map(|()| 0)));
        match whole {
            Err(refusal) if refusal.is_of(Class::Rejected) && self.site.settings.quarantines() => {}
            result => {
                let mend = "Change the table or those rows, or set on_rejected_row to quarantine";
                return result.map_err(|fault| self.kept_if_refused(fault, mend));
            }
        }
        self.table.create_rejected_table(link)?;
        if !link.dialect().has_savepoints() {
            let screened = self.commit_once(link, chunks, |session| {
                step(session, &|session| {
                    let quarantined =
                        filters.iter().map(|filter| self.quarantine_nulls(session, filter)).sum::<DbResult<u64>>()?;
                    // Checked first, as a replacement cannot be undone everywhere.
                    if quarantined > 0 && self.replaces != Replaces::Nothing && self.count(session, ALL_ROWS)? == 0 {
                        return Err(self.table.all_rejected());
                    }
                    apply(session).map(|()| quarantined)
                })
            });
            return screened.map_err(|fault| self.kept_if_refused(fault, "Change the table or those rows"));
        }
        let mut sifted = |link: &mut Link, chunks: &Chunks, places: Range<u64>| {
            self.commit_once(link, Some(chunks), |session| {
                step(session, &|session| {
                    session.check_constraints_at_once(&self.table.name)?;
                    self.chunks_of(&places).map(|places| self.sift(session, chunks, places)).sum()
                })
            })
        };
        let sifted = match part {
            Some((chunks, places)) => sifted(link, chunks, places),
            None => self.with_chunks(link, |link, chunks| sifted(link, chunks, chunks.places.clone())),
        };
        let mend = "That constraint is checked only by the commit, so the row cannot be set aside. Change the table or those rows";
        sifted.map_err(|fault| self.kept_if_refused(fault, mend))
    }

    /// Callers take a missing table to mean that another process has our rows. So it must be one of ours that is missing.
    fn commit_once(
        &self,
        link: &mut Link,
        chunks: Option<&Chunks>,
        work: impl FnMut(&mut dyn Session) -> DbResult<u64>,
    ) -> DbResult<u64> {
        let (table, staging) = (&self.table.name, self.staging);
        let fault = match link.commit_once(&table.schema, Some(&self.table.lock(link.dialect())), work) {
            Err(fault) if fault.is_of(Class::MissingTable) => fault,
            result => return result,
        };
        for ours in [staging, table].into_iter().chain(chunks.map(|chunks| &chunks.table)) {
            if !link.retry(|session| exists(session, ours))? {
                return Err(fault);
            }
        }
        let mend = "Mend or drop the trigger or constraint that uses it";
        Err(DbError::new(
            Class::Config,
            format!("{table} cannot be written: {fault}. {mend}. The rows are kept in {staging}"),
        ))
    }

    /// Applies all `rows` staged rows and drops the staging table. Returns how many were quarantined.
    pub fn drain(&self, link: &mut Link, rows: u64) -> DbResult<u64> {
        let (dialect, settings) = (link.dialect(), &self.site.settings);
        let commit_rows = settings.merge_commit_rows.filter(|_| dialect.has_transactions()).unwrap_or(u64::MAX);
        // Merging a row again changes nothing, so a merge may stop anywhere. An insert must empty its source as it commits.
        let quarantined = if self.key.is_empty() {
            self.commit(link, None, |session, apply| {
                let quarantined = apply(session)?;
                empty_tables(session, self.site, &[self.staging]).map(|()| quarantined)
            })?
        } else if rows <= commit_rows.min(dialect.limits().merge_rows) {
            self.commit(link, None, |session, apply| apply(session))?
        } else {
            self.with_chunks(link, |link, chunks| {
                let parts = split(&chunks.places, commit_rows);
                parts.map(|places| self.commit(link, Some((chunks, places)), |session, apply| apply(session))).sum()
            })?
        };
        drop_tables(link, &[self.staging]).map(|()| quarantined)
    }
}

pub type Apply<'a> = &'a dyn Fn(&mut dyn Session) -> DbResult<u64>;

/// Takes the rows away as part of the open transaction. Follow its commit with [`drop_tables`].
pub fn empty_tables(session: &mut dyn Session, site: &Site, tables: &[&TableName]) -> DbResult<()> {
    let dialect = site.dialect();
    // Without transactions the rows must stay until they are safe elsewhere, and may be applied again.
    for table in tables.iter().filter(|_| dialect.has_transactions()) {
        let statement = if dialect.limits().transactional_ddl {
            dialect.drop_table(table)
        } else {
            format!("DELETE FROM {}", dialect.table(table))
        };
        session.execute(&statement)?;
    }
    Ok(())
}

pub fn exists(session: &mut dyn Session, table: &TableName) -> DbResult<bool> {
    Ok(!session.describe(&table.schema, &[&table.name])?.is_empty())
}

pub fn drop_tables(link: &mut Link, tables: &[&TableName]) -> DbResult<()> {
    let dialect = link.dialect();
    tables.iter().try_for_each(|table| link.retry(|session| session.execute(&dialect.drop_table(table)).map(drop)))
}
