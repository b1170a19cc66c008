//! The commands in docs/load.md, run as they are written.

use std::path::Path;

use super::*;

const MANUAL: &str = include_str!("../../docs/load.md");

fn blocks(language: &str) -> impl Iterator<Item = &'static str> {
    MANUAL.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

fn with_examples() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples");
    std::os::unix::fs::symlink(examples, directory.path().join("examples")).unwrap();
    std::os::unix::fs::symlink(binary(), directory.path().join("destination-sql")).unwrap();
    directory
}

/// Returns what it printed.
#[track_caller]
fn shell(directory: &TempDir, script: &str) -> String {
    let path = format!("{}:{}", directory.path().display(), required_env("PATH"));
    let mut command = Command::new("bash");
    command.args(["-e", "-o", "pipefail", "-c", script]).env("PATH", path).current_dir(directory);
    let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    Ended::of(child).succeeded().stdout.clone()
}

#[test]
fn each_command_does_what_the_manual_says() {
    let directory = with_examples();
    let printed: Vec<String> = blocks("sh").map(|script| shell(&directory, script)).collect();
    assert_eq!(Some(&*printed[0]), blocks("text").next());

    let database = rusqlite::Connection::open(directory.path().join("example.db")).unwrap();
    for (table, expected) in [("orders", "12,34.9"), ("latest", "12,34.9"), ("unpacked", "12,34.9,39.9")] {
        let sql = format!("SELECT group_concat(total ORDER BY total) FROM {table}");
        assert_eq!(database.query_row(&sql, [], |row| row.get::<_, String>(0)).unwrap(), expected, "{table}");
    }
}

#[test]
#[ignore = "needs jq and iconv"]
fn each_converter_gives_json_lines() {
    let directory = with_examples();
    for (maker, converter) in [
        ("jq -s .", "jq -c '.[]'"),
        ("jq .", "jq -c ."),
        ("gzip -c", "gzip -dc"),
        ("iconv -f UTF-8 -t UTF-16", "iconv -f UTF-16 -t UTF-8"),
    ] {
        assert!(MANUAL.contains(&format!("`{converter}`")), "{converter}");
        let load = "destination-sql load --config examples/config.json --table orders";
        let script = format!("{maker} < examples/orders.jsonl | {converter} | {load}");
        assert_eq!(shell(&directory, &script), "Loaded 3 records into orders\n");
    }
}
