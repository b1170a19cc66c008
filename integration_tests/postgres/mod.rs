//! What is particular to Postgres.

mod bulk;
mod connecting;
mod connection_limits;
mod durability;
mod encodings;
mod inserts;
mod names;
mod values;

use crate::support::{Db, Stream, Write, users};

/// A stream whose table the connector has made, and left empty.
fn created(db: &Db) -> Stream {
    let users = users();
    db.sync(&[&users]).connector().run().succeeded();
    users
}

/// Logs in as a new role, named after the test's schema, that has no right at all.
fn sync_as_new_role(db: &Db, streams: &[&Stream]) -> Write {
    let (role, password) = (db.schema(), uuid::Uuid::new_v4().to_string());
    db.execute(&format!("CREATE ROLE {role} LOGIN PASSWORD '{password}'"));
    db.sync(streams).with("username", role).with("password", password)
}

fn grant_schema(db: &Db) {
    db.execute(&format!("GRANT USAGE, CREATE ON SCHEMA {0} TO {0}", db.schema()));
}
