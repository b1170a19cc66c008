//! The `load` command on bare rows, against `write` of the same rows and against dlt from the same file.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::connector;
use crate::database::postgres::Postgres;
use crate::database::{Database, Databases};
use crate::measure::{Running, Usage};
use crate::peers::Peer;
use crate::report::{Report, Series, wall_time};
use crate::speed::PAIRS;
use crate::workload::{NARROW, Workload};

const RATIO_TO_WRITE: f64 = 1.5;
const RATIO_TO_DLT: f64 = 0.5;
/// Only the first infers its types, as `load` does. The others are told those that Arrow would miss.
const DLT_PATHS: [Peer; 3] = [Peer::Dlt("rows"), Peer::Dlt("arrow-csv"), Peer::Dlt("arrow-adbc")];

pub fn run(databases: &Databases, scratch: &Path, report: &mut Report) -> Result<()> {
    let (workload, rows) = (NARROW.generate(scratch)?, scratch.join("rows.jsonl"));
    DLT_PATHS[0].write_input(&workload, &rows)?;
    against_write(databases, &workload, &rows, report)?;
    against_dlt(&workload, &rows, report)?;
    Ok(fs::remove_file(rows)?)
}

fn against_write(databases: &Databases, workload: &Workload, rows: &Path, report: &mut Report) -> Result<()> {
    report.section(&format!("load: {} narrow rows against write, median of {PAIRS} pairs", NARROW.rows));
    for database in databases {
        let [mut writes, mut loads] = ["write", "load"].map(|name| Series::new(format!("{}, {name}", database.name())));
        for _ in 0..PAIRS {
            writes.runs.push(connector::load_afresh_with(&**database, workload, &json!({}))?);
            loads.runs.push(load(&**database, database.config(), rows)?);
        }
        report.compare(&writes, &loads, Some(RATIO_TO_WRITE));
    }
    Ok(())
}

fn against_dlt(workload: &Workload, rows: &Path, report: &mut Report) -> Result<()> {
    report.section(&format!("load: {} narrow rows into Postgres against dlt, median of {PAIRS} pairs", NARROW.rows));
    let (postgres, methods) = (Postgres::from_environment()?, ["insert", "bulk"]);
    let mut ours = methods.map(|method| Series::new(format!("load, {method}")));
    let mut theirs = DLT_PATHS.map(|peer| Series::new(peer.name()));
    for _ in 0..PAIRS {
        for (method, series) in methods.iter().zip(&mut ours) {
            let mut config = postgres.config();
            config["load_method"] = json!(method);
            series.runs.push(load(&postgres, config, rows)?);
        }
        for (peer, series) in DLT_PATHS.iter().zip(&mut theirs) {
            let usage = measure(&postgres, &peer.command(&postgres, workload)?, File::open(rows)?);
            series.runs.push(usage.with_context(|| peer.name())?);
        }
    }
    for peer in &theirs {
        report.series(peer);
        ours.iter().for_each(|ours| report.ratio("ratio", ours, peer, wall_time, Some(RATIO_TO_DLT)));
    }
    Ok(())
}

fn load(database: &dyn Database, config: Value, rows: &Path) -> Result<Usage> {
    let config_path = rows.with_file_name("load.json");
    fs::write(&config_path, config.to_string())?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_destination-sql"));
    command.args(["load", "--table", NARROW.name, "--config"]).arg(config_path).arg(rows);
    measure(database, &command, Stdio::null()).with_context(|| format!("load into {}", database.name()))
}

fn measure(database: &dyn Database, command: &Command, input: impl Into<Stdio>) -> Result<Usage> {
    database.clear()?;
    let usage = Running::start(command, input)?.succeed()?;
    database.expect_rows(&NARROW.tables(), "true", NARROW.rows)?;
    Ok(usage)
}
