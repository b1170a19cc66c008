//! Schemas as sources really write them. The unit tests of `airbyte::schema` have the whole table of spellings.

mod existing_columns;
mod keys;
mod roots;
mod types;

use crate::support::*;

/// A successful sync of an array of records' data, with no warning.
#[track_caller]
fn load(db: &Db, stream: &Stream, data: Value) {
    load_by(db.sync(&[stream]), stream, data);
}

#[track_caller]
fn load_by(write: Write, stream: &Stream, data: Value) {
    let lines = data.as_array().unwrap().iter().map(|data| stream.record(data));
    assert_eq!(write.run(lines.chain([stream.complete()])).succeeded().warnings(), [""; 0]);
}

/// A sync in which `schema` stands for the stream's own.
fn with_root(db: &Db, stream: &Stream, schema: Value) -> Write {
    let mut write = db.sync(&[stream]);
    write.catalog["streams"][0]["stream"]["json_schema"] = schema;
    write
}

#[track_caller]
fn assert_types(db: &Db, stream: &Stream) {
    let columns = db.columns(&db.table(stream));
    for (field, kind) in &stream.kinds {
        assert_eq!(columns[&db.fold(field)], db.sql_type(*kind), "{field}");
    }
}
