//! Jobs and their attempts, as the platform's source code of August 2026 runs them.

mod attempt;
mod catalog;
mod connection;
mod container;
mod empty_source;
mod forwarding;
mod saved_state;
mod source_output;

pub use attempt::Attempt;
pub use catalog::Selected;
pub use connection::{Connection, Mode, Namespace, SourceStream};
pub use container::Kill;
use saved_state::SavedState;
pub use source_output::{SourceOutput, stream_state};

use crate::support::{Value, Write};

/// Streams are given by their place in the connection.
#[derive(Clone, Debug)]
pub enum JobKind {
    Sync,
    /// Reads these streams from the start. With `truncate`, their old rows are to go.
    Refresh {
        streams: Vec<usize>,
        truncate: bool,
    },
    Clear(Vec<usize>),
}

pub struct Job {
    id: i64,
    kind: JobKind,
    attempts: u32,
}

/// What goes wrong in an attempt, apart from the source.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    pub kill: Option<Kill>,
    /// How many of the last STATEs that came back are never saved. It happens to successful attempts too.
    pub lost_states: usize,
}

pub struct Platform {
    pub connection: Connection,
    state: SavedState,
    generations: Vec<i64>,
    last_job: i64,
}

impl Platform {
    /// A new connection. In a new installation, `earlier_jobs` is 0.
    pub fn new(connection: Connection, earlier_jobs: i64) -> Self {
        let generations = vec![0; connection.streams.len()];
        Self { connection, state: SavedState::default(), generations, last_job: earlier_jobs }
    }

    pub fn create_job(&mut self, kind: JobKind) -> Job {
        self.last_job += 1;
        Job { id: self.last_job, kind, attempts: 0 }
    }

    /// Runs the job's next attempt. `read` is the source: it gets its catalog and state, and a clear does not call it.
    pub fn attempt(
        &mut self,
        job: &mut Job,
        faults: Faults,
        read: impl FnOnce(&Value, &[Value]) -> SourceOutput,
    ) -> Attempt {
        self.start_streams_over(job);
        let connection = &self.connection;
        let streams = catalog::select(connection, &job.kind, &self.generations);
        let output = match job.kind {
            JobKind::Clear(_) => empty_source::read(&streams, &self.state),
            _ => read(&catalog::for_source(&streams), &self.state.for_source()),
        };
        let input = forwarding::forward(connection, &streams, &output);

        let catalog = catalog::for_destination(connection, &streams, job.id);
        let write = Write::new(connection.config.clone(), catalog).in_job(job.id, job.attempts);
        let run = container::run(write, input, faults.kill);
        let attempt = Attempt { number: job.attempts, streams, source_succeeded: output.succeeded, run };
        attempt.assert_states_are_echoed();

        let saved = attempt.run.states_read.saturating_sub(faults.lost_states);
        for state in &attempt.run.outcome.states()[..saved] {
            self.state.save(&forwarding::with_source_names(state, &attempt.streams));
        }
        job.attempts += 1;
        attempt
    }

    /// A stream that is read from the start loses its state, and gets a new generation.
    fn start_streams_over(&mut self, job: &Job) {
        let connection = &self.connection;
        let is_first = job.attempts == 0;
        for (index, stream) in connection.streams.iter().enumerate() {
            let resumes = connection.supports_refreshes && connection.resumes_full_refreshes && stream.is_resumable;
            let full_refresh = stream.mode.is_full_refresh() && (is_first || !resumes);
            let starts_over = match &job.kind {
                JobKind::Sync => full_refresh,
                JobKind::Refresh { streams, .. } => full_refresh || (is_first && streams.contains(&index)),
                JobKind::Clear(streams) => is_first && streams.contains(&index),
            };
            if starts_over {
                self.state.delete(&stream.name);
                self.generations[index] += 1;
            }
        }
    }
}
