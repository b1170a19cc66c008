//! A named lock for servers that refuse `GET_LOCK`, as Percona XtraDB Cluster and some Galera releases do.
//!
//! It is a row that is inserted and never committed. That takes a connection of its own, as DDL would commit it.

use super::dialect::MysqlDialect;
use super::{catalog, server};
use crate::model::column::TableName;
use crate::store::error::{Class, DbResult};
use crate::store::sql::Dialect;
use crate::store::sql::session::Lock;
use crate::wire::mysql::config::Connector;
use crate::wire::mysql::connection::Connection;

const TABLE: &str = "_airbyte_locks";
/// The holder is idle, and the next in line waits, for the whole of a long merge.
const TIMEOUTS: &str = "SET wait_timeout = 86400, innodb_lock_wait_timeout = 86400";

pub struct RowLock {
    connection: Connection,
    table: TableName,
    /// The schema's bookkeeping table, if we made ours.
    made_beside: Option<String>,
}

impl RowLock {
    /// `names` are literals.
    pub fn take(connector: &Connector, dialect: &MysqlDialect, lock: &Lock, names: &[String]) -> DbResult<Self> {
        let (mut connection, _) = server::connect(connector)?;
        connection.execute_untagged(TIMEOUTS)?;
        let table = TableName::new(&lock.table.schema, TABLE);
        let (quoted, tables) = (dialect.table(&table), catalog::list_tables(&mut connection, &table.schema)?);
        if tables.is_none() {
            connection.execute(dialect.create_schema(&table.schema))?;
        }
        let is_missing = !tables.iter().flatten().any(|name| name == TABLE);
        if is_missing {
            connection.execute(format!(
                "CREATE TABLE IF NOT EXISTS {quoted} (name varbinary(64) PRIMARY KEY) ENGINE = InnoDB"
            ))?;
        }
        connection.execute_untagged("BEGIN")?;
        // Another process's `check` may just have dropped the table.
        let inserted = connection.execute(format!("INSERT INTO {quoted} VALUES ({})", names.join("), (")));
        inserted.map_err(|fault| fault.reclassified(Class::MissingTable, Class::Transient))?;
        Ok(Self { connection, table, made_beside: is_missing.then(|| lock.table.name.clone()) })
    }

    /// Fails if the lock was lost with its connection or its transaction.
    pub fn confirm(&mut self) -> DbResult<()> {
        self.connection.execute("DO 0").map(drop)
    }

    /// Leaves no table in a schema that no sync uses, as after a `check`.
    pub fn release(mut self, dialect: &MysqlDialect) -> DbResult<()> {
        self.connection.execute_untagged("ROLLBACK")?;
        let Some(bookkeeping) = &self.made_beside else { return Ok(()) };
        if !catalog::list_tables(&mut self.connection, &self.table.schema)?.unwrap_or_default().contains(bookkeeping) {
            self.connection.execute(dialect.drop_table(&self.table))?;
        }
        Ok(())
    }
}
