//! A CDC stream, and its records' data.

use crate::support::*;
use crate::sync_modes::fixtures::*;

pub const UNCHANGED: &str = "__debezium_unavailable_value";
pub const NOON: &str = "2024-01-02T12:00:00Z";

pub fn changes() -> Stream {
    people().field("at", Kind::Integer).field(DELETED_AT, Kind::TimestampTz).dedup(&["id"]).cursor("at")
}

pub fn upsert(id: i64, at: i64, v: &str) -> Value {
    json!({"id": id, "at": at, "v": v, DELETED_AT: null})
}

/// Holds only the key.
pub fn delete(id: i64, at: i64) -> Value {
    json!({"id": id, "at": at, DELETED_AT: NOON})
}

pub fn lines(stream: &Stream, data: impl IntoIterator<Item = Value>) -> Vec<String> {
    data.into_iter().map(|data| stream.record(data)).collect()
}
