//! The connector among Airbyte's own tools, from PyPI.

mod faker;
mod faker_jobs;
mod protocol_models;
mod pyairbyte;

use std::process::Command;

use crate::support::required_env;

/// The program that an environment variable names, with telemetry and registry look-ups off.
fn tool(variable: &str) -> Command {
    let mut command = Command::new(required_env(variable));
    command.envs([
        ("AIRBYTE_OFFLINE_MODE", "1"),
        ("DO_NOT_TRACK", "1"),
        ("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true"),
        ("TZ", "UTC"),
    ]);
    command
}

fn script(name: &str) -> String {
    format!("{}/integration_tests/interop/{name}", env!("CARGO_MANIFEST_DIR"))
}
