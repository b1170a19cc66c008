//! Postgres, through sqlx. A batch is one binary array a column, unnested by a single INSERT.

mod catalog;
mod column_type;
mod copy;
mod dialect;
mod encoder;
mod hazards;
mod insert;
mod merge;
mod session;
mod types;
mod views;

use serde_json::Value;
use tracing::warn;

use self::dialect::PostgresDialect;
use self::encoder::{PostgresEncoder, SqlAsciiEncoder};
use self::session::PostgresSession;
use super::Opened;
use crate::model::rows::Encoder;
use crate::store::error::DbResult;
use crate::store::retry::RetryPolicy;
use crate::store::sql::publish::Publisher;
use crate::store::sql::{Database, Dialect, Session};
use crate::wire::pg::config::{self, Connector};
use crate::wire::pg::errors;

struct Postgres {
    connector: Connector,
    default_schema: String,
    dialect: PostgresDialect,
}

pub fn open(config: &Value, retry: RetryPolicy) -> anyhow::Result<Opened> {
    let (connector, default_schema) = config::read(config, "Postgres", errors::from_server)?;
    let session = retry.run(|| PostgresSession::connect(&connector, &default_schema))?;
    if !session.syncs_to_disk {
        warn!("The server's fsync is off, so a crash of its machine can lose rows that a checkpoint covers");
    }
    let dialect = session.dialect.clone();
    Ok((Box::new(Postgres { connector, default_schema, dialect }), Box::new(session)))
}

impl Database for Postgres {
    fn dialect(&self) -> &dyn Dialect {
        &self.dialect
    }

    fn encoder(&self) -> &dyn Encoder {
        if self.dialect.stores_bytes { &SqlAsciiEncoder } else { &PostgresEncoder }
    }

    fn publisher(&self) -> &dyn Publisher {
        &self.dialect
    }

    fn connect(&self) -> DbResult<Box<dyn Session>> {
        Ok(Box::new(PostgresSession::connect(&self.connector, &self.default_schema)?))
    }
}
