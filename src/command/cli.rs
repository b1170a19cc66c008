use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

/// An Airbyte destination for SQL databases.
#[derive(Parser)]
#[command(version)]
pub struct Cli {
    /// The database, unless the config has a "dialect" [default: $DESTINATION_DIALECT, else postgres]
    #[arg(long, global = true)]
    pub dialect: Option<String>,
    #[command(subcommand)]
    pub command: Command,
}

// The flag forms are how Airbyte's own images are called from inside.
#[derive(Subcommand)]
pub enum Command {
    /// Print the config form
    #[command(long_flag = "spec")]
    Spec,
    /// Test a config by writing a row to a scratch table
    #[command(long_flag = "check")]
    Check(ConfigFile),
    /// Load Airbyte messages, one a line, from standard input
    #[command(long_flag = "write")]
    Write {
        #[command(flatten)]
        config: ConfigFile,
        /// The configured catalog, as JSON
        #[arg(long, value_name = "FILE")]
        catalog: PathBuf,
    },
    /// Rank the tables in metrics files by load, with a heat map over time
    Report(ReportOptions),
}

#[derive(Args)]
pub struct ReportOptions {
    /// What syncs wrote to their metrics_file
    #[arg(required = true, value_name = "METRICS_FILE")]
    pub files: Vec<PathBuf>,
    /// Also write the report, with every table, as one self-contained page
    #[arg(long, value_name = "OUT")]
    pub html: Option<PathBuf>,
    /// What counts as load [default: time]
    #[arg(long)]
    pub by: Option<Measure>,
    /// How many tables to print, or 0 for all
    #[arg(long, value_name = "N", default_value_t = 15)]
    pub top: usize,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Measure {
    Time,
    Rows,
    Bytes,
}

#[derive(Args)]
pub struct ConfigFile {
    /// The connection settings, as JSON
    #[arg(long = "config", value_name = "FILE")]
    pub path: PathBuf,
    /// Set a key of the config from env:NAME or file:PATH, and keep it out of all output. Dots part nested keys
    #[arg(long = "secret", value_name = "KEY=SOURCE")]
    pub secrets: Vec<String>,
}
