//! In a pipe, nobody but the destination reads what the source says of its trouble.

use crate::support::*;

every_dialect!(only [sqlite]:
    an_error_trace_is_shown_and_fails_the_sync_with_its_type,
    an_error_trace_of_any_shape_fails_the_sync,
    warnings_and_errors_of_the_source_are_shown,
    counts_by_partition_draw_no_warning,
);
every_dialect!(needs [Constraints]: a_failed_last_flush_does_not_hide_an_invalid_line);

fn trace(error: Value) -> String {
    json!({"type": "TRACE", "trace": {"type": "ERROR", "emitted_at": 1, "error": error}}).to_string()
}

fn an_error_trace_is_shown_and_fails_the_sync_with_its_type(db: &Db) {
    let users = users();
    let error =
        json!({"message": "Something went wrong", "internal_message": "HTTP 401", "failure_type": "config_error"});
    let lines = [records(&users, [1]), vec![trace(error)], records(&users, [2]), vec![users.state(2)]];
    let outcome = db.sync(&[&users]).run(lines.concat());
    outcome.logged("ERROR", &["HTTP 401"]).failed("config_error").mentions(&["source", "went wrong", "HTTP 401"]);
    assert_eq!((outcome.checkpoints(), db.ids(&users)), (vec![2], vec![1, 2]));
}

fn an_error_trace_of_any_shape_fails_the_sync(db: &Db) {
    for error in [Value::Null, json!("text"), json!({"message": 5}), json!({"message": "é".repeat(100_000)})] {
        let failure = db.sync(&[&users()]).run([trace(error)]).failed("system_error");
        assert!(failure.mentions(&["source failed"]).message.len() < 10_000);
    }
}

fn warnings_and_errors_of_the_source_are_shown(db: &Db) {
    let log = |(level, message)| json!({"type": "LOG", "log": {"level": level, "message": message}});
    let lines = [("INFO", "page 7"), ("WARN", "rate limited"), ("ERROR", "no such list"), ("FATAL", "out of memory")];
    let outcome = db.sync(&[&users()]).run(lines.map(log));
    outcome.succeeded().never_printed("page 7").warned(&["Source", "rate limited"]);
    outcome.logged("ERROR", &["Source", "no such list"]).logged("ERROR", &["out of memory"]);
}

fn counts_by_partition_draw_no_warning(db: &Db) {
    let users = users();
    let state = |number, sent: f64| users.state_with(number, json!({"sourceStats": {"recordCount": sent}}));
    let lines = [records(&users, 1..=3), vec![state(1, 2.0)], records(&users, [4]), vec![state(2, 2.0)]];
    assert_eq!(db.sync(&[&users]).run(lines.concat()).succeeded().warnings(), [""; 0]);
}

fn a_failed_last_flush_does_not_hide_an_invalid_line(db: &Db) {
    let users = users();
    db.create_with_constraint(&users, &format!("CHECK ({} > 1)", db.sql_column("id")));
    let outcome = db.sync(&[&users]).run([users.record(json!({"id": 1})), "{oops".to_owned()]);
    outcome.logged("ERROR", &["refused input line 1"]).failed("system_error").mentions(&["line 2", "JSON"]);
}
