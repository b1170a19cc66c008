//! The commands, and how each reports a failure.

mod check;
mod cli;
mod failure;
mod load;
mod plan;
mod replay;
mod report;
mod schemas;
mod setup;
mod spec;
mod status;
mod sync;
mod write;

use std::process::ExitCode;

use clap::Parser;

use self::cli::{Cli, Command};
use crate::airbyte::{log, output};
use crate::source;

pub fn run() -> ExitCode {
    let cli = Cli::parse();
    if !matches!(cli.command, Command::Spec | Command::Check(_) | Command::Write { .. }) {
        output::speak_to_people();
    }
    log::install();
    failure::report_panics();
    let dialect = cli.dialect.as_deref();
    let result = match &cli.command {
        Command::Spec => spec::run(dialect),
        Command::Check(config) => return check::run(dialect, config),
        Command::Write { config, catalog } => write::run(dialect, config, catalog),
        Command::Sync(options) => sync::run(dialect, options),
        Command::Reap { directory } => source::reap(directory),
        Command::Load(options) => load::run(dialect, options),
        Command::Plan { config, catalog } => plan::run(dialect, config, catalog),
        Command::Status { config, schema, json } => status::run(dialect, config, schema, *json),
        Command::Replay { config, table, schema } => replay::run(dialect, config, table, schema.as_ref()),
        Command::Report(options) => report::run(options),
    };
    result.inspect_err(failure::report).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
