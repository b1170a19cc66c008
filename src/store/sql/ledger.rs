//! Finds out whether a commit whose reply was lost took effect.
//!
//! A transaction first inserts a token under a primary key. Its retry inserts the same token, which waits for the
//! first attempt to end and is refused if that committed.
//!
//! Where keys are not enforced, the token is inserted last, which holds a lock on the ledger until the commit ends.
//! The retry waits for all such locks and then looks for the token.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::{Dialect, RetryingSession, Session};
use crate::model::column::{Column, TableName};
use crate::model::names::{self, Style};
use crate::store::error::{Class, DbError, DbResult};

/// Tokens that a killed run left behind are removed after this long.
const TOKEN_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct Ledger {
    run: String,
    issued: AtomicU64,
    schemas: Mutex<BTreeSet<String>>,
}

/// Tokens start with this, so they sort by age.
fn stamp(time: SystemTime) -> String {
    format!("{:012}", time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs())
}

fn token_column(dialect: &dyn Dialect) -> Column {
    Column { name: dialect.spell("token", Style::Airbyte), sql_type: dialect.short_text(80), required: true }
}

impl Ledger {
    pub fn new() -> Self {
        Self { run: uuid::Uuid::new_v4().simple().to_string(), issued: AtomicU64::new(0), schemas: Mutex::default() }
    }

    pub fn table(dialect: &dyn Dialect, schema: &str) -> TableName {
        TableName::new(schema, dialect.spell_table(names::LEDGER_TABLE, Style::Airbyte))
    }

    pub fn create(dialect: &dyn Dialect, schema: &str) -> String {
        let token = token_column(dialect);
        dialect.create_table(&Self::table(dialect, schema), std::slice::from_ref(&token), Some(&token.name))
    }

    pub(super) fn issue(&self, schema: &str) -> String {
        self.schemas.lock().unwrap().insert(schema.to_owned());
        format!("{}-{}-{}", stamp(SystemTime::now()), self.run, self.issued.fetch_add(1, Ordering::Relaxed))
    }

    /// Call when no commit of this run is in doubt.
    pub fn clear(&self, db: &mut RetryingSession) -> DbResult<()> {
        let dialect = db.dialect();
        let token = dialect.quote(&token_column(dialect).name);
        let (ours, expired) =
            (dialect.literal(&format!("%-{}-%", self.run)), dialect.literal(&stamp(SystemTime::now() - TOKEN_LIFE)));
        for schema in std::mem::take(&mut *self.schemas.lock().unwrap()) {
            let (table, filter) =
                (dialect.table(&Self::table(dialect, &schema)), format!("{token} LIKE {ours} OR {token} < {expired}"));
            db.retry(|session| session.transaction(None, |session| session.delete_committed(&table, &token, &filter)))?;
        }
        Ok(())
    }
}

/// One transaction's token.
pub(super) struct Entry<'a> {
    pub dialect: &'a dyn Dialect,
    pub schema: &'a str,
    pub token: &'a str,
}

impl Entry<'_> {
    fn await_writers(&self) -> Option<String> {
        self.dialect.await_writers(&Ledger::table(self.dialect, self.schema))
    }

    fn insert(&self, session: &mut dyn Session) -> DbResult<()> {
        let (dialect, values) = (self.dialect, format!("VALUES ({})", self.dialect.literal(self.token)));
        let insert = dialect.insert_select(&Ledger::table(dialect, self.schema), &[token_column(dialect)], &values);
        session.execute(&insert).map(drop).map_err(ledger_missing)
    }

    /// Call outside a transaction. Never true where `before_work` gives the answer.
    pub fn is_found(&self, session: &mut dyn Session) -> DbResult<bool> {
        let Some(wait) = self.await_writers() else { return Ok(false) };
        let dialect = self.dialect;
        let lookup = format!(
            "SELECT count(*) FROM {} WHERE {} = {}",
            dialect.table(&Ledger::table(dialect, self.schema)),
            dialect.quote(&token_column(dialect).name),
            dialect.literal(self.token)
        );
        let found = session.transaction(None, |session| session.execute(&wait).and_then(|_| session.count(&lookup)));
        Ok(found.map_err(ledger_missing)? > 0)
    }

    /// Returns false if a transaction with this token has committed.
    pub fn before_work(&self, session: &mut dyn Session) -> DbResult<bool> {
        if self.await_writers().is_some() {
            return Ok(true);
        }
        match self.insert(session) {
            Err(fault) if fault.class == Class::Rejected => Ok(false),
            inserted => inserted.map(|()| true),
        }
    }

    pub fn after_work(&self, session: &mut dyn Session) -> DbResult<()> {
        self.await_writers().map_or(Ok(()), |_| self.insert(session))
    }
}

/// Callers take a missing table to be their staging table.
fn ledger_missing(fault: DbError) -> DbError {
    fault.reclassified(Class::MissingTable, Class::Exhausted)
}
