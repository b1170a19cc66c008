//! AUTOCOMMIT is off: the first change opens a transaction, and only COMMIT or DDL ends it.
//!
//! A change whose reply is lost is never sent again in its transaction. The session is ended, which rolls it back, and
//! the caller starts over. COMMIT is sent again under the same request id until Snowflake says how it went.

use std::collections::HashMap;
use std::sync::Arc;

use super::client::{Client, Statement};
use super::config::Account;
use super::dialect::SnowflakeDialect;
use super::results::ResultSet;
use super::{catalog, encoder, retype};
use crate::model::change::Retype;
use crate::model::column::{Column, Description, TableName};
use crate::model::rows::Rows;
use crate::store::error::{Class, DbResult};
use crate::store::sql::records::Records;
use crate::store::sql::session::{ColumnDefault, Lock, Subject, TextRows};
use crate::store::sql::{Dialect, Session, registry};

pub struct SnowflakeSession {
    account: Arc<Account>,
    pub dialect: SnowflakeDialect,
    /// None once the session has been ended.
    client: Option<Client>,
    /// Between `begin` and its `commit` or `rollback`.
    in_transaction: bool,
    has_changes: bool,
    /// Each schema's tables with their comments, as last listed.
    comments: HashMap<String, HashMap<String, String>>,
}

impl SnowflakeSession {
    pub fn connect(account: Arc<Account>, dialect: SnowflakeDialect) -> DbResult<Self> {
        let client = Some(Client::log_in(account.clone())?);
        Ok(Self { account, dialect, client, in_transaction: false, has_changes: false, comments: HashMap::new() })
    }

    pub fn run(&mut self, sql: &str, bound: &[&[u8]]) -> DbResult<ResultSet> {
        match sql.split(' ').next().unwrap_or_default() {
            "SELECT" | "SHOW" | "DESCRIBE" => self.send(&Statement { sql, bound, repeatable: true }),
            "CREATE" | "ALTER" | "DROP" | "COMMENT" => {
                // DDL would commit too, but its reply would not say whether that part had worked.
                self.end_with("COMMIT")?;
                self.send(&Statement { sql, bound, repeatable: false })
            }
            // It is safe to take anything else for a change of rows.
            _ => {
                self.has_changes = true;
                let result = self.send(&Statement { sql, bound, repeatable: false });
                if !self.in_transaction {
                    self.end_with(if result.is_ok() { "COMMIT" } else { "ROLLBACK" })?;
                }
                result
            }
        }
    }

    fn send(&mut self, statement: &Statement) -> DbResult<ResultSet> {
        let mut client = self.client.take().map_or_else(|| Client::log_in(self.account.clone()), Ok)?;
        let result = client.run(statement);
        let is_in_doubt = match &result {
            // A first COMMIT that is still on its way must not find the next transaction open.
            Ok((_, was_resent)) => *was_resent && statement.sql == "COMMIT",
            Err(fault) => matches!(fault.class, Class::Transient | Class::Exhausted),
        };
        if is_in_doubt {
            self.has_changes = false;
        } else {
            self.client = Some(client);
        }
        result.map(|(result, _)| result)
    }

    fn end_with(&mut self, sql: &str) -> DbResult<()> {
        if !std::mem::take(&mut self.has_changes) {
            return Ok(());
        }
        // A late ROLLBACK would undo part of the next transaction unnoticed, so a lost one ends the session instead.
        let ended = self.send(&Statement { sql, bound: &[], repeatable: sql == "COMMIT" });
        if ended.is_err() {
            self.client = None;
        }
        ended.map(drop)
    }

    /// As of the last `list_tables`.
    pub fn comment(&self, table: &TableName) -> &str {
        self.comments.get(&table.schema).and_then(|tables| tables.get(&table.name)).map_or("", String::as_str)
    }
}

impl Session for SnowflakeSession {
    /// Snowflake has no named locks, but MERGE, UPDATE and DELETE lock their table until the commit. So a merge needs
    /// no other, and DDL on one table runs in turn anyway.
    fn begin(&mut self, lock: Option<&Lock>) -> DbResult<()> {
        self.in_transaction = true;
        match lock.filter(|lock| lock.subject == Subject::Definitions) {
            Some(lock) => self.execute(&registry::lock_by_update(&self.dialect, &lock.table)).map(drop),
            None => Ok(()),
        }
    }

    fn commit(&mut self) -> DbResult<()> {
        self.in_transaction = false;
        self.end_with("COMMIT")
    }

    fn rollback(&mut self) -> DbResult<()> {
        self.in_transaction = false;
        self.end_with("ROLLBACK")
    }

    fn undoes_a_failed_statement_alone(&self) -> bool {
        true
    }

    fn execute(&mut self, sql: &str) -> DbResult<u64> {
        Ok(self.run(sql, &[])?.changed_rows())
    }

    fn query(&mut self, sql: &str) -> DbResult<TextRows> {
        Ok(self.run(sql, &[])?.rows)
    }

    fn insert(&mut self, table: &TableName, columns: &[Column], rows: Rows) -> DbResult<u64> {
        Ok(self.run(&self.dialect.insert(table, columns), &encoder::bound(rows))?.changed_rows())
    }

    fn list_tables(&mut self, schema: &str) -> DbResult<Option<Vec<String>>> {
        let tables = catalog::tables(self, schema)?;
        let names = tables.as_ref().map(|tables| tables.keys().cloned().collect());
        self.comments.insert(schema.to_owned(), tables.unwrap_or_default());
        Ok(names)
    }

    fn describe(&mut self, schema: &str, tables: &[&str]) -> DbResult<HashMap<String, Description>> {
        catalog::describe(self, schema, tables)
    }

    fn default_of(&mut self, table: &TableName, column: &str) -> DbResult<ColumnDefault> {
        Ok(catalog::default_of(self, table, column)?.map_or(ColumnDefault::OnInsert, ColumnDefault::Expression))
    }

    fn finish_retype(&mut self, table: &TableName) -> DbResult<()> {
        let described = catalog::describe(self, &table.schema, &[&table.name])?;
        described.values().try_for_each(|description| retype::finish(self, table, &description.columns))
    }

    fn own_records(&mut self) -> Option<&mut dyn Records> {
        Some(self)
    }

    /// No view stands in the way.
    fn retype_statements(&mut self, change: &Retype, _drop_views: bool) -> DbResult<Vec<String>> {
        retype::plan(self, change)
    }

    fn retype(&mut self, change: &Retype, _drop_views: bool) -> DbResult<Vec<String>> {
        retype::retype(self, change).map(|()| Vec::new())
    }

    fn copy_of(&self, table: &TableName) -> Option<TextRows> {
        catalog::rows_in(self.comment(table))
    }

    fn keep_copy(&mut self, table: &TableName, rows: Option<&TextRows>) -> DbResult<()> {
        let comment = rows.and_then(catalog::comment_of).unwrap_or_default();
        // Another session may have made a copy since this one last looked.
        if rows.is_some() && comment == self.comment(table) {
            return Ok(());
        }
        self.end_with("COMMIT")?;
        let sql = format!("COMMENT ON TABLE {} IS {}", self.dialect.table(table), self.dialect.literal(&comment));
        match self.run(&sql, &[]) {
            // Only the table's owner may comment on it.
            Err(fault) if fault.class == Class::Config => return Ok(()),
            result => result?,
        };
        self.comments.entry(table.schema.clone()).or_default().insert(table.name.clone(), comment);
        Ok(())
    }
}
