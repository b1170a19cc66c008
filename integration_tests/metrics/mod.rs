//! Load figures: the file, the listener, the log, the terminal and the report.

mod file;
mod listener;
mod log;
mod report;
mod terminal;
mod waits;

use std::path::PathBuf;

use tempfile::TempDir;

use crate::support::*;

/// The stream's table, as the figures name it.
fn label(db: &Db, stream: &Stream) -> String {
    let table = db.table(stream);
    if db.dialect() == "sqlite" { table.name } else { format!("{}.{}", table.schema, table.name) }
}

fn log_lines(outcome: &Outcome) -> Vec<&str> {
    outcome.parts("log").into_iter().map(|log| log["message"].as_str().unwrap()).collect()
}

fn wait_for_log(running: &mut Running, start: &str) -> String {
    loop {
        if let Some(rest) = running.wait_for("LOG")["log"]["message"].as_str().unwrap().strip_prefix(start) {
            return rest.to_owned();
        }
    }
}

struct MetricsFile(TempDir);

impl MetricsFile {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("metrics.jsonl")
    }

    fn sync(&self, db: &Db, streams: &[&Stream]) -> Write {
        db.sync(streams).with("metrics_file", self.path().to_str()).with("metrics_interval_seconds", 0.05)
    }

    /// Leaves out a line that is still being written.
    fn lines(&self) -> Vec<Value> {
        let text = std::fs::read_to_string(self.path()).unwrap_or_default();
        let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn values(&self, table: &str, metric: &str) -> Vec<Value> {
        let lines = self.lines().into_iter().filter(|line| line["tags"] == json!({"table": table, "metric": metric}));
        lines.map(|mut line| line["value"].take()).collect()
    }

    fn sum(&self, table: &str, metric: &str) -> i64 {
        self.values(table, metric).iter().map(|value| value.as_i64().unwrap()).sum()
    }
}
