//! Amazon Redshift, over the Postgres transport. A batch is one multi-row INSERT of literals, so no S3 bucket is needed.

mod catalog;
mod dialect;
mod encoder;
mod errors;
mod merge;
mod session;
mod types;
mod views;

use serde_json::Value;
use tracing::warn;

use self::dialect::RedshiftDialect;
use self::encoder::RedshiftEncoder;
use self::session::RedshiftSession;
use super::Opened;
use crate::model::rows::Encoder;
use crate::store::error::DbResult;
use crate::store::retry::RetryPolicy;
use crate::store::sql::publish::Publisher;
use crate::store::sql::{Database, Dialect, Session};
use crate::wire::pg::config::{self, Connector};

struct Redshift {
    connector: Connector,
    dialect: RedshiftDialect,
}

pub fn open(config: &Value, retry: RetryPolicy) -> anyhow::Result<Opened> {
    if config["uploading_method"]["method"] == "S3 Staging" {
        warn!("uploading_method is ignored: rows go straight to Redshift by INSERT, and S3 is not used");
    }
    let (connector, default_schema) = config::read(config, "Redshift", errors::from_server)?;
    let redshift = Redshift { connector, dialect: RedshiftDialect { default_schema } };
    let session = retry.run(|| redshift.connect())?;
    Ok((Box::new(redshift), session))
}

impl Database for Redshift {
    fn dialect(&self) -> &dyn Dialect {
        &self.dialect
    }

    fn encoder(&self) -> &dyn Encoder {
        &RedshiftEncoder
    }

    fn publisher(&self) -> &dyn Publisher {
        &self.dialect
    }

    fn connect(&self) -> DbResult<Box<dyn Session>> {
        Ok(Box::new(RedshiftSession::connect(&self.connector, self.dialect.clone())?))
    }
}
