//! One connection to the database.

use std::collections::HashMap;

use super::Dialect;
use super::column::{Column, Description, SqlType, TableName};
use super::error::{Class, DbError, DbResult};
use super::rows::Rows;

pub type TextRows = Vec<Vec<Option<String>>>;

pub struct Retype {
    pub table: TableName,
    pub column: String,
    pub from: SqlType,
    pub to: SqlType,
}

/// Keeps transactions of any process apart.
pub struct Lock {
    pub name: String,
    /// The bookkeeping table to lock in its place, where locks have no names. It may not exist yet.
    pub table: TableName,
}

/// A way in which a table could cost the user rows.
pub enum Hazard {
    /// Deleting a row deletes or changes those of `child` that refer to it.
    Cascade { child: TableName },
    /// A crash of the server empties it, unless the user runs `fix`.
    NotDurable { fix: String },
}

/// Calls block: each writer has a thread and a session of its own.
///
/// The durability contract: once `commit` returns `Ok`, all that was done since `begin` survives a crash
/// of the connector or of the server. Until then none of it is visible to others. STATE messages rest on this.
pub trait Session: Send {
    /// With a `lock`, waits for every other transaction that named the same one. Readers are never blocked.
    /// The lock holds until `commit` or `rollback` is called, even where DDL commits on the way.
    fn begin(&mut self, lock: Option<&Lock>) -> DbResult<()>;

    /// Where `begin` cannot lock: until `commit` or `rollback`, keeps out all others who guard this table.
    fn guard(&mut self, _table: &TableName) -> DbResult<()> {
        Ok(())
    }

    fn commit(&mut self) -> DbResult<()> {
        self.execute("COMMIT").map(drop)
    }

    fn rollback(&mut self) -> DbResult<()> {
        self.execute("ROLLBACK").map(drop)
    }

    /// Returns the rows changed, by the database's own count.
    fn execute(&mut self, sql: &str) -> DbResult<u64>;

    fn query(&mut self, sql: &str) -> DbResult<TextRows>;

    /// Deletes by `filter` without waiting for rows that others have not committed. `key` is the text primary key.
    fn delete_committed(&mut self, table: &str, _key: &str, filter: &str) -> DbResult<()> {
        self.execute(&format!("DELETE FROM {table} WHERE {filter}")).map(drop)
    }

    /// One multi-row INSERT. Returns the rows written, by the database's own count.
    fn insert(&mut self, table: &TableName, columns: &[Column], rows: Rows) -> DbResult<u64>;

    /// `None` if the schema does not exist.
    fn list_tables(&mut self, schema: &str) -> DbResult<Option<Vec<String>>>;

    /// Leaves out the tables that do not exist.
    fn describe(&mut self, schema: &str, tables: &[&str]) -> DbResult<HashMap<String, Description>>;

    /// Widens a column and converts its values. Views that block the change are dropped and returned if
    /// `drop_views`, and named in the error if not.
    fn retype(&mut self, change: &Retype, drop_views: bool) -> DbResult<Vec<String>>;

    /// Each with its table's name.
    fn hazards(&mut self, _schema: &str, _tables: &[&str]) -> DbResult<Vec<(String, Hazard)>> {
        Ok(Vec::new())
    }

    /// For each of `tables` whose replication refuses UPDATE and DELETE: its name, and a statement that allows them.
    fn replication_fixes(&mut self, _schema: &str, _tables: &[&str]) -> DbResult<Vec<(String, String)>> {
        Ok(Vec::new())
    }

    /// Readers queue behind DDL that waits for a lock. So for the rest of the transaction, DDL on `table` gives up
    /// after about a second, with a transient fault.
    fn limit_lock_waits(&mut self, _table: &TableName) -> DbResult<()> {
        Ok(())
    }

    /// The sessions that may hold a lock on `table`, in words for the log. Call outside a transaction.
    fn lock_holders(&mut self, _table: &TableName) -> DbResult<Vec<String>> {
        Ok(Vec::new())
    }

    /// What `keep_copy` left, as of the last `list_tables`. It may be older than the table.
    fn copy_of(&self, _table: &TableName) -> Option<TextRows> {
        None
    }

    /// Where queries are metered, puts a small table's rows where they are free to read, or removes them. May commit.
    fn keep_copy(&mut self, _table: &TableName, _rows: Option<&TextRows>) -> DbResult<()> {
        Ok(())
    }

    /// For the rest of the transaction, has each statement check the table's deferred constraints, where it can.
    fn check_constraints_at_once(&mut self, _table: &TableName) -> DbResult<()> {
        Ok(())
    }

    /// Then one statement needs no savepoint.
    fn undoes_a_failed_statement_alone(&self) -> bool {
        false
    }
}

impl dyn Session + '_ {
    pub fn transaction<T, E: From<DbError>>(
        &mut self,
        lock: Option<&Lock>,
        work: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        let result = self
            .begin(lock)
            .map_err(E::from)
            .and_then(|()| work(self))
            .and_then(|value| Ok(self.commit().map(|()| value)?));
        if result.is_err() {
            // The first error is the cause; if the rollback fails too, so will the next call.
            let _ = self.rollback();
        }
        result
    }

    /// Undoes `work` alone if it fails, and leaves the transaction usable.
    pub fn savepoint<T>(&mut self, work: impl FnOnce(&mut Self) -> DbResult<T>) -> DbResult<T> {
        if self.undoes_a_failed_statement_alone() {
            return work(self);
        }
        self.execute("SAVEPOINT attempt")?;
        let result = work(self);
        match &result {
            Ok(_) => {}
            Err(error) if error.class == Class::Rejected && self.execute("ROLLBACK TO SAVEPOINT attempt").is_ok() => {}
            // The whole transaction is gone, so there is nothing to go on with.
            Err(error) if error.class == Class::Rejected => return Err(DbError::new(Class::Config, &error.message)),
            Err(_) => return result,
        }
        self.execute("RELEASE SAVEPOINT attempt")?;
        result
    }

    /// Makes a table whose rows can be updated and deleted, unless it exists.
    pub fn create_table(&mut self, dialect: &dyn Dialect, table: &TableName, columns: &[Column]) -> DbResult<()> {
        self.execute(&dialect.create_table(table, columns, None))?;
        let fixes = self.replication_fixes(&table.schema, &[&table.name])?;
        fixes.iter().try_for_each(|(_, fix)| self.execute(fix).map(drop))
    }

    /// The first value of the first row.
    pub fn text(&mut self, sql: &str) -> DbResult<Option<String>> {
        Ok(self.query(sql)?.into_iter().flatten().next().flatten())
    }

    pub fn integer(&mut self, sql: &str) -> DbResult<Option<i64>> {
        let parse =
            |text: String| text.parse().map_err(|_| DbError::new(Class::Internal, format!("`{sql}` gave no integer")));
        self.text(sql)?.map(parse).transpose()
    }

    pub fn count(&mut self, sql: &str) -> DbResult<u64> {
        Ok(self.integer(sql)?.unwrap_or(0).max(0) as u64)
    }
}

/// A row's values by position, with null as empty text.
pub fn fields<const N: usize>(row: Vec<Option<String>>) -> [String; N] {
    let mut values = row.into_iter();
    std::array::from_fn(|_| values.next().flatten().unwrap_or_default())
}
