//! A dedup never collapses the rows that it finds, so the user must hear of those that share a key.

use super::Table;
use super::transfer::{ALL_ROWS, Transfer};
use crate::destination::Link;
use crate::destination::dialect::join;
use crate::destination::error::DbResult;
use crate::protocol::output;
use crate::schema::kind::Kind;

impl Table {
    pub(super) fn warn_of_duplicates(&self, link: &mut Link) -> DbResult<()> {
        let columns = self.layout.stored_columns().to_vec();
        let transfer = Transfer::new(link.site, self, &self.name, columns, &[], self.recipe.as_ref());
        let (dialect, merge) = (link.dialect(), transfer.merge(ALL_ROWS));
        // Where trailing spaces do not count, only the order tells such texts apart.
        let texts = merge.key.iter().filter(|column| column.kind() == Kind::Text);
        let texts = texts.flat_map(|column| dialect.sort_terms(&merge.of("s", column), &column.sql_type).split_off(1));
        let key = join([merge.key_of("s")].into_iter().chain(texts), ", ", |term| term);
        let (table, raw_id) = (dialect.table(&self.name), dialect.quote(&merge.raw_id.name));
        let surplus = format!(
            "FROM (SELECT s.{raw_id}, row_number() OVER (PARTITION BY {key} ORDER BY {}) AS place FROM {table} s) r \
             WHERE r.place > 1",
            merge.newest_first("s")
        );
        let count = link.retry(|session| session.count(&format!("SELECT count(*) {surplus}")))?;
        if count > 0 {
            output::warn(format!(
                "{} holds {count} older duplicates of its keys, from before it was deduplicated by them. They stay. \
                 To remove them, refresh the stream and remove its records, or run: \
                 DELETE FROM {table} WHERE {raw_id} IN (SELECT r.{raw_id} {surplus})",
                self.name
            ));
        }
        Ok(())
    }
}
