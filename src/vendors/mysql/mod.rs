//! MySQL and MariaDB, through sqlx. A batch is multi-row INSERTs of literals.

mod catalog;
mod dialect;
mod encoder;
mod errors;
mod expressions;
mod hazards;
mod merge;
mod names;
mod retype;
mod row_lock;
mod server;
mod session;
mod types;

use serde::Deserialize;
use serde_json::Value;
use tracing::warn;

use self::dialect::MysqlDialect;
use self::encoder::MysqlEncoder;
use self::session::MysqlSession;
use super::Opened;
use crate::model::rows::Encoder;
use crate::store::error::DbResult;
use crate::store::retry::RetryPolicy;
use crate::store::sql::publish::Publisher;
use crate::store::sql::{Database, Dialect, Session};
use crate::wire::mysql::config::{self, Connector, Server};
use crate::wire::tls::Mode;

#[derive(Deserialize)]
struct Place {
    port: u16,
    database: String,
}

struct Mysql {
    connector: Connector,
    dialect: MysqlDialect,
}

pub fn open(config: &Value, retry: RetryPolicy) -> anyhow::Result<Opened> {
    let Place { port, database } = crate::config::section(config)?;
    let server = Server {
        product: "MySQL",
        port,
        database: Some(&database),
        default_tls: Mode::Require,
        errors: errors::from_mysql,
    };
    let connector = config::read(config, server)?;
    let session = retry.run(|| MysqlSession::connect(&connector, &database))?;
    let dialect = session.dialect.clone();
    if let Some(setting) = dialect.server.lazy_flush {
        warn!("The server's {setting}, so its crash can lose rows that a checkpoint covers");
    }
    Ok((Box::new(Mysql { connector, dialect }), Box::new(session)))
}

impl Database for Mysql {
    fn dialect(&self) -> &dyn Dialect {
        &self.dialect
    }

    fn encoder(&self) -> &dyn Encoder {
        &MysqlEncoder
    }

    fn publisher(&self) -> &dyn Publisher {
        &self.dialect
    }

    fn connect(&self) -> DbResult<Box<dyn Session>> {
        Ok(Box::new(MysqlSession::connect(&self.connector, &self.dialect.database)?))
    }
}

#[cfg(test)]
mod tests {
    use super::catalog::{IndexPart, StoredIndex};
    use super::server::{Flavor, ServerFacts};
    use super::*;
    use crate::store::sql::snapshot::Sample;

    #[test]
    fn statements_match_their_snapshots() {
        let server = ServerFacts {
            flavor: Flavor::Mysql,
            packet_bytes: 64 << 20,
            page_bytes: 16 << 10,
            folds_table_names: false,
            lazy_flush: None,
        };
        let dialect = MysqlDialect::new("shop", server);
        let sample = Sample::new("mysql", &dialect);
        sample.assert_dialect();
        sample.assert_merge("merge", &dialect, &sample.merge());
        let (start, rows) = (dialect.insert(&sample.table, &sample.columns), sample.rows(&MysqlEncoder));
        sample.assert("insert", [encoder::statement(&start, rows.rows()).unwrap()]);

        let columns = [["id".to_owned(), String::new()], ["c".to_owned(), "a note".to_owned()]];
        let retype = |change, indexes: &[_]| retype::statements(&dialect, &change, &columns, indexes).unwrap();
        sample.assert("retype", sample.retypes().flat_map(|change| retype(change, &[])));
        let parts = ["id", "c"].map(|name| IndexPart { column: name.into(), prefix: String::new(), descending: false });
        let index = StoredIndex { name: "by_c".into(), unique: true, is_usable: true, parts: parts.into() };
        sample.assert("retype_indexed", retype(sample.retypes().nth(1).unwrap(), &[index]));
    }
}
