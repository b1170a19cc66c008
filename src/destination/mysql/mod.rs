//! MySQL and MariaDB, through sqlx. A batch is multi-row INSERTs of literals.

mod catalog;
pub(super) mod config;
pub(super) mod connection;
mod dialect;
mod encoder;
pub(super) mod errors;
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

use self::config::{Connector, Server};
use self::dialect::MysqlDialect;
use self::encoder::MysqlEncoder;
use self::session::MysqlSession;
use super::error::DbResult;
use super::patience::Patience;
use super::{Destination, Dialect, Encoder, Opened, Session};
use crate::net::tls::Mode;
use crate::protocol::output;

#[derive(Deserialize)]
struct Place {
    port: u16,
    database: String,
}

struct Mysql {
    connector: Connector,
    dialect: MysqlDialect,
}

pub fn open(config: &Value, patience: Patience) -> anyhow::Result<Opened> {
    let Place { port, database } = crate::config::section(config)?;
    let server = Server {
        product: "MySQL",
        port,
        database: Some(&database),
        default_tls: Mode::Require,
        errors: errors::from_mysql,
    };
    let connector = config::read(config, server)?;
    let session = patience.run(|| MysqlSession::connect(&connector, &database))?;
    let dialect = session.dialect.clone();
    if let Some(setting) = dialect.server.lazy_flush {
        output::warn(format!("The server's {setting}, so its crash can lose rows that a checkpoint covers"));
    }
    Ok((Box::new(Mysql { connector, dialect }), Box::new(session)))
}

impl Destination for Mysql {
    fn dialect(&self) -> &dyn Dialect {
        &self.dialect
    }

    fn encoder(&self) -> &dyn Encoder {
        &MysqlEncoder
    }

    fn connect(&self) -> DbResult<Box<dyn Session>> {
        Ok(Box::new(MysqlSession::connect(&self.connector, self.dialect.default_namespace())?))
    }
}

#[cfg(test)]
mod tests {
    use super::catalog::{IndexPart, StoredIndex};
    use super::server::{Flavor, ServerFacts};
    use super::*;
    use crate::destination::snapshot::Sample;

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
