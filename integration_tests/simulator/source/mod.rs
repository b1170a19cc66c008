//! A small database that keeps changing, and the source connector that reads it.

mod reader;

use std::collections::BTreeMap;

use fastrand::Rng;
use reader::Reader;

use super::platform::{Mode, SourceOutput, SourceStream};
use crate::support::{EMITTED_AT, Kind, Value, json};

pub const DELETED_AT: &str = "_ab_cdc_deleted_at";

/// Records between two STATEs.
const PAGE: usize = 2;

/// How the source keeps its position.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    /// STREAM states. An inclusive cursor sends the last row again.
    Cursor { inclusive: bool },
    /// GLOBAL states: snapshots first, then the log, deletes included.
    Cdc,
}

#[derive(Clone, Copy)]
struct Change {
    id: i64,
    /// Rises with each change of any table, so it is both the cursor and the position in the log.
    version: i64,
    deleted: bool,
}

pub struct Source {
    protocol: Protocol,
    /// Each table's rows, by id.
    tables: BTreeMap<String, BTreeMap<i64, Change>>,
    log: Vec<(String, Change)>,
    /// Numbers every record ever sent, so that a resent row differs from the first copy.
    serial: i64,
}

impl Source {
    pub fn new(protocol: Protocol) -> Self {
        Self { protocol, tables: BTreeMap::new(), log: Vec::new(), serial: 0 }
    }

    pub fn discover(&self, name: String, namespace: Option<String>, is_resumable: bool) -> SourceStream {
        let integer = Kind::Integer.schema();
        let mut json_schema =
            json!({"type": "object", "properties": {"id": integer, "version": integer, "serial": integer}});
        if self.protocol == Protocol::Cdc {
            json_schema["properties"][DELETED_AT] = Kind::Text.schema();
        }
        SourceStream { name, namespace, json_schema, cursor: "version", is_resumable, mode: Mode::Append }
    }

    /// The id and version of each row.
    pub fn rows(&self, stream: &SourceStream) -> Vec<(i64, i64)> {
        self.table(&stream.name).iter().map(|row| (row.id, row.version)).collect()
    }

    /// Makes a few changes. Empty tables are common, as they leave the destination the least to go by.
    pub fn change(&mut self, stream: &SourceStream, random: &mut Rng) {
        // A cursor would never see a delete.
        let may_delete = self.protocol == Protocol::Cdc || stream.mode.is_full_refresh();
        let changes: Vec<(i64, bool)> = match random.u8(..8) {
            0 if may_delete => self.table(&stream.name).iter().map(|row| (row.id, true)).collect(),
            0 | 1 => Vec::new(),
            _ => (0..random.u8(1..6)).map(|_| (random.i64(1..7), may_delete && random.u8(..4) == 0)).collect(),
        };
        let table = self.tables.entry(stream.name.clone()).or_default();
        for (id, deleted) in changes {
            let change = Change { id, version: self.log.len() as i64 + 1, deleted };
            match deleted {
                true => table.remove(&id),
                false => table.insert(id, change),
            };
            self.log.push((stream.name.clone(), change));
        }
    }

    /// With `death`, it fails at a random line, and may then send a closing STATE, as the Python CDK does.
    pub fn read(&mut self, catalog: &Value, state: &[Value], death: Option<&mut Rng>) -> SourceOutput {
        let streams = catalog["streams"].as_array().unwrap();
        let mut reader = Reader::new(streams, state, self.log.len());
        (0..streams.len()).for_each(|stream| self.read_table(&mut reader, stream));
        if self.protocol == Protocol::Cdc {
            self.read_log(&mut reader);
        }
        let Some(random) = death else { return SourceOutput::complete(reader.messages) };

        let lines = random.usize(..=reader.messages.len());
        let closing = reader.closing_states.get(lines).filter(|_| self.protocol != Protocol::Cdc && random.bool());
        let mut output = SourceOutput::complete(reader.messages).dying_after(lines);
        output.messages.extend(closing.cloned());
        output
    }

    fn table(&self, name: &str) -> Vec<Change> {
        self.tables.get(name).into_iter().flat_map(BTreeMap::values).copied().collect()
    }

    fn read_table(&mut self, reader: &mut Reader, stream: usize) {
        let configured = &reader.streams[stream];
        let is_full_refresh = configured["sync_mode"] == "full_refresh";
        let checkpoints = !is_full_refresh || configured["stream"]["is_resumable"] == true;
        // Each way of reading has its own key, so that a state left by another mode means nothing to it.
        let (key, position, overlap): (_, fn(&Change) -> i64, _) = match self.protocol {
            _ if is_full_refresh => ("page", |row| row.id, 0),
            Protocol::Cursor { inclusive } => ("cursor", |row| row.version, i64::from(inclusive)),
            Protocol::Cdc => ("snapshot", |row| row.id, 0),
        };
        let start = reader.states[stream][key].as_i64().filter(|_| checkpoints).unwrap_or(0);
        let mut rows = self.table(configured["stream"]["name"].as_str().unwrap());
        rows.retain(|row| position(row) > start - overlap);
        rows.sort_by_key(position);

        reader.current = stream;
        reader.status("STARTED");
        for page in rows.chunks(PAGE) {
            page.iter().for_each(|row| self.record(reader, row));
            if checkpoints && page.len() == PAGE {
                reader.states[stream] = json!({key: position(&page[PAGE - 1])});
                reader.checkpoint(self.protocol);
            }
        }
        if checkpoints || self.protocol == Protocol::Cdc {
            let end = if key == "cursor" { rows.last().map_or(start, position) } else { i64::from(i32::MAX) };
            reader.states[stream] = json!({key: end});
            reader.checkpoint(self.protocol);
        }
        reader.status("COMPLETE");
    }

    fn read_log(&mut self, reader: &mut Reader) {
        while let Some((table, change)) = self.log.get(reader.log_position).cloned() {
            let follows = |stream: &Value| stream["stream"]["name"] == table && stream["sync_mode"] == "incremental";
            reader.log_position += 1;
            if let Some(stream) = reader.streams.iter().position(follows) {
                reader.current = stream;
                self.record(reader, &change);
                if reader.log_position.is_multiple_of(PAGE) {
                    reader.checkpoint(self.protocol);
                }
            }
        }
        reader.checkpoint(self.protocol);
    }

    fn record(&mut self, reader: &mut Reader, row: &Change) {
        self.serial += 1;
        let mut data = json!({"id": row.id, "version": row.version, "serial": self.serial});
        if row.deleted {
            data[DELETED_AT] = "2024-01-01T00:00:00Z".into();
        }
        reader.record(data, EMITTED_AT + self.serial);
    }
}
