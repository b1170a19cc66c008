//! What the tables may hold, going by what the connector was sent and what it acknowledged.
//!
//! A killed connector leaves doubt: it may or may not have published, or written a row that it did not acknowledge. So
//! the model keeps every table that the rules allow, and drops those that a look at the database rules out.

mod completing;
mod load;
mod table;

use completing::Verdict;
use load::Load;
use table::Table;

use super::platform::{Attempt, Connection};
use crate::support::{Db, Stream};

pub struct Model {
    /// For each stream of the connection, the tables that are possible.
    possible: Vec<Vec<Table>>,
    /// Unlike the platform's ids, this count does not start again in a new installation.
    jobs: u32,
}

impl Model {
    pub fn new(streams: usize) -> Self {
        Self { possible: vec![vec![Table::default()]; streams], jobs: 0 }
    }

    /// Takes in an attempt, and fails the test unless its exit code and its tables are among those allowed.
    pub fn check(&mut self, db: &Db, connection: &Connection, attempt: &Attempt) {
        self.jobs += u32::from(attempt.number == 0);
        let loads: Vec<Load> = attempt.streams.iter().map(|it| Load::new(connection, attempt, it, self.jobs)).collect();
        assert_exit(attempt, &loads);

        for (stream, load) in attempt.streams.iter().zip(&loads) {
            let possible = &mut self.possible[stream.index];
            *possible = possible.iter().flat_map(|table| table.after(load)).collect();
            possible.sort();
            possible.dedup();

            let found = serials(db, &stream.mapped);
            let name = &stream.mapped.name;
            assert!(
                possible.iter().any(|table| table.allows(&found)),
                "{name} holds {found:?}, not one of {possible:?}"
            );
            // The last commit of a killed connector may still be on its way.
            if attempt.run.outcome.code.is_some() {
                possible.retain(|table| table.allows(&found));
                possible.iter_mut().for_each(|table| table.narrow_to(&found));
            }
        }
    }

    /// Whether the stream's table has a row of this id and version.
    pub fn holds(&self, stream: usize, id: i64, version: i64) -> bool {
        self.possible[stream].iter().all(|table| table.holds(id, version))
    }

    /// Whether the stream's table looks as if a dedup had filled it. The model does not cover a dedup into any other.
    pub fn is_deduped(&self, stream: usize) -> bool {
        self.possible[stream].iter().all(Table::is_deduped)
    }
}

fn assert_exit(attempt: &Attempt, loads: &[Load]) {
    let outcome = &attempt.run.outcome;
    let any = |verdict| loads.iter().any(|load| load.overwrite == Some(verdict));
    if outcome.code.is_none() {
        assert!(attempt.run.interrupted, "the connector crashed: {outcome:?}");
    } else if any(Verdict::Refused) {
        outcome.failed("config_error").mentions(&["supports_refreshes", "trust_end_of_input"]);
    } else if any(Verdict::Incomplete) {
        outcome.failed("transient_error");
    } else {
        outcome.succeeded();
    }
}

/// Which records the table holds, sorted. One that was never created holds none.
fn serials(db: &Db, stream: &Stream) -> Vec<i64> {
    let table = db.table(stream);
    if db.columns(&table).is_empty() {
        return Vec::new();
    }
    let rows = db.query(&format!("SELECT {} FROM {} ORDER BY 1", db.sql_column("serial"), db.qualified(&table)));
    rows.iter().map(|row| row[0].as_ref().expect("a serial").parse().unwrap()).collect()
}
