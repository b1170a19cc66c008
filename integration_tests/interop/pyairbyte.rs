use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Write as _};
use std::process::Stdio;

use super::faker::{STREAMS, assert_table_holds, data_of};
use super::{script, tool};
use crate::support::*;

every_dialect!(needs [Python]: pyairbyte_merges_and_replaces_through_its_cache, pyairbyte_merges_and_replaces_without_a_cache);

fn pyairbyte_merges_and_replaces_through_its_cache(db: &Db) {
    merge_twice_then_replace(db, true);
}

fn pyairbyte_merges_and_replaces_without_a_cache(db: &Db) {
    merge_twice_then_replace(db, false);
}

fn merge_twice_then_replace(db: &Db, cache: bool) {
    let directory = tempfile::tempdir().unwrap();
    let log = directory.path().join("stderr");
    let mut driver = tool("TEST_PYAIRBYTE_PYTHON")
        .args([&script("run_pyairbyte.py"), &binary(), &required_env("TEST_FAKER_BIN")])
        // PyAirbyte asks for the spec before it has shown any config.
        .env("DESTINATION_DIALECT", db.dialect())
        .env("HOME", directory.path())
        .env("TMPDIR", directory.path())
        .stderr(File::create(&log).unwrap())
        .current_dir(&directory)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut requests, mut replies) =
        (driver.stdin.take().unwrap(), BufReader::new(driver.stdout.take().unwrap()).lines());
    writeln!(requests, "{}", db.config()).unwrap();
    let mut expected: [BTreeMap<i64, Value>; 3] = Default::default();

    // Each seed gives the same ids other values.
    for (seed, count, strategy) in [(1, 20, "auto"), (2, 30, "auto"), (3, 10, "replace")] {
        let source = json!({"count": count, "seed": seed, "parallelism": 1});
        let request = json!({"source": source, "cache": cache, "strategy": strategy});
        writeln!(requests, "{request}").unwrap();
        let reply = replies.next().unwrap_or_else(|| panic!("{}", std::fs::read_to_string(&log).unwrap())).unwrap();
        let source_output: String = serde_json::from_str(&reply).unwrap();

        for (stream, by_id) in STREAMS.iter().zip(&mut expected) {
            if strategy == "replace" {
                by_id.clear();
            }
            by_id.extend(data_of(&source_output, stream).into_iter().map(|data| (data["id"].as_i64().unwrap(), data)));
            assert_eq!(by_id.len(), count, "{stream}");
            assert_table_holds(db, stream, &by_id.values().cloned().collect::<Vec<_>>());
        }
        assert_eq!((db.data_tables().len(), db.staging_tables()), (3, vec![]));
    }
    drop(requests);
    assert!(driver.wait().unwrap().success());
}
