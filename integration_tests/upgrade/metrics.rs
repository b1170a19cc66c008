//! A metrics file of 0.1.0.

use std::process::Command;

use crate::support::*;

#[test]
fn report_reads_every_table_of_the_file() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/integration_tests/upgrade/fixtures/metrics.jsonl");
    let output = Command::new(binary()).args(["report", file]).env_remove("CLICOLOR_FORCE").output().unwrap();
    let [report, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!((output.status.code(), errors.as_str()), (Some(0), ""));
    assert!(report.starts_with("9 tables"), "{report}");

    let cells = |start: &str| -> Vec<&str> {
        let line = report.lines().find(|line| line.starts_with(&format!("{start} ")));
        let line = line.unwrap_or_else(|| panic!("no {start} in {report}"));
        line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect()
    };
    let figure = |table, heading| cells(table)[cells("Table").iter().position(|&cell| cell == heading).unwrap()];
    for (table, rows, rejected) in [("customers", "3", "0"), ("accounts", "2", "1"), ("Total", "13", "1")] {
        assert_eq!([figure(table, "Rows"), figure(table, "Rejected")], [rows, rejected], "{table} in {report}");
    }
}
