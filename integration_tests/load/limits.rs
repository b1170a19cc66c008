//! What keeps memory bounded.

use super::*;

every_dialect!(only [sqlite]:
    a_line_over_the_limit_fails_before_any_write,
    names_that_are_data_are_refused,
    fields_beyond_the_columns_are_kept,
    deep_nesting_is_flagged,
);
#[cfg(target_os = "linux")]
every_dialect!(only [sqlite]: a_pipe_is_kept_neither_in_memory_nor_under_a_name);

fn a_line_over_the_limit_fails_before_any_write(db: &Db) {
    let (load, line) = (Load::new(db).with("max_record_mib", 1), |bytes| json!({"text": "x".repeat(bytes)}));
    // The second fits the limit only until it is made a message.
    for bytes in [2 << 20, (1 << 20) - 20] {
        load.pipe(lines(json!([line(1), line(bytes)]))).failed(&["line 2", "max_record_mib (1 MiB)"]);
    }
    assert_eq!(db.tables(), [""; 0]);
    load.pipe(line((1 << 20) - 120).to_string()).succeeded();
}

fn names_that_are_data_are_refused(db: &Db) {
    let one_a_line: String = (0..20_000).map(|name| format!("{{\"f{name}\": 1}}\n")).collect();
    Load::new(db).pipe(one_a_line).failed(&["line 10001", "10000 fields"]);
    Load::new(db).pipe(format!("{{{}\"a\":1}}", "\"a\":1,".repeat(20_000))).failed(&["line 1", "10000 fields"]);
    let long: String = (0..3).map(|name| format!("{{\"{name}{}\": 1}}\n", "x".repeat(400_000))).collect();
    Load::new(db).pipe(long).failed(&["line 3", "1 MiB of their names"]);
    assert_eq!(db.tables(), [""; 0]);
}

fn fields_beyond_the_columns_are_kept(db: &Db) {
    let record: Value = (0..2_100).map(|field| (format!("f{field}"), field)).collect();
    Load::new(db).pipe(record.to_string()).succeeded();
    let row = &db.rows(&table(&[]))[0];
    assert_eq!((row["f1"].int(), &row["_airbyte_overflow"].json()["f2099"]), (1, &json!(2099)));
}

fn deep_nesting_is_flagged(db: &Db) {
    let line = format!("{{\"id\": 1, \"deep\": {}{}}}", "[".repeat(100_000), "]".repeat(100_000));
    Load::new(db).pipe(line).succeeded().said("warning: ", &["did not fit"]);
    db.assert_rows(&table(&[]), &["id", "deep"], json!([[1, null]]));
}

#[cfg(target_os = "linux")]
fn a_pipe_is_kept_neither_in_memory_nor_under_a_name(db: &Db) {
    const MIB: usize = 96;
    let (load, line) = (Load::new(db), format!("{}\n", json!({"text": "x".repeat(1 << 20)})));
    let mut child = load.start();
    (0..MIB).for_each(|_| child.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap());
    let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();

    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let peak_kib: usize = peak.trim_end_matches("kB").trim().parse().unwrap();
    assert!(peak_kib >> 10 < 64, "{peak}");
    assert_eq!(std::fs::read_dir(load.path("tmp")).unwrap().count(), 0);
}
