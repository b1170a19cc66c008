//! A change to a table that waits for a lock.

use super::fixtures::*;
use crate::support::*;

every_dialect!(only [postgres, pgbouncer, mysql, mariadb, redshift_emulator]: readers_do_not_wait_with_a_new_column);

/// If the change kept its place in the queue, the reads would outlast the test, as `stall_timeout_seconds` does.
fn readers_do_not_wait_with_a_new_column(db: &Db) {
    let streams = [simple_stream("a"), simple_stream("b")];
    streams.iter().for_each(|stream| load(db, stream, [1]));
    let mut report = db.connect();
    report.execute("BEGIN");
    report.number(&format!("SELECT count(*) FROM {}", db.sql_table("b")));
    let blocker = match db.dialect() {
        "mysql" => Some("connection".to_owned()),
        "postgres" => Some(format!("process {}", report.number("SELECT pg_backend_pid()"))),
        _ => None,
    };

    let [a, b] = streams.map(|stream| stream.field("added", Kind::Integer));
    let mut running = db.sync(&[&a, &b]).with("stall_timeout_seconds", 3600).start();
    running.send(records(&b, [2]));
    running.wait_for_log(blocker.as_deref().unwrap_or("Retrying"));
    assert_eq!(db.data_columns(&db.table(&a)), ["id", "name", "added"], "the other table's change is not committed");
    assert_eq!([db.count(&a), db.count(&b), db.count(&b)], [1; 3]);

    report.execute("COMMIT");
    running.close().succeeded();
    assert_eq!(db.ids(&b), [1, 2]);
}
