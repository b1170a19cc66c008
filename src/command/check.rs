//! Writes one record to a scratch table the way a sync would, and reads it back.

use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, bail};
use serde_json::json;

use super::failure;
use super::setup::Setup;
use crate::destination::Link;
use crate::destination::rows::RowBuffer;
use crate::error::config_error;
use crate::protocol::catalog::Catalog;
use crate::protocol::message::Record;
use crate::protocol::output;
use crate::record::{RowWriter, Undeclared};
use crate::schema::stream;
use crate::table::Table;

/// Long enough for a serverless database to wake, or for a failover.
const RETRY_SECONDS: f64 = 30.0;

/// The platform takes any other exit code for a crash, and would hide the cause.
pub fn run(dialect: Option<&str>, config: &Path) -> ExitCode {
    let failure = check(dialect, config).inspect_err(failure::report).err();
    output::connection_status(failure.as_ref().map(failure::describe).as_deref());
    ExitCode::SUCCESS
}

fn check(dialect: Option<&str>, config: &Path) -> anyhow::Result<()> {
    let mut setup = Setup::read(dialect, config)?;
    // A person can try again, and would rather hear of a mistyped host at once. The platform fails the job instead.
    let is_watched = std::io::stderr().is_terminal() || std::io::stdout().is_terminal();
    setup.settings.retry_seconds = if is_watched { 0.0 } else { setup.settings.retry_seconds.min(RETRY_SECONDS) };
    let name = format!("_airbyte_connection_test_{:016x}", uuid::Uuid::new_v4().as_u64_pair().1);
    let stream = json!({"name": name, "json_schema": {"type": "object", "properties": {"id": {"type": "integer"}}}});
    let catalog = json!({"streams": [{"stream": stream, "destination_sync_mode": "append"}]}).to_string();
    let spec = stream::from_catalog(&Catalog::parse(&catalog)?, &setup.settings, None)?.swap_remove(0);
    Table::with_scratch(&mut setup.connect(None)?, spec, write_and_count)
}

fn write_and_count(link: &mut Link, table: &Table) -> anyhow::Result<()> {
    let record = Record {
        stream: "".into(),
        namespace: None,
        data: vec![("\"id\"", "1")],
        emitted_at: 1_000_000_000_000,
        changes: Vec::new(),
    };
    let mut rows = RowBuffer::default();
    if let Err(refusal) = RowWriter::new(link.site).write(table, &record, &mut Undeclared::default(), &mut rows.bytes) {
        bail!("Cannot encode a test row: {}", refusal.0);
    }
    rows.mark_row();
    table.load(link, rows.rows()).with_context(|| format!("Cannot write to {}", table.name))?;
    let count = format!("SELECT count(*) FROM {}", link.dialect().table(&table.name));
    match link.retry(|session| session.count(&count)).with_context(|| format!("Cannot read {}", table.name))? {
        1 => {}
        rows => return Err(config_error(format!("One row was written to {}, but {rows} were read back", table.name))),
    }
    let [.., generation] = table.layout.metadata();
    for statement in link.dialect().use_each_right(&table.name, generation) {
        link.retry(|session| session.execute(&statement)).with_context(|| format!("Cannot change {}", table.name))?;
    }
    Ok(())
}
