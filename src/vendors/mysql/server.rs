//! The server's settings: those that a session overrides, and those that we can only read.

use std::time::Duration;

use crate::store::error::{Class, DbError, DbResult};
use crate::store::sql::dialect::join;
use crate::store::sql::session::fields;
use crate::wire::mysql::config::Connector;
use crate::wire::mysql::connection::Connection;

#[derive(Clone, Copy, PartialEq)]
pub enum Flavor {
    Mysql,
    Mariadb,
}

impl Flavor {
    /// A server-wide one would cancel a long count or merge on every try.
    fn statement_timeout(self) -> &'static str {
        match self {
            Self::Mysql => "max_execution_time",
            Self::Mariadb => "max_statement_time",
        }
    }

    /// An expression that tells one server from another.
    fn identity(self) -> &'static str {
        match self {
            Self::Mysql => "@@server_uuid",
            Self::Mariadb => "concat(@@hostname, ':', @@port)",
        }
    }
}

#[derive(Clone, Copy)]
pub struct ServerFacts {
    pub flavor: Flavor,
    pub packet_bytes: usize,
    pub page_bytes: usize,
    pub folds_table_names: bool,
    /// A server-wide setting under which a crash can lose committed rows.
    pub lazy_flush: Option<&'static str>,
}

/// None of these needs a privilege.
const SETTINGS: &str = "SET NAMES utf8mb4, sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION,NO_AUTO_VALUE_ON_ZERO', \
    time_zone = '+00:00', autocommit = 1, completion_type = 'NO_CHAIN', sql_safe_updates = 0, sql_auto_is_null = 0, \
    sql_select_limit = 18446744073709551615, sql_big_selects = 1, max_sort_length = 4096, \
    sort_buffer_size = cast(greatest(@@sort_buffer_size, 8388608) AS UNSIGNED)";

const FACTS: &str = "SELECT @@max_allowed_packet, @@innodb_page_size, @@lower_case_table_names <> 0, \
    @@innodb_flush_log_at_trx_commit IN (0, 2), @@log_bin AND @@binlog_format = 'STATEMENT', \
    @@log_bin AND @@sync_binlog <> 1 AND @@innodb_flush_log_at_trx_commit <> 3";

/// Readers queue behind DDL that waits for a lock, so it must give way. And if our connection is lost and the server
/// does not notice, only `wait_timeout` frees its locks.
fn timeouts(stall_timeout: Duration) -> String {
    let seconds = stall_timeout.as_secs().max(1);
    let limits = [("lock_wait_timeout", seconds), ("innodb_lock_wait_timeout", seconds), ("wait_timeout", 2 * seconds)];
    join(limits, ", ", |(name, most)| format!("{name} = cast(least(@@{name}, {most}) AS UNSIGNED)"))
}

/// Opens a connection, and sets its session up.
pub fn connect(connector: &Connector) -> DbResult<(Connection, ServerFacts)> {
    let mut connection = Connection::open(connector)?;
    // First, as a server that we refuse may not know our settings.
    let [version] = fields(connection.query("SELECT version() LIMIT 1")?.concat());
    let flavor = flavor(&version)?;
    let timeouts = timeouts(connector.route.stall_timeout);
    connection.execute(format!("{SETTINGS}, {timeouts}, {} = 0", flavor.statement_timeout()))?;
    let [packet, page, folds, lazy_redo, logs_statements, lazy_binlog] = fields(connection.query(FACTS)?.concat());
    // Gap locks would make writers wait for each other, but a log of statements is right only with them.
    let isolation = if logs_statements == "1" { "REPEATABLE READ" } else { "READ COMMITTED" };
    connection.execute(format!("SET SESSION TRANSACTION ISOLATION LEVEL {isolation}"))?;
    let size = |text: String| text.parse().map_err(|_| DbError::new(Class::Internal, "a server's size is no number"));
    let facts = ServerFacts {
        flavor,
        packet_bytes: size(packet)?,
        page_bytes: size(page)?,
        folds_table_names: folds == "1",
        lazy_flush: match (&*lazy_redo, &*lazy_binlog) {
            ("1", _) => Some("innodb_flush_log_at_trx_commit is 0 or 2"),
            // Recovery rolls back what the binary log lacks.
            (_, "1") => Some("binary log is on and its sync_binlog is not 1"),
            _ => None,
        },
    };
    connection.watch_statements(flavor.identity())?;
    Ok((connection, facts))
}

fn flavor(version: &str) -> DbResult<Flavor> {
    if version.contains("TiDB") {
        let message = format!("The server is TiDB ({version}), which is not supported. Use MySQL or MariaDB");
        return Err(DbError::new(Class::Config, message));
    }
    let numbers: Vec<u32> = version.split(['.', '-']).map_while(|number| number.parse().ok()).collect();
    let (flavor, oldest) =
        if version.contains("MariaDB") { (Flavor::Mariadb, [10, 6, 0]) } else { (Flavor::Mysql, [8, 0, 23]) };
    if numbers.as_slice() < oldest.as_slice() {
        let message = format!("The server's version is {version}. Upgrade to MySQL 8.0.23, MariaDB 10.6 or later");
        return Err(DbError::new(Class::Config, message));
    }
    Ok(flavor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refuses_a_server_that_lacks_what_the_statements_use() {
        let accepted = |version| flavor(version).is_ok();
        assert_eq!(["8.0.23", "8.4.2-log", "9.1.0", "10.11.6-MariaDB-0+deb12u1"].map(accepted), [true; 4]);
        assert_eq!(["5.7.44-log", "8.0.22", "10.5.9-MariaDB"].map(accepted), [false; 3]);
    }
}
