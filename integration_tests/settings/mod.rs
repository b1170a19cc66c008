//! The settings that name tables and columns, choose types, and limit what a sync may do.

mod limits;
mod names;
mod schema_changes;
mod secrets;
mod types;

use crate::support::*;

/// With these entries in the `fields` of the stream's settings.
fn with_fields(db: &Db, stream: &Stream, fields: Value) -> Write {
    db.sync(&[stream]).with("streams", json!([{"name": stream.name, "fields": fields}]))
}
