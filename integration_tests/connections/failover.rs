//! For some seconds of a failover, the host's name leads to a read-only server.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use super::mysql_proxy::rewriting;
use crate::support::*;

every_dialect!(only [postgres, mysql, mariadb]:
    a_server_that_turns_read_only_is_left_for_a_new_connection,
    a_server_that_is_read_only_from_the_start_is_a_config_error,
);

/// Gives a switch. Sessions that begin while it is on are read-only for good, and turning it on reaches the open ones.
fn switchable<'a>(db: &'a Db, stream: &Stream) -> (Write, Box<dyn Fn(bool) + 'a>) {
    if db.dialect() == "mysql" {
        let is_on = Arc::new(AtomicBool::new(false));
        let switch = is_on.clone();
        let write = rewriting(db.sync(&[stream]), move |_, sql| {
            let begins = is_on.load(SeqCst) && sql == "SET autocommit = 0";
            begins.then(|| format!("SET SESSION TRANSACTION READ ONLY; {sql}"))
        });
        return (write, Box::new(move |on| switch.store(on, SeqCst)));
    }
    let (role, password) = (db.schema(), uuid::Uuid::new_v4().to_string());
    db.execute(&format!("CREATE ROLE {role} LOGIN PASSWORD '{password}'; GRANT ALL ON SCHEMA {role} TO {role}"));
    let write = db.sync(&[stream]).with("username", role.as_str()).with("password", password);
    let switch = move |on| {
        db.execute(&format!("ALTER ROLE {role} SET default_transaction_read_only = {on}"));
        db.query(&format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{role}' AND {on}"));
    };
    (write, Box::new(switch))
}

fn a_server_that_turns_read_only_is_left_for_a_new_connection(db: &Db) {
    let users = users();
    let (write, read_only) = switchable(db, &users);
    let mut running = write.eager().start();
    running.send([users.record(json!({"id": 1})), users.state(1)]);
    running.next_checkpoint();

    read_only(true);
    running.send([users.record(json!({"id": 2})), users.state(2)]);
    running.wait_for_log("primary server");
    read_only(false);
    assert_eq!((running.close().succeeded().checkpoints(), db.ids(&users)), (vec![1, 2], vec![1, 2]));
}

fn a_server_that_is_read_only_from_the_start_is_a_config_error(db: &Db) {
    let users = users();
    let (write, read_only) = switchable(db, &users);
    write.connector().run().succeeded();
    read_only(true);
    write.run(records(&users, [1])).never_printed("Retrying").failed("config_error").mentions(&["primary server"]);
    assert_eq!(Connector::check(&write.config).run().check_failed().failure_type, "config_error");
}
