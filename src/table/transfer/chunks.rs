//! Cuts staged rows into parts that hold whole keys.

use std::ops::Range;

use super::{ALL_ROWS, Transfer, drop_tables};
use crate::destination::Link;
use crate::destination::column::{Column, TableName};
use crate::destination::error::{Class, DbResult, Fault};
use crate::schema::kind::Kind;
use crate::schema::names::Style;
use crate::table::staging_name::{self, Purpose};

/// A table that numbers the staged rows in key order. All rows of a key share the place of the first, so a range
/// of places holds whole keys, and about as many rows as it is long.
pub struct Chunks {
    pub table: TableName,
    pub places: Range<u64>,
}

pub fn split(places: &Range<u64>, rows: u64) -> impl Iterator<Item = Range<u64>> + use<> {
    let (end, step) = (places.end, usize::try_from(rows).unwrap_or(usize::MAX));
    places.clone().step_by(step).map(move |start| start..end.min(start.saturating_add(rows)))
}

impl Transfer<'_> {
    /// As many places as one statement should merge.
    pub(super) fn chunks_of(&self, places: &Range<u64>) -> impl Iterator<Item = Range<u64>> + use<> {
        split(places, self.site.dialect().limits().merge_rows)
    }

    /// Made outside the transaction that uses it, as DDL commits on some databases.
    fn cut_into_chunks(&self, link: &mut Link) -> DbResult<Chunks> {
        let (dialect, merge) = (link.dialect(), self.merge(ALL_ROWS));
        let table = staging_name::fresh(dialect, &self.table.name, Purpose::Chunks);
        let columns = [self.place(), merge.raw_id.clone()];
        let order = if self.key.is_empty() { merge.identity("s", merge.raw_id) } else { merge.key_of("s") };
        let ranked = format!(
            "SELECT rank() OVER (ORDER BY {order}), {} FROM {} s",
            merge.of("s", merge.raw_id),
            dialect.table(self.staging)
        );
        let rows = link.retry(|session| {
            session.transaction(Some(&self.table.lock(dialect)), |session| {
                session.execute(&dialect.drop_table(&table))?;
                session.execute(&dialect.create_table(&table, &columns, None))?;
                let rows = session.execute(&dialect.insert_select(&table, &columns, &ranked))?;
                if dialect.limits().has_indexes {
                    let staging = session.describe(&self.staging.schema, &[&self.staging.name])?;
                    let is_indexed = staging
                        .values()
                        .flat_map(|staging| &staging.indexes)
                        .any(|index| index.leads_with.as_ref() == Some(&merge.raw_id.name));
                    for (indexed, column) in [(&table, &columns[0]), (self.staging, merge.raw_id)]
                        .into_iter()
                        .take(if is_indexed { 1 } else { 2 })
                    {
                        let name = dialect
                            .spell(&format!("_airbyte_lookup_{}", uuid::Uuid::new_v4().simple()), Style::Airbyte);
                        session.execute(&dialect.create_lookup_index(indexed, &name, column))?;
                    }
                }
                DbResult::Ok(rows)
            })
        })?;
        Ok(Chunks { table, places: 1..rows + 1 })
    }

    fn place(&self) -> Column {
        let dialect = self.site.dialect();
        Column::nullable(dialect.spell("place", Style::Airbyte), dialect.sql_type(Kind::Integer))
    }

    pub(super) fn filter(&self, chunks: &Chunks, places: &Range<u64>) -> String {
        let dialect = self.site.dialect();
        let (raw_id, place) = (dialect.quote(&self.table.layout.metadata()[0].name), dialect.quote(&self.place().name));
        let (chunks, Range { start, end }) = (dialect.table(&chunks.table), places);
        format!("{raw_id} IN (SELECT c.{raw_id} FROM {chunks} c WHERE c.{place} >= {start} AND c.{place} < {end})")
    }

    pub fn with_chunks<T>(&self, link: &mut Link, work: impl FnOnce(&mut Link, &Chunks) -> DbResult<T>) -> DbResult<T> {
        let chunks = self.cut_into_chunks(link)?;
        let result = work(link, &chunks);
        if result.as_ref().is_err_and(|fault| fault.is_of(Class::Exhausted)) {
            return result;
        }
        let dropped = drop_tables(link, &[&chunks.table]);
        result.and_then(|value| dropped.map(|()| value))
    }
}
