//! SQLite, through rusqlite: sqlx's driver makes one more copy of each value than the memory ceiling allows.

mod catalog;
mod dialect;
mod encoder;
mod errors;
mod merge;
mod references;
mod retype;
mod session;
mod types;

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use tracing::warn;

use self::dialect::SqliteDialect;
use self::encoder::SqliteEncoder;
use self::session::SqliteSession;
use super::Opened;
use crate::airbyte::platform;
use crate::config;
use crate::error::config_error;
use crate::model::rows::Encoder;
use crate::store::error::DbResult;
use crate::store::retry::RetryPolicy;
use crate::store::sql::publish::Publisher;
use crate::store::sql::{Database, Dialect, Session};

#[derive(Deserialize)]
struct Config {
    path: PathBuf,
}

struct Sqlite {
    path: PathBuf,
    retry: RetryPolicy,
}

pub fn open(config: &Value, retry: RetryPolicy) -> anyhow::Result<Opened> {
    let Config { path } = config::section(config)?;
    let sqlite = Sqlite { path, retry };
    // SQLite gives these special meanings, some of which forget every row at exit.
    if is_special(&sqlite.path) {
        return Err(config_error("\"path\" must be the plain path of a file, not :memory: or a file: URI"));
    }
    if platform::job()?.is_some() && !platform::outlives_the_job(&sqlite.path) {
        warn!(
            "\"path\" is outside /local. Unless it is on a volume of your own, the file goes with the job's container, \
             while Airbyte keeps the state"
        );
    }
    let session = retry.run(|| sqlite.connect())?;
    Ok((Box::new(sqlite), session))
}

/// A file that is yet to be made is read as an empty database, and stays unmade.
pub fn open_to_read(config: &Value, retry: RetryPolicy) -> anyhow::Result<Opened> {
    let Config { path } = config::section(config)?;
    let has_folder = path.parent().is_some_and(|folder| folder.as_os_str().is_empty() || folder.is_dir());
    let is_unmade = path.metadata().map_or(has_folder, |file| file.is_file() && file.len() == 0);
    if !is_unmade || is_special(&path) {
        return open(config, retry);
    }
    let sqlite = Sqlite { path: ":memory:".into(), retry };
    let session = sqlite.connect()?;
    Ok((Box::new(sqlite), session))
}

fn is_special(path: &Path) -> bool {
    path.to_str().is_some_and(|path| path == ":memory:" || path.starts_with("file:"))
}

impl Database for Sqlite {
    fn dialect(&self) -> &dyn Dialect {
        &SqliteDialect
    }

    fn encoder(&self) -> &dyn Encoder {
        &SqliteEncoder
    }

    fn publisher(&self) -> &dyn Publisher {
        &SqliteDialect
    }

    fn connect(&self) -> DbResult<Box<dyn Session>> {
        Ok(Box::new(SqliteSession::connect(&self.path, self.retry)?))
    }
}
