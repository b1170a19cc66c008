//! Where Airbyte's own connectors keep rows that they have acknowledged but not yet moved to the final table.
//!
//! Its older connectors write each row to a raw table and type it later. Its current ones write to a temp table.

use crate::model::column::TableName;
use crate::model::names::digest;
use crate::model::snapshot::Snapshot;
use crate::model::stage::{Contents, Purpose, Stage, Stamp, Status};

pub fn raw_table(namespace: &str, stream: &str) -> String {
    let longest_run =
        format!("{namespace}{stream}").split(|character| character != '_').map(str::len).max().unwrap_or(0);
    format!("{namespace}_raw{}stream_{stream}", "_".repeat((longest_run + 1).max(2)))
}

pub fn temp_table(schema: &str, table: &str) -> String {
    let short = |name: &str| {
        let characters: Vec<char> = name.chars().collect();
        match characters.len() {
            ..=16 => name.to_owned(),
            length => characters[..8].iter().chain(&characters[length - 8..]).collect(),
        }
    };
    short(schema) + &short(table) + &digest(&raw_table(schema, &format!("{table}_airbyte_tmp")), 32)
}

/// `None` unless the table exists and belongs to no stream. It counts as older than any stage of ours.
pub fn temp_table_as_stage(snapshot: &Snapshot, table: TableName) -> Option<Stage> {
    let (id, contents) = (Stamp::at(0), Contents::unknown(Purpose::Airbyte));
    let is_there = snapshot.find(&table.name).is_some() && !snapshot.is_owned(&table.name);
    is_there.then_some(Stage { id, owner: id, table, contents, status: Status::Inherited })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_tables_as_airbyte_does() {
        assert_eq!(raw_table("public", "a__b"), "public_raw___stream_a__b");
        assert_eq!(temp_table("public", "users"), "publicusers316a5ae463c1e6afd909707844bd831e");
    }
}
