//! `_airbyte_rejected`: rows that could not be loaded, each with the reason.

use std::time::{SystemTime, UNIX_EPOCH};

use super::{Table, schema_lock};
use crate::destination::column::{Column, TableName};
use crate::destination::error::{Class, DbResult, Fault};
use crate::destination::link::Site;
use crate::destination::rows::RowBuffer;
use crate::destination::{Dialect, Link, Session};
use crate::schema::kind::Kind;
use crate::schema::names::{self, Style};
use crate::value::Cell;
use crate::value::temporal::Moment;

pub const TABLE: &str = "_airbyte_rejected";
const REASON_BYTES: usize = 4096;

pub struct Rejection<'a> {
    /// JSON text.
    pub record: &'a str,
    pub reason: &'a str,
}

/// The record is text: it may have been refused for not fitting the JSON type.
fn columns(dialect: &dyn Dialect) -> [Column; 6] {
    use Kind::{Integer, Text, TimestampTz};
    [
        ("raw_id", Text),
        ("rejected_at", TimestampTz),
        ("sync_id", Integer),
        ("table_name", Text),
        ("reason", Text),
        ("record", Text),
    ]
    .map(|(name, kind)| Column {
        name: dialect.spell(name, Style::Airbyte),
        sql_type: dialect.sql_type(kind),
        required: true,
    })
}

impl Table {
    pub fn rejected_table(&self, dialect: &dyn Dialect) -> TableName {
        self.name.sibling(dialect.spell_table(TABLE, Style::Airbyte))
    }

    pub(super) fn create_rejected_table(&self, link: &mut Link) -> DbResult<()> {
        let dialect = link.dialect();
        link.retry(|session| {
            session.transaction(Some(&schema_lock(dialect, &self.name.schema)), |session| {
                session.create_table(dialect, &self.rejected_table(dialect), &columns(dialect))
            })
        })
    }

    pub(super) fn insert_rejections(
        &self,
        session: &mut dyn Session,
        site: &Site,
        rejections: &[Rejection],
    ) -> DbResult<()> {
        let dialect = site.dialect();
        let (columns, limits) = (columns(dialect), dialect.limits());
        let repertoire = columns[5].sql_type.repertoire;
        let now = Moment::from_epoch_millis(
            SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64,
        );
        // Escaping on the wire can double a text.
        let record_bytes = limits.text_bytes.min((limits.row_bytes / 2).saturating_sub(2 * REASON_BYTES));
        let mut rows = RowBuffer::default();
        for rejection in rejections {
            let record = repertoire.escape(rejection.record);
            let reason = repertoire.escape(names::cut(rejection.reason, REASON_BYTES));
            let (id, parts) = (uuid::Uuid::now_v7().to_string(), names::parts(&record, record_bytes));
            // A record that no one row can hold goes on in further rows with the same id.
            for (part, number) in parts.iter().zip(1..) {
                let reason = match parts.len() {
                    1 => reason.clone(),
                    count => format!("{reason} (part {number:06} of {count:06})"),
                };
                let cells = [
                    Cell::Text(&id),
                    Cell::Timestamp(now),
                    Cell::Integer(self.spec.sync_id),
                    Cell::Text(&self.name.name),
                    Cell::Text(&reason),
                    Cell::Text(part),
                ];
                rows.push(site.destination.encoder(), &columns, &cells);
            }
        }
        site.insert(session, &self.rejected_table(dialect), &columns, rows.rows())
    }

    pub(super) fn has_rejections_of_this_sync(&self, link: &mut Link) -> DbResult<bool> {
        if !link.site.settings.quarantines() {
            return Ok(false);
        }
        let dialect = link.dialect();
        let [_, _, sync_id, table_name, ..] = columns(dialect).map(|column| dialect.quote(&column.name));
        let query = format!(
            "SELECT 1 FROM {} WHERE {sync_id} = {} AND {table_name} = {} LIMIT 1",
            dialect.table(&self.rejected_table(dialect)),
            self.spec.sync_id,
            dialect.literal(&self.name.name)
        );
        match link.retry(|session| session.text(&query)) {
            Err(fault) if fault.is_of(Class::MissingTable) => Ok(false),
            found => Ok(found?.is_some()),
        }
    }

    pub fn quarantine(&self, link: &mut Link, rejections: &[Rejection]) -> DbResult<()> {
        let site = link.site;
        self.create_rejected_table(link)?;
        link.commit_once(&self.name.schema, None, |session| self.insert_rejections(session, site, rejections))
    }
}
