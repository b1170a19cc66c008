//! The commands in docs/load.md, run as they are written.

use crate::support::manual::{blocks, shell, with_examples};

const MANUAL: &str = include_str!("../../docs/load.md");

#[test]
fn each_command_does_what_the_manual_says() {
    let directory = with_examples();
    let printed: Vec<String> = blocks(MANUAL, "sh").map(|script| shell(&directory, script)).collect();
    assert_eq!(Some(&*printed[0]), blocks(MANUAL, "text").next());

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
