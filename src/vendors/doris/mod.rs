//! Apache Doris: statements over MySQL's protocol, and rows by Stream Load over HTTP.
//!
//! Doris has no transaction that could span our steps. Every table is therefore of the unique-key model with the raw
//! id as its key, so that writing a row twice stores it once and any step may be repeated.

mod catalog;
mod config;
mod dialect;
mod encoder;
mod errors;
mod merge;
mod publish;
mod retype;
mod session;
#[cfg(test)]
mod statements;
mod stream_load;
mod types;

use std::sync::Arc;

use serde_json::Value;

use self::dialect::DorisDialect;
use self::encoder::DorisEncoder;
use self::session::DorisSession;
use self::stream_load::StreamLoad;
use super::Opened;
use crate::model::rows::Encoder;
use crate::store::error::DbResult;
use crate::store::retry::RetryPolicy;
use crate::store::sql::publish::Publisher;
use crate::store::sql::{Database, Dialect, Loader, Session};
use crate::wire::mysql::config::Connector;

struct Doris {
    connector: Connector,
    dialect: DorisDialect,
    stream_load: StreamLoad,
}

pub fn open(config: &Value, retry: RetryPolicy) -> anyhow::Result<Opened> {
    let doris = Arc::new(config::read(config, retry)?);
    let session = retry.run(|| doris.connect())?;
    Ok((Box::new(doris), session))
}

impl Database for Arc<Doris> {
    fn dialect(&self) -> &dyn Dialect {
        &self.dialect
    }

    fn encoder(&self) -> &dyn Encoder {
        &DorisEncoder
    }

    fn publisher(&self) -> &dyn Publisher {
        &self.dialect
    }

    fn connect(&self) -> DbResult<Box<dyn Session>> {
        Ok(Box::new(DorisSession::connect(self.clone())?))
    }

    fn loader(&self) -> Option<&dyn Loader> {
        Some(&self.stream_load)
    }
}
