//! What others do to a table or its staging while a sync needs them.

use std::time::Duration;

use super::fixtures::*;
use crate::support::proxy::{Fate, Fault, Proxy};
use crate::support::*;

every_dialect!(only [postgres]:
    a_killed_runs_late_claim_does_not_hide_its_rows,
    a_row_that_someone_else_is_changing_is_merged_after_them,
    a_row_that_someone_else_deletes_does_not_stop_a_replacement,
    a_deferred_constraint_refuses_only_its_row,
    a_function_that_uses_a_missing_table_fails_the_merge,
    a_locked_table_is_given_up_on_outside_a_transaction_too,
);
every_dialect!(only [sqlite]:
    a_trigger_that_uses_a_missing_table_fails_the_merge,
    a_constraint_that_only_the_commit_checks_is_named_with_the_staging,
    an_empty_overwrite_that_fails_earns_no_state,
);

fn keyed() -> Stream {
    people().dedup(&["id"])
}

/// Runs a sync that has to wait for `statement`, which then commits.
fn run_behind(db: &Db, statement: &str, write: Write, lines: Vec<String>) -> Outcome {
    let mut other = db.connect();
    let pid = other.number("SELECT pg_backend_pid()");
    other.execute(&format!("BEGIN; {statement}"));
    let mut running = write.start();
    running.send(lines);
    running.end_input();
    let waiting = format!("SELECT count(*) FROM pg_stat_activity WHERE {pid} = ANY (pg_blocking_pids(pid))");
    eventually("the sync waits", || db.number(&waiting) > 0);
    other.execute("COMMIT");
    running.wait()
}

/// Kills a run as it starts, with one of its COMMITs still on the way if it sends that many. Then syncs again.
fn sync_behind_a_late_commit(db: &Db, stream: &Stream, skip: usize) {
    let mut write = db.sync(&[stream]).with("ssl_mode", json!({"mode": "disable"}));
    let proxy = Proxy::before(&mut write.config);
    proxy.plan([Fault::Request { marker: "COMMIT\0", skip, fate: Fate::Held(Duration::from_millis(500)) }]);
    let mut running = write.start();
    running.send([stream.state(1)]);
    eventually("it commits or has started", || !proxy.struck().is_empty() || !running.checkpoints().is_empty());
    drop(running);
    load(db, stream, []);
}

fn a_killed_runs_late_claim_does_not_hide_its_rows(db: &Db) {
    for skip in 0..3 {
        load(db, &people().overwrite(), [0]);
        for (stream, id, expected) in [(keyed(), 1, vec![0, 1]), (refresh(people(), 2), 2, vec![2])] {
            interrupt(db, &stream, records(&stream, [id]));
            sync_behind_a_late_commit(db, &stream, skip);
            assert_eq!(db.ids(&stream), expected);
            assert_no_staging(db);
        }
    }
}

fn a_row_that_someone_else_is_changing_is_merged_after_them(db: &Db) {
    load(db, &keyed(), [1, 2, 3]);
    db.execute(
        "ALTER TABLE people ADD note text, ADD updates int DEFAULT 0;
         CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.updates = OLD.updates + 1; RETURN NEW; END';
         CREATE TRIGGER tally BEFORE UPDATE OF v ON people FOR EACH ROW EXECUTE FUNCTION tally()",
    );
    let theirs = "UPDATE people SET note = 'theirs' WHERE id = 1; DELETE FROM people WHERE id = 2";
    let ours = (1..=3).map(|id| person(&keyed(), id, "ours")).collect();
    run_behind(db, theirs, db.sync(&[&keyed()]), ours).succeeded();
    let expected = json!([[1, "ours", "theirs"], [2, "ours", null], [3, "ours", null]]);
    db.assert_rows(&keyed(), &["id", "v", "note"], expected);
    assert_eq!(db.number("SELECT updates FROM people WHERE id = 3"), 1);
}

fn a_row_that_someone_else_deletes_does_not_stop_a_replacement(db: &Db) {
    load(db, &people(), [1, 2]);
    let people = people().overwrite();
    run_behind(db, "DELETE FROM people WHERE id = 1", db.sync(&[&people]), completed(&people, [3])).succeeded();
    assert_eq!(db.ids(&people), [3]);
}

fn refer_to_known_ids(db: &Db) {
    db.execute("CREATE TABLE known (id bigint PRIMARY KEY); INSERT INTO known VALUES (1), (3)");
    let reference = "CONSTRAINT is_known FOREIGN KEY (id) REFERENCES known DEFERRABLE INITIALLY DEFERRED";
    db.create_with_constraint(&people(), reference);
}

fn a_deferred_constraint_refuses_only_its_row(db: &Db) {
    refer_to_known_ids(db);
    for (stream, rejected) in [(keyed(), 1), (people().overwrite(), 2)] {
        db.sync(&[&stream]).with("on_rejected_row", "quarantine").run(completed(&stream, 1..=3)).succeeded();
        assert_eq!((db.ids(&stream), db.rejected().len()), (vec![1, 3], rejected));
    }
}

fn a_constraint_that_only_the_commit_checks_is_named_with_the_staging(db: &Db) {
    refer_to_known_ids(db);
    let outcome = db.sync(&[&keyed()]).with("on_rejected_row", "quarantine").run(records(&keyed(), 1..=3));
    outcome.failed("config_error").mentions(&["foreign key", "only by the commit", &db.staging_tables()[0]]);
}

fn assert_no_merge_passes_for_done(db: &Db, hint: &str) {
    for stream in [keyed(), keyed(), people()] {
        db.sync(&[&stream]).run(records(&stream, [2])).failed("config_error").mentions(&["audit", "_airbyte_stage"]);
    }
    db.execute(hint);
    load(db, &keyed(), []);
    assert_eq!(db.ids(&keyed()), [1, 2]);
}

fn a_function_that_uses_a_missing_table_fails_the_merge(db: &Db) {
    load(db, &keyed(), [1]);
    db.execute(&format!(
        "CREATE TABLE audit (id bigint);
         CREATE FUNCTION is_new(bigint) RETURNS boolean LANGUAGE sql AS 'SELECT $1 NOT IN (SELECT id FROM {}.audit)';
         ALTER TABLE people ADD CHECK (is_new(id)); DROP TABLE audit",
        db.schema()
    ));
    assert_no_merge_passes_for_done(db, "CREATE TABLE audit (id bigint)");
}

fn a_trigger_that_uses_a_missing_table_fails_the_merge(db: &Db) {
    load(db, &keyed(), [1]);
    db.execute("CREATE TRIGGER record AFTER INSERT ON people BEGIN INSERT INTO audit VALUES (NEW.id); END");
    assert_no_merge_passes_for_done(db, "CREATE TABLE audit (id bigint)");
}

fn a_locked_table_is_given_up_on_outside_a_transaction_too(db: &Db) {
    load(db, &people(), [1]);
    let (people, _lock) = (refresh(people(), 2), db.lock(&people()));
    let write = db.sync(&[&people]).with("stall_timeout_seconds", 1).without_retries();
    write.run(completed(&people, [2])).failed("transient_error").mentions(&["people", "lock"]);
}

fn an_empty_overwrite_that_fails_earns_no_state(db: &Db) {
    load(db, &people(), [1]);
    db.execute("CREATE TRIGGER keep BEFORE DELETE ON people BEGIN SELECT RAISE(ABORT, 'no'); END");
    let people = people().overwrite();
    let outcome = db.sync(&[&people]).run([people.complete(), people.state(1)]);
    outcome.failed("config_error");
    assert_eq!(outcome.checkpoints(), [0; 0]);
}
