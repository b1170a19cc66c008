//! Postgres, through sqlx. A batch is one binary array a column, unnested by a single INSERT.

pub(super) mod catalog;
pub(super) mod config;
mod copy;
mod dialect;
mod encoder;
pub(super) mod errors;
mod hazards;
mod insert;
mod merge;
mod session;
pub(super) mod transport;

use serde_json::Value;

use self::config::Connector;
use self::dialect::PostgresDialect;
use self::encoder::{PostgresEncoder, SqlAsciiEncoder};
use self::session::PostgresSession;
use super::error::DbResult;
use super::patience::Patience;
use super::{Destination, Dialect, Encoder, Opened, Session};
use crate::protocol::output;

struct Postgres {
    connector: Connector,
    default_schema: String,
    dialect: PostgresDialect,
}

pub fn open(config: &Value, patience: Patience) -> anyhow::Result<Opened> {
    let (connector, default_schema) = config::read(config, "Postgres", errors::from_server)?;
    let session = patience.run(|| PostgresSession::connect(&connector, &default_schema))?;
    if !session.syncs_to_disk {
        output::warn("The server's fsync is off, so a crash of its machine can lose rows that a checkpoint covers");
    }
    let dialect = session.dialect.clone();
    Ok((Box::new(Postgres { connector, default_schema, dialect }), Box::new(session)))
}

impl Destination for Postgres {
    fn dialect(&self) -> &dyn Dialect {
        &self.dialect
    }

    fn encoder(&self) -> &dyn Encoder {
        if self.dialect.stores_bytes { &SqlAsciiEncoder } else { &PostgresEncoder }
    }

    fn connect(&self) -> DbResult<Box<dyn Session>> {
        Ok(Box::new(PostgresSession::connect(&self.connector, &self.default_schema)?))
    }
}
