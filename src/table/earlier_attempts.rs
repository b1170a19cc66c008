//! A full refresh that appends starts over with each attempt of the platform's job, so the rows of earlier attempts go.

use std::time::{SystemTime, UNIX_EPOCH};

use super::Table;
use super::registry::{JobRows, Mode};
use crate::destination::Link;
use crate::destination::error::DbResult;
use crate::protocol::output;
use crate::schema::kind::Kind;
use crate::schema::stream::StreamSpec;

/// The start of a version 7 UUID made now.
fn raw_ids_from_now() -> String {
    let millis = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
    format!("{:08x}-{:04x}", millis >> 16, millis & 0xffff)
}

fn job_id(spec: &StreamSpec) -> Option<i64> {
    spec.job.filter(|_| spec.is_full_refresh && Mode::of(spec) == Mode::Append).map(|job| job.id)
}

/// What `stored` says of this job's earlier attempts.
pub fn of_this_job<'a>(spec: &StreamSpec, stored: Option<&'a JobRows>) -> Option<&'a JobRows> {
    stored.filter(|rows| Some(rows.id) == job_id(spec) && spec.job.is_some_and(|job| job.attempt > 0))
}

/// What to store before this attempt writes.
pub fn record(spec: &StreamSpec, stored: Option<&JobRows>) -> Option<JobRows> {
    let Some(id) = job_id(spec) else { return stored.cloned() };
    // The machines of two attempts may disagree on the time.
    let earlier = of_this_job(spec, stored).map(|rows| rows.raw_ids_from.clone());
    Some(JobRows { id, raw_ids_from: earlier.into_iter().fold(raw_ids_from_now(), String::min) })
}

impl Table {
    pub(super) fn remove_earlier_attempts(&self, link: &mut Link, rows: &JobRows) -> DbResult<()> {
        let (dialect, [raw_id, _, meta, generation]) = (link.dialect(), self.layout.metadata());
        let (table, id) = (dialect.table(&self.name), dialect.quote(&raw_id.name));
        let (as_text, meta) = (dialect.identity(&id, &raw_id.sql_type), format!("t.{}", dialect.quote(&meta.name)));
        let mut is_earlier = format!(
            "{as_text} >= {} AND {as_text} LIKE '________-____-7%' AND {} = {}",
            dialect.literal(&rows.raw_ids_from),
            dialect.extract(&meta, &["sync_id".to_owned()], &dialect.sql_type(Kind::Integer)),
            self.spec.sync_id
        );
        // An attempt that resumes keeps its generation.
        if self.spec.has_generation_ids {
            is_earlier += &format!(" AND {} < {}", dialect.quote(&generation.name), self.spec.generation);
        }
        // A path into JSON needs an alias, which not every DELETE takes; and MySQL reads the table only through a copy.
        let delete = format!(
            "DELETE FROM {table} WHERE {id} IN (SELECT {id} FROM (SELECT DISTINCT {id} FROM {table} t WHERE {is_earlier}) e)"
        );
        let removed = link.commit_once(&self.name.schema, None, |session| session.execute(&delete))?;
        if removed > 0 {
            output::info(format!("Removed {removed} rows that earlier attempts of this job appended to {}", self.name));
        }
        Ok(())
    }
}
