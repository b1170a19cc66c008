use std::io::{Read, Write as _};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use super::{grant_schema, sync_as_new_role};
use crate::support::*;

every_dialect!(only [postgres]:
    rights_on_one_schema_are_enough,
    a_missing_right_is_named_with_its_grant,
    check_fails_where_tables_can_be_made_but_not_written,
    check_fails_on_another_users_bookkeeping,
    a_roles_statement_timeout_does_not_cancel_a_merge,
    a_missing_database_is_named,
    a_missing_schema_is_created,
    tls_is_used_as_the_config_asks,
    jdbc_parameters_with_a_meaning_are_applied,
);

fn rights_on_one_schema_are_enough(db: &Db) {
    let users = users();
    let write = sync_as_new_role(db, &[&users]);
    grant_schema(db);
    Connector::check(&write.config).run().check_succeeded();
    write.run(records(&users, [1])).succeeded();
    assert_eq!(db.ids(&users), [1]);
}

fn a_missing_right_is_named_with_its_grant(db: &Db) {
    let users = users();
    let write = sync_as_new_role(db, &[&users]);
    Connector::check(&write.config).run().check_failed().mentions(&[&db.schema(), "GRANT USAGE, CREATE"]);
    write.run(records(&users, [1])).failed("config_error").mentions(&[&db.schema(), "GRANT USAGE, CREATE"]);

    let elsewhere = write.with("schema", db.namespace("new"));
    Connector::check(&elsewhere.config).run().check_failed().mentions(&["GRANT CREATE ON DATABASE"]);
}

fn check_fails_where_tables_can_be_made_but_not_written(db: &Db) {
    let config = sync_as_new_role(db, &[]).config;
    grant_schema(db);
    db.execute(&format!("ALTER DEFAULT PRIVILEGES FOR ROLE {0} REVOKE INSERT ON TABLES FROM {0}", db.schema()));
    Connector::check(&config).run().check_failed().mentions(&["permission denied", "INSERT"]);
    assert_eq!(db.tables(), [""; 0]);
}

fn a_missing_database_is_named(db: &Db) {
    let config = db.sync(&[]).with("database", "no_such_database").config;
    assert_eq!(
        Connector::check(&config).run().check_failed().mentions(&["no_such_database"]).failure_type,
        "config_error"
    );
}

fn a_missing_schema_is_created(db: &Db) {
    let (users, schema) = (users(), db.namespace("new"));
    let write = db.sync(&[&users]).with("schema", schema.as_str());
    Connector::check(&write.config).run().check_succeeded();
    write.run(records(&users, [1])).succeeded();
    assert_eq!(db.ids(&users.namespace(&schema)), [1]);
}

/// What an SQL expression gives in the session that writes a row.
fn seen_by_the_writer(db: &Db, expression: &str, settings: &Value) -> String {
    let users = users();
    db.execute(&format!(
        "DROP TABLE IF EXISTS users; CREATE TABLE users (seen text);
         CREATE OR REPLACE FUNCTION look() RETURNS text LANGUAGE sql AS $$ SELECT ({expression})::text $$;
         ALTER TABLE users ALTER seen SET DEFAULT look()"
    ));
    let mut write = db.sync(&[&users]);
    write.config.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    write.run(records(&users, [1])).succeeded();
    db.rows(&users)[0]["seen"].text()
}

fn ways_to_ask_for_tls() -> [Value; 5] {
    [
        json!({"ssl": true}),
        json!({"ssl_mode": {"mode": "require"}}),
        json!({"ssl": false, "ssl_mode": {"mode": "require"}}),
        json!({"ssl": true, "ssl_mode": {"mode": "disable"}}),
        json!({"jdbc_url_params": "sslmode=require"}),
    ]
}

fn tls_is_used_as_the_config_asks(db: &Db) {
    let encrypted =
        |settings: &Value| seen_by_the_writer(db, "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()", settings);
    for settings in ways_to_ask_for_tls().iter().chain([&json!({})]) {
        assert_eq!(encrypted(settings), "true", "{settings}");
    }
    assert_eq!(encrypted(&json!({"ssl_mode": {"mode": "disable"}})), "false");
}

