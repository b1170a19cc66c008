use std::time::Duration;

use super::certificates::{Authority, KEY_PASSWORD};
use crate::support::database::OwnPostgres;
use crate::support::proxy::{Fate, Fault, Proxy};
use crate::support::*;

every_dialect!(only [postgres, mysql, mariadb]:
    statements_are_readable_on_the_wire_only_in_the_modes_that_allow_it,
    only_the_configured_authority_is_trusted,
    a_mode_that_ssl_overrides_draws_a_warning,
);
every_dialect!(only [pgbouncer, doris_emulator]: a_name_for_a_private_address_needs_no_tls);
every_dialect!(only [mysql, mariadb]: mysql_gets_the_client_certificate_in_every_mode);

fn statements_are_readable_on_the_wire_only_in_the_modes_that_allow_it(db: &Db) {
    let is_readable = |ssl: Option<bool>, mode: &str| {
        let mut config = db.sync(&[]).with("ssl", ssl).with("ssl_mode", json!({"mode": mode})).config;
        let proxy = Proxy::before(&mut config);
        proxy.plan([Fault::at("CREATE TABLE", Fate::Held(Duration::ZERO))]);
        Connector::check(&config).run().check_succeeded();
        !proxy.struck().is_empty()
    };
    assert!(is_readable(None, "disable"));
    let modes = ["disable", "allow", "prefer", "auto", "require"];
    assert_eq!(modes.map(|mode| is_readable(Some(false), mode)), [true, true, false, false, false]);
    assert!(!is_readable(Some(true), "disable"));
}

fn a_mode_that_ssl_overrides_draws_a_warning(db: &Db) {
    let config = db.sync(&[]).with("ssl", true).with("ssl_mode", json!({"mode": "disable"})).config;
    Connector::check(&config).run().check_succeeded().warned(&["ssl is true", "disable"]);
}

/// Airbyte's form starts with each default, and with the first option.
#[test]
fn an_untouched_form_gives_no_leave_to_go_unencrypted() {
    let form = |dialect| Connector::spec(dialect)["connectionSpecification"]["properties"].take();
    for dialect in ["postgres", "mysql", "redshift"] {
        assert_eq!(form(dialect)["ssl_mode"]["oneOf"][0]["properties"]["mode"]["const"], "auto");
    }
    assert_eq!(["mysql", "doris"].map(|dialect| form(dialect)["ssl"].get("default").is_some()), [false; 2]);
}

/// These servers offer no TLS.
fn a_name_for_a_private_address_needs_no_tls(db: &Db) {
    Connector::check(&db.sync(&[]).with("host", "localhost").config).run().check_succeeded();
}

#[test]
#[ignore = "starts a Postgres server"]
fn a_version_1_certificate_is_named_with_its_fix() {
    let mut server = OwnPostgres::start();
    Authority(server.directory.clone()).reissue_as_version_1();
    server.restart("fast");
    let failure = Connector::check(&Db::new(server.database()).config()).run().check_failed();
    assert_eq!(failure.mentions(&["X.509 version 1", "subjectAltName"]).failure_type, "config_error");
}

fn only_the_configured_authority_is_trusted(db: &Db) {
    let (users, authority, directory) = (users(), Authority::of(db), tempfile::tempdir().unwrap());
    let write = |host: &str, mode: &str, authority: &Authority| {
        let ssl_mode = json!({"mode": mode, "ca_certificate": authority.certificate()});
        db.sync(&[&users]).with("host", host).with("ssl_mode", ssl_mode)
    };
    write("localhost", "verify-full", &authority).run(records(&users, [1])).succeeded();
    write("127.0.0.1", "verify-ca", &authority).run(records(&users, [2])).succeeded();
    let wrong_name = write("127.0.0.1", "verify-full", &authority).run(records(&users, [3]));
    wrong_name.never_printed("Retrying").failed("config_error").mentions(&["TLS", "not valid for name"]);

    // The system's authorities do not count, though here the right one is among them.
    let wrong_authority = write("localhost", "verify-ca", &Authority::unrelated(directory.path())).connector();
    let outcome = wrong_authority.env("SSL_CERT_FILE", authority.0.join("ca.crt").to_str().unwrap()).run();
    outcome.failed("config_error").mentions(&["TLS", "UnknownIssuer"]);
    let a_path = db.sync(&[&users]).with("ssl_mode", json!({"mode": "verify-ca", "ca_certificate": "/etc/ca.crt"}));
    a_path.run([""]).failed("config_error").mentions(&["ca_certificate", "PEM"]);
    assert_eq!(db.ids(&users), [1, 2]);
}

