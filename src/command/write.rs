use std::path::Path;
use std::time::Instant;

use super::failure;
use super::setup::Setup;
use crate::destination::Ledger;
use crate::protocol::catalog::Catalog;
use crate::protocol::platform::{self, Job};
use crate::protocol::{output, read_text_file};
use crate::schema::stream;
use crate::{pipeline, shutdown, table};

pub fn run(dialect: Option<&str>, config: &Path, catalog: &Path) -> anyhow::Result<()> {
    let started = Instant::now();
    let mut setup = Setup::read(dialect, config)?;
    setup.fit_buffer();
    platform::require_stdin()?;
    let job = Job::from_environment()?;
    let specs = stream::from_catalog(&Catalog::parse(&read_text_file(catalog, "catalog")?)?, &setup.settings, job)?;
    if job.is_some() && setup.settings.metrics_file().is_some_and(|path| !platform::outlives_the_job(path)) {
        output::warn("metrics_file is outside /local, so it goes with the job's container. Use metrics_listen instead");
    }
    shutdown::listen(failure::report)?;
    let mut link = setup.connect(Some(Ledger::new()))?;
    let tables = table::prepare(&mut link, specs)?;
    pipeline::run(link, tables, started)
}