fn jdbc_parameters_with_a_meaning_are_applied(db: &Db) {
    let settings = json!({"jdbc_url_params": "ApplicationName=nightly%20load&options=-c%20lock_timeout=7s"});
    let expression = "current_setting('application_name') || ', ' || current_setting('lock_timeout')";
    assert_eq!(seen_by_the_writer(db, expression, &settings), "nightly load, 7s");
}

/// Declines TLS, then hangs up. Gives its config, and the first bytes that each client sends after being declined.
fn server_without_tls() -> (Value, Receiver<Vec<u8>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let (heard, receiver) = mpsc::channel();
    thread::spawn(move || {
        for client in listener.incoming() {
            let (mut client, mut bytes) = (client.unwrap(), [0; 512]);
            client.read_exact(&mut bytes[..8]).unwrap();
            client.write_all(b"N").unwrap();
            let length = client.read(&mut bytes).unwrap_or(0);
            let _ = heard.send(bytes[..length].to_vec());
        }
    });
    (json!({"host": "127.0.0.1", "port": port, "database": "shop", "username": "loader"}), receiver)
}

#[test]
fn a_config_that_asks_for_tls_never_goes_on_without_it() {
    let (server, heard) = server_without_tls();
    for mut config in ways_to_ask_for_tls() {
        config.as_object_mut().unwrap().extend(server.as_object().unwrap().clone());
        Connector::check(&config).run().check_failed().mentions(&["TLS"]);
        assert_eq!(heard.recv().unwrap(), b"", "{config}");
    }
}

#[test]
fn a_server_that_hangs_up_is_a_transient_failure_that_names_the_address() {
    let (mut config, heard) = server_without_tls();
    config["retry_seconds"] = 0.into();
    let failure = Connector::check(&config).run().check_failed();
    assert_eq!(failure.mentions(&[&format!("127.0.0.1:{}", config["port"])]).failure_type, "transient_error");
    assert!(String::from_utf8_lossy(&heard.recv().unwrap()).contains("loader"));
}

#[test]
fn a_mistake_inside_an_option_is_named_by_its_path() {
    let (server, heard) = server_without_tls();
    let mistakes = [
        ("ssl_mode", json!({"mode": "verify-ca"}), "ssl_mode.ca_certificate"),
        ("ssl_mode", json!({"mode": "always"}), "verify-full"),
        ("ssl_mode", json!("require"), "ssl_mode"),
        ("tunnel_method", json!({"tunnel_method": "SSH_KEY_AUTH"}), "tunnel_method"),
        ("jdbc_url_params", json!("sslmode=always"), "sslmode"),
    ];
    for (key, value, named) in mistakes {
        let mut config = server.clone();
        config[key] = value;
        Connector::check(&config).run().check_failed().mentions(&[named]);
    }
    assert!(heard.try_recv().is_err(), "no connection is made");
}

fn check_fails_on_another_users_bookkeeping(db: &Db) {
    super::created(db);
    let stream = simple_stream("second");
    let write = sync_as_new_role(db, &[&stream]);
    grant_schema(db);
    Connector::check(&write.config).run().check_failed().mentions(&["_airbyte_streams", "GRANT"]);
    db.execute(&format!(
        "GRANT SELECT, INSERT, UPDATE, DELETE ON _airbyte_streams, _airbyte_commits, _airbyte_staging TO {}",
        db.schema()
    ));
    Connector::check(&write.config).run().check_succeeded();
    write.run(records(&stream, [1])).succeeded();
}

fn a_roles_statement_timeout_does_not_cancel_a_merge(db: &Db) {
    let users = users().dedup(&["id"]);
    let write = sync_as_new_role(db, &[&users]).without_retries();
    grant_schema(db);
    write.run_bytes("").succeeded();
    db.execute(&format!(
        "ALTER ROLE {} SET statement_timeout = '1s';
         CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1.5); RETURN NEW; END';
         CREATE TRIGGER dawdle BEFORE INSERT ON users FOR EACH ROW EXECUTE FUNCTION dawdle()",
        db.schema()
    ));
    write.run(records(&users, [1])).succeeded();
    let limited = write.with("jdbc_url_params", "options=-c statement_timeout=1s");
    limited.run(records(&users, [2])).failed("transient_error").mentions(&["statement timeout"]);
}