#[test]
#[ignore = "starts a Postgres server"]
fn postgres_gets_the_client_certificate_in_every_mode() {
    let mut server = OwnPostgres::start();
    let authority = Authority(server.directory.clone());
    server.append("postgresql.conf", &format!("ssl_ca_file = '{}/ca.crt'", authority.0.display()));
    std::fs::write(server.directory.join("data/pg_hba.conf"), "host all postgres all scram-sha-256\n").unwrap();
    server.append("pg_hba.conf", "hostssl all all all scram-sha-256 clientcert=verify-ca");
    server.restart("fast");

    let db = Db::new(server.database());
    let (name, password) = (db.schema(), database::literal(db.config()["password"].as_str().unwrap()));
    db.execute(&format!("CREATE ROLE {name} LOGIN PASSWORD {password}; GRANT ALL ON SCHEMA {name} TO {name}"));
    needs_the_client_certificate(&db, &authority);
}

fn mysql_gets_the_client_certificate_in_every_mode(db: &Db) {
    let (name, password) = (db.schema(), database::literal(db.config()["password"].as_str().unwrap()));
    db.execute(&format!("CREATE USER {name} IDENTIFIED BY {password} REQUIRE X509; GRANT ALL ON {name}.* TO {name}"));
    needs_the_client_certificate(db, &Authority::of(db));
}

/// For a user named as the schema, whom the server admits only with a certificate from `authority`.
fn needs_the_client_certificate(db: &Db, authority: &Authority) {
    let (users, identity) = (users(), authority.issue());
    let run = |mode: &str, mut ssl_mode: Value| {
        ssl_mode["mode"] = mode.into();
        if mode.starts_with("verify") {
            ssl_mode["ca_certificate"] = authority.certificate().into();
        }
        let host = if mode == "verify-full" { "localhost" } else { "127.0.0.1" };
        let write = db.sync(&[&users]).with("username", db.schema()).with("host", host).with("ssl", false);
        let outcome = write.with("ssl_mode", ssl_mode).with("retry_seconds", 5).run(records(&users, [1]));
        outcome.never_printed(identity.key.lines().nth(1).unwrap()).never_printed(KEY_PASSWORD);
        outcome
    };
    for mode in ["allow", "prefer", "require", "verify-ca", "verify-full"] {
        run(mode, json!({"client_certificate": identity.certificate, "client_key": identity.key})).succeeded();
        run(mode, json!({})).failed("config_error");
    }
    let encrypted = |password: &str| {
        let (certificate, key) = (&identity.certificate, &identity.encrypted_key);
        run("verify-ca", json!({"client_certificate": certificate, "client_key": key, "client_key_password": password}))
    };
    encrypted(KEY_PASSWORD).succeeded();
    assert_eq!(db.count(&users), 6);

    encrypted("another password").failed("config_error").mentions(&["client_key_password"]);
    run("disable", json!({})).failed("config_error");
    run("require", json!({"client_certificate": identity.certificate})).failed("config_error").mentions(&["together"]);
    let mismatched = json!({"client_certificate": identity.certificate, "client_key": authority.issue().key});
    run("require", mismatched).failed("config_error").mentions(&["TLS"]);
    let directory = tempfile::tempdir().unwrap();
    let stranger = Authority::unrelated(directory.path()).issue();
    run("require", json!({"client_certificate": stranger.certificate, "client_key": stranger.key}))
        .failed("config_error");
}
