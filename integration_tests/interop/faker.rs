use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::protocol_models::assert_valid;
use super::tool;
use crate::support::*;

every_dialect!(needs [Python]: every_record_of_source_faker_lands_with_its_types);

pub const STREAMS: [&str; 3] = ["products", "users", "purchases"];

/// Stated here by name, so that the types are not merely read from the schema a second time.
pub fn kind_of(field: &str) -> Kind {
    match field {
        "id" | "user_id" | "product_id" | "year" | "age" | "weight" => Kind::Integer,
        "price" => Kind::Number,
        "address" => Kind::Object,
        _ if field.ends_with("_at") => Kind::TimestampTz,
        _ => Kind::Text,
    }
}

/// The `data` of a stream's records among a source's output.
pub fn data_of(output: &str, stream: &str) -> Vec<Value> {
    let messages = output.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let records = messages.filter(|message| message["record"]["stream"] == stream);
    records.map(|mut message| message["record"]["data"].take()).collect()
}

/// The source writes some instants with `+00:00` and some with no zone.
fn in_utc(instant: &str) -> String {
    format!("{}Z", instant.trim_end_matches("+00:00").parse::<jiff::civil::DateTime>().unwrap())
}

/// The table holds these records and no other row, value for value.
#[track_caller]
pub fn assert_table_holds(db: &Db, name: &str, records: &[Value]) {
    let fields: Vec<&str> = records[0].as_object().unwrap().keys().map(String::as_str).collect();
    let stream = Stream::new(name).fields(fields.iter().map(|&field| (field, kind_of(field))));
    let stored = |record: &Value, field: &str| match (&record[field], kind_of(field)) {
        (Value::String(instant), Kind::TimestampTz) => in_utc(instant).into(),
        (Value::Number(number), Kind::Text) => number.to_string().into(),
        (value, _) => value.clone(),
    };
    let rows = records.iter().map(|record| fields.iter().map(|field| stored(record, field)).collect::<Value>());
    db.assert_rows(&stream, &fields, rows.collect());

    assert!(db.rows(&stream).iter().all(|row| row.changes().is_empty()), "a value of {name} is flagged");
    let columns = db.columns(&db.table(&stream));
    for field in fields {
        assert_eq!(columns[&db.fold(field)], db.sql_type(kind_of(field)), "{name}.{field}");
    }
}

fn every_record_of_source_faker_lands_with_its_types(db: &Db) {
    let directory = tempfile::tempdir().unwrap();
    let save = |name: &str, content: &Value| std::fs::write(directory.path().join(name), content.to_string()).unwrap();
    let faker = |arguments: &str| {
        let mut command = tool("TEST_FAKER_BIN");
        command.args(arguments.split(' ')).current_dir(&directory).stdout(Stdio::piped()).spawn().unwrap()
    };
    save("config.json", &json!({"count": 250, "seed": 1, "parallelism": 1, "records_per_slice": 100}));

    let discovered =
        String::from_utf8(faker("discover --config config.json").wait_with_output().unwrap().stdout).unwrap();
    let discovered: Value = serde_json::from_str(discovered.lines().last().unwrap()).unwrap();
    let configure = |stream| json!({"stream": stream, "sync_mode": "incremental", "destination_sync_mode": "append"});
    let catalog = json!({"streams": discovered["catalog"]["streams"].as_array().unwrap().iter().map(configure).collect::<Value>()});
    save("catalog.json", &catalog);

    // Each line goes on untouched, as it comes.
    let (mut source, mut output) = (faker("read --config config.json --catalog catalog.json"), String::new());
    let mut running = Write::new(db.config(), catalog).start();
    for line in BufReader::new(source.stdout.take().unwrap()).lines().map(Result::unwrap) {
        running.send([&line]);
        output += &(line + "\n");
    }
    assert!(source.wait().unwrap().success());
    let outcome = running.close();
    assert!(outcome.succeeded().warnings().is_empty(), "{outcome:?}");

    let records = STREAMS.map(|stream| data_of(&output, stream));
    assert_eq!(records.each_ref().map(Vec::len), [100, 250, 250]);
    for (stream, records) in STREAMS.iter().zip(&records) {
        assert_table_holds(db, stream, records);
    }
    assert_eq!(
        outcome.states().len(),
        output.matches(r#""type": "STATE""#).count() + output.matches(r#""type":"STATE""#).count()
    );
    assert_eq!(outcome.counts().iter().map(|(written, _)| written).sum::<u64>(), 600);
    assert_valid(&outcome.lines);
}
