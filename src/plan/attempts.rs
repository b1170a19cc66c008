//! A full refresh that appends starts over with each attempt of the platform's job, so the rows of earlier attempts go.

use crate::model::change::Attempts;
use crate::model::definition::{JobRows, Mode};
use crate::model::stream::StreamSpec;
use crate::row::layout::Layout;

fn job_id(spec: &StreamSpec) -> Option<i64> {
    spec.job.filter(|_| spec.is_full_refresh && Mode::of(spec) == Mode::Append).map(|job| job.id)
}

fn of_this_job<'a>(spec: &StreamSpec, stored: Option<&'a JobRows>) -> Option<&'a JobRows> {
    stored.filter(|rows| Some(rows.id) == job_id(spec) && spec.job.is_some_and(|job| job.attempt > 0))
}

pub fn earlier_attempts(spec: &StreamSpec, layout: &Layout, stored: Option<&JobRows>) -> Option<Attempts> {
    let rows = of_this_job(spec, stored)?.clone();
    let [raw_id, _, meta, generation] = layout.metadata().map(Clone::clone);
    let below_generation = spec.has_generation_ids.then_some(spec.generation);
    Some(Attempts { rows, sync_id: spec.sync_id, below_generation, raw_id, meta, generation })
}

/// What to store before this attempt writes.
pub fn record(spec: &StreamSpec, stored: Option<&JobRows>, now_millis: u64) -> Option<JobRows> {
    let Some(id) = job_id(spec) else { return stored.cloned() };
    // The start of a version 7 UUID.
    let now = format!("{:08x}-{:04x}", now_millis >> 16, now_millis & 0xffff);
    // The machines of two attempts may disagree on the time.
    let earlier = of_this_job(spec, stored).map(|rows| rows.raw_ids_from.clone());
    Some(JobRows { id, raw_ids_from: earlier.into_iter().fold(now, String::min) })
}
