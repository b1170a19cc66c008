//! A file that another program has locked.

use crate::support::*;

every_dialect!(only [sqlite]: a_lock_that_is_never_freed_fails_the_check_and_the_sync, a_commit_waits_for_a_reader_outside_wal_mode);
every_dialect!(only [sqlite]: a_locked_empty_file_is_waited_for_only_as_long_as_any_other);

fn a_lock_that_is_never_freed_fails_the_check_and_the_sync(db: &Db) {
    let users = users();
    let write = db.sync(&[&users]).with("retry_seconds", 0.01);
    write.connector().run().succeeded();

    let _lock = db.lock(&users);
    let check = Connector::check(&write.config).start();
    let outcome = write.run([users.record("{}"), users.state(1)]);
    outcome.failed("transient_error").mentions(&["locked", "another program", "retry_seconds"]);
    assert_eq!(outcome.checkpoints(), [0; 0]);
    check.close().check_failed().mentions(&["locked"]);
}

fn a_commit_waits_for_a_reader_outside_wal_mode(db: &Db) {
    let users = users();
    db.execute("CREATE TABLE mine (id)");
    let mut running = db.sync(&[&users]).eager().start();
    running.send([users.state(0)]);
    running.next_checkpoint();

    let mut reader = db.connect();
    reader.execute("BEGIN");
    assert_eq!(reader.number("SELECT count(*) FROM users"), 0);
    running.send([users.record(json!({"id": 1})), users.state(1)]);
    running.wait_for_log("locked");
    drop(reader);

    assert_eq!(running.close().succeeded().checkpoints(), [0, 1]);
    assert_eq!(db.ids(&users), [1]);
}

fn a_locked_empty_file_is_waited_for_only_as_long_as_any_other(db: &Db) {
    let (users, mut holder) = (users(), db.connect());
    holder.execute("BEGIN IMMEDIATE");
    let impatient = db.sync(&[&users]).without_retries();
    let (check, write) = (Connector::check(&impatient.config).start(), impatient.start());
    let mut patient = db.sync(&[&users]).start();
    patient.send(records(&users, [1]));
    check.close().check_failed().mentions(&["locked", "another program"]);
    write.close().failed("transient_error").mentions(&["locked"]);

    patient.wait_for_log("locked");
    drop(holder);
    patient.close().succeeded();
    assert_eq!(db.ids(&users), [1]);
}
