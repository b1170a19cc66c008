//! Sources built on Airbyte's CDK.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::fixtures::*;
use crate::support::*;

every_dialect!(only [postgres, sqlite]: source_faker_is_read_on_from_its_state, a_manifest_reads_only_what_is_new);

fn source_faker_is_read_on_from_its_state(db: &Db) {
    let mut syncs = Syncs::new(db);
    syncs.source = vec![required_env("TEST_FAKER_BIN")];
    let source = json!({"count": 20, "seed": 1, "parallelism": 1, "always_updated": false});
    for records in ["End of input after 60 records", "End of input after 0 records"] {
        let ended = syncs.run(source.clone(), &[]).succeeded();
        assert!(ended.stderr.contains(records), "{ended:?}");
        assert_eq!(["users", "products"].map(|name| db.count(&Stream::new(name))), [20, 20]);
    }
}

/// Serves those of `days` from the request's `since` on. Returns its address.
fn serve(days: Arc<Mutex<Vec<Value>>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let since = &head[0].split_once("since=").unwrap().1[..10];
            let days = days.lock().unwrap();
            let body =
                Value::from_iter(days.iter().filter(|it| it["day"].as_str() >= Some(since)).cloned()).to_string();
            let headers =
                format!("Content-Type: application/json\r\nContent-Length: {}\r\nConnection: close", body.len());
            write!(client, "HTTP/1.1 200 OK\r\n{headers}\r\n\r\n{body}").unwrap();
        }
    });
    address
}

fn manifest(address: &str) -> Value {
    let schema = json!({"type": "object", "properties": {"id": {"type": "integer"}, "day": {"type": "string"}}});
    let stream = json!({
        "type": "DeclarativeStream", "name": "visits", "primary_key": "id",
        "schema_loader": {"type": "InlineSchemaLoader", "schema": schema},
        "retriever": {
            "type": "SimpleRetriever",
            "requester": {"type": "HttpRequester", "url_base": address, "path": "/visits"},
            "record_selector": {"type": "RecordSelector", "extractor": {"type": "DpathExtractor", "field_path": []}},
        },
        "incremental_sync": {
            "type": "DatetimeBasedCursor", "cursor_field": "day", "datetime_format": "%Y-%m-%d",
            "start_datetime": "2024-01-01",
            "start_time_option": {"type": "RequestOption", "inject_into": "request_parameter", "field_name": "since"},
        },
    });
    json!({
        "version": "6.0.0", "type": "DeclarativeSource", "streams": [stream],
        "check": {"type": "CheckStream", "stream_names": ["visits"]},
        "spec": {"type": "Spec", "connection_specification": {"type": "object", "additionalProperties": true}},
    })
}

fn a_manifest_reads_only_what_is_new(db: &Db) {
    let visit = |id: i64| json!({"id": id, "day": format!("2024-01-{id:02}")});
    let days = Arc::new(Mutex::new(Vec::from_iter((1..=5).map(visit))));
    let (mut syncs, source) =
        (Syncs::new(db), json!({"__injected_declarative_manifest": manifest(&serve(days.clone()))}));
    let runner = Path::new(&required_env("TEST_PYAIRBYTE_PYTHON")).with_file_name("source-declarative-manifest");
    syncs.source = vec![runner.to_str().unwrap().to_owned()];

    syncs.run(source.clone(), &[]).succeeded();
    days.lock().unwrap().extend((6..=7).map(visit));
    // The cursor is inclusive, so the fifth comes again.
    let ended = syncs.run(source, &[]).succeeded();
    assert!(ended.stderr.contains("visits: 3 records read"), "{ended:?}");
    assert_each_once(db, &["visits"], 7);
}
