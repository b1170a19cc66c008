//! Runs a source into the database, from the state that the last run of the same name saved.

use std::sync::Arc;
use std::time::Instant;

use tracing::info;

use super::cli::SyncOptions;
use super::failure;
use super::setup::{Connected, Setup};
use crate::airbyte::catalog::Catalog;
use crate::airbyte::{output, streams};
use crate::config::read_text_file;
use crate::error::{config_error, transient_error};
use crate::source::{Keeper, Reading, Selection, Source, SyncState};
use crate::store::sql::Ledger;
use crate::{lifecycle, pipeline, shutdown};

const LONGEST_NAME: usize = 64;

pub fn run(dialect: Option<&str>, options: &SyncOptions) -> anyhow::Result<()> {
    let (started, name) = (Instant::now(), &options.name);
    let is_plain = |letter: u8| letter.is_ascii_alphanumeric() || b"_-.".contains(&letter);
    if !(1..=LONGEST_NAME).contains(&name.len()) || !name.bytes().all(is_plain) {
        return Err(config_error(format!(
            "A sync's name must be 1 to {LONGEST_NAME} ASCII letters, digits, _, - or ."
        )));
    }
    let mut setup = Setup::read(dialect, &options.config)?;
    shutdown::listen(failure::report)?;
    if options.print_catalog {
        let selection = select(&mut Source::new(&options.source, &options.source_config)?, options)?;
        return Ok(output::print(&(serde_json::to_string_pretty(&selection)? + "\n"))?);
    }
    setup.fit_buffer();
    let connected = setup.connect(Some(Ledger::new()))?;
    // Before the source runs at all, as even its check may renew a token.
    let Some((states, saved)) = connected.vendor.take_state(&lifecycle::default_schema(connected.rules), name)? else {
        return Err(transient_error(format!(
            "Another sync named {name} is running, or was cut off in the last two minutes"
        )));
    };
    let keeper = Arc::new(Keeper::start(states, SyncState::after(saved.as_deref())?));
    let result = sync(connected, options, &keeper, started);
    keeper.close();
    result
}

fn select(source: &mut Source, options: &SyncOptions) -> anyhow::Result<Selection> {
    source.check()?;
    let mut selection = match &options.catalog {
        Some(path) => Selection::of_configured(&read_text_file(path, "catalog")?)?,
        None => Selection::of_discovered(&source.discover()?)?,
    };
    selection.keep(&options.streams)?;
    Ok(selection)
}

fn sync(connected: Connected, options: &SyncOptions, keeper: &Arc<Keeper>, started: Instant) -> anyhow::Result<()> {
    let Connected { vendor, rules, mut store } = connected;
    let mut source = Source::new(&options.source, &options.source_config)?;
    let mut selection = select(&mut source, options)?;
    let catalog = keeper.prepare(|state| {
        selection.ids().iter().filter(|_| options.refresh).for_each(|id| state.refresh(id));
        selection.number(state.sync_id, |id| state.generations(id))?;
        serde_json::to_string(&selection)
    })?;
    drop(selection);
    let mut specs = streams::from_catalog(&Catalog::parse(&catalog)?, rules.settings, None)?;
    keeper.prepare(|state| specs.iter_mut().for_each(|spec| state.inform(spec)));

    let tables = lifecycle::prepare(&mut *store, rules, specs)?;
    let streams = tables.iter().map(|table| (&table.spec, options.refresh || table.is_new));
    keeper.prepare(|state| state.begin(streams))?;
    keeper.save(|_| {})?;

    info!("Reading {} of the source's streams", tables.len());
    let (reading, input) = Reading::start(source, &catalog, keeper.clone())?;
    let reading = Arc::new(reading);
    drop(catalog);
    let result = pipeline::run(vendor, rules, store, tables, input, reading.clone(), started);
    reading.stop();
    result.and_then(|()| keeper.save(SyncState::end_refreshes))
}
