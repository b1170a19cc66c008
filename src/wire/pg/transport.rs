//! One connection to any server that speaks Postgres's protocol.

use std::net::SocketAddr;
use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgRow, PgSslMode};
use sqlx::{AssertSqlSafe, PgConnection, Row};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use super::config::Connector;
use crate::store::error::DbResult;
use crate::store::sql::session::TextRows;
use crate::wire::route::Route;
use crate::wire::watchdog::{Driver, WatchedConnection};

const GREETING_TIMEOUT: Duration = Duration::from_secs(2);

impl Driver for PgConnection {
    fn through(options: &PgConnectOptions, entrance: SocketAddr) -> PgConnectOptions {
        options.clone().hostaddr(entrance.ip()).port(entrance.port())
    }

    fn requiring_tls(options: &PgConnectOptions) -> PgConnectOptions {
        options.clone().ssl_mode(PgSslMode::Require)
    }

    async fn first_value(&mut self, sql: &str) -> sqlx::Result<Option<String>> {
        sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(self).await?.first().map(|row| row.try_get_unchecked(0)).transpose()
    }

    /// MySQL speaks first: a short packet of number 0, with its protocol's version or an error.
    async fn other_server(options: &PgConnectOptions, entrance: Option<SocketAddr>) -> Option<&'static str> {
        let greeting = tokio::time::timeout(GREETING_TIMEOUT, async {
            let mut stream = match entrance {
                Some(address) => TcpStream::connect(address).await?,
                None => TcpStream::connect((options.get_host(), options.get_port())).await?,
            };
            let mut start = [0; 5];
            stream.read_exact(&mut start).await.map(|_| start)
        });
        matches!(greeting.await, Ok(Ok([_, 0, 0, 0, 10 | 0xff])))
            .then_some(r#"a MySQL server answers there. Set "dialect": "mysql" in the config, or correct the port"#)
    }
}

pub struct Transport {
    wire: WatchedConnection<PgConnection>,
    /// A comment that starts each statement. Behind a pooler, nothing else tells which server process runs it.
    tag: String,
}

impl Transport {
    pub fn connect(connector: &Connector) -> DbResult<Self> {
        Ok(Self { wire: WatchedConnection::open(&connector.endpoint)?, tag: String::new() })
    }

    /// Lets the watchdog tell a slow statement from a lost one. Needs Postgres's own `pg_stat_activity`.
    pub fn watch_statements(&mut self) {
        self.tag = format!("/*{:016x}*/ ", uuid::Uuid::new_v4().as_u64_pair().1);
        self.wire.activity = Some(format!(
            "SELECT 'working' FROM pg_catalog.pg_stat_activity WHERE current_setting('track_activities') = 'off' \
             OR (query LIKE '{}%' AND state = 'active' AND wait_event IS DISTINCT FROM 'ClientRead') LIMIT 1",
            self.tag
        ));
        self.wire.waits = vec![format!(
            "SELECT 'waits for a lock' || coalesce((SELECT ' on ' || min(l.relation::regclass::text) FROM pg_catalog.pg_locks l \
             WHERE l.pid = a.pid AND (NOT l.granted OR l.locktype = 'tuple')), '') \
             || ', behind session ' || array_to_string(pg_blocking_pids(a.pid), ', ') FROM pg_catalog.pg_stat_activity a \
             WHERE query LIKE '{}%' AND wait_event_type = 'Lock' LIMIT 1",
            self.tag
        )];
    }

    pub fn route(&self) -> &Route {
        &self.wire.endpoint.route
    }

    /// `exchange` sends the statement that it is handed, and `payload` bytes with it.
    pub fn run<T>(
        &mut self,
        sql: &str,
        payload: usize,
        exchange: impl AsyncFnOnce(&mut PgConnection, String) -> sqlx::Result<T>,
    ) -> DbResult<T> {
        let sql = [&self.tag, sql].concat();
        self.wire.run(sql.len() + payload, async |connection| exchange(connection, sql).await)
    }

    pub fn execute(&mut self, sql: &str) -> DbResult<u64> {
        let rows = self.execute_joined(sql, "")?;
        if sql == "COMMIT" {
            self.wire.note_commit();
        }
        Ok(rows)
    }

    /// Spares a long `end` one copy.
    pub fn execute_joined(&mut self, start: &str, end: &str) -> DbResult<u64> {
        let done = self.run(start, end.len(), async |connection, start| {
            sqlx::raw_sql(AssertSqlSafe(start + end)).execute(connection).await
        });
        Ok(done?.rows_affected())
    }

    pub fn query(&mut self, sql: &str) -> DbResult<TextRows> {
        // Without parameters, every value arrives as text.
        let texts = |row: PgRow| (0..row.len()).map(|index| row.try_get_unchecked(index)).collect();
        self.run(sql, 0, async |connection, sql| {
            sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(connection).await?.into_iter().map(texts).collect()
        })
    }
}
