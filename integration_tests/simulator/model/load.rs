//! One stream's part of an attempt, in the model's terms.

use super::completing::{Verdict, verdict};
use super::table::Row;
use crate::simulator::platform::{Attempt, Connection, Mode, Selected};
use crate::simulator::source::DELETED_AT;
use crate::support::Value;

pub struct Load {
    pub rows: Vec<Row>,
    pub dedups: bool,
    /// Present if the catalog says `overwrite`.
    pub overwrite: Option<Verdict>,
    pub minimum_generation: i64,
    /// For a retry of a full-refresh append: the job, and the generation below which its rows are stale.
    pub restarts: Option<(u32, i64)>,
    pub got_complete_status: bool,
    pub input_ended: bool,
    /// Of any stream.
    pub had_records: bool,
    pub exited_0: bool,
    pub source_succeeded: bool,
}

impl Load {
    pub fn new(connection: &Connection, attempt: &Attempt, stream: &Selected, job: u32) -> Self {
        let (input, mode) = (&attempt.run.input, stream.source.mode);
        let is_custom = !connection.supports_refreshes;
        let exited_0 = attempt.run.outcome.code == Some(0);
        let row = |(data, acknowledged): (&Value, bool)| Row {
            id: data["id"].as_i64().unwrap(),
            version: data["version"].as_i64().unwrap(),
            serial: data["serial"].as_i64().unwrap(),
            deleted: !data[DELETED_AT].is_null(),
            generation: if is_custom { 0 } else { stream.generation },
            job,
            certain: acknowledged || exited_0,
        };
        let is_its_status =
            |message: &Value| message["trace"]["stream_status"]["stream_descriptor"] == stream.mapped.descriptor();
        Self {
            rows: attempt.records(stream).into_iter().map(row).collect(),
            dedups: mode.dedups(),
            overwrite: (is_custom && mode.overwrites())
                .then(|| verdict(input, stream, connection.trusts_end_of_input())),
            minimum_generation: if is_custom { 0 } else { stream.minimum_generation },
            restarts: (mode == Mode::FullRefreshAppend && attempt.number > 0).then_some((job, stream.generation)),
            got_complete_status: input.iter().any(is_its_status),
            input_ended: attempt.run.input_ended,
            had_records: input.iter().any(|message| message["type"] == "RECORD"),
            exited_0,
            source_succeeded: attempt.source_succeeded,
        }
    }
}
