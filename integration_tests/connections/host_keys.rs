//! Whether the SSH server is the right one.

use std::process::Command;

use super::tunnel::{by_password, changed, key_file};
use crate::support::*;

every_dialect!(only [postgres, mysql, redshift_emulator]: an_unknown_key_is_refused_with_the_fingerprint_to_paste);
every_dialect!(only [postgres]:
    a_pinned_key_is_enforced,
    known_hosts_vouches_for_a_key,
    a_changed_or_revoked_key_is_refused,
);

fn fingerprint(key: &str) -> String {
    let listing =
        Command::new("ssh-keygen").arg("-lf").arg(format!("{}/{key}.pub", required_env("TEST_SSH_KEYS"))).output();
    String::from_utf8(listing.unwrap().stdout).unwrap().split(' ').nth(1).unwrap().to_owned()
}

/// A line of `known_hosts` for the test's server.
fn entry(key: &str) -> String {
    let tunnel = by_password();
    let host = tunnel["tunnel_host"].as_str().unwrap();
    format!("[{host}]:{} {}", tunnel["tunnel_port"], key_file(&format!("{key}.pub")))
}

fn hashed(known_hosts: &str) -> String {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("known_hosts");
    std::fs::write(&path, known_hosts).unwrap();
    assert!(Command::new("ssh-keygen").arg("-Hf").arg(&path).output().unwrap().status.success());
    let hashed = std::fs::read_to_string(path).unwrap();
    assert!(hashed.starts_with("|1|"));
    hashed
}

fn check(db: &Db, pin: &str, known_hosts: &str) -> Outcome {
    let home = tempfile::tempdir().unwrap();
    if !known_hosts.is_empty() {
        std::fs::create_dir(home.path().join(".ssh")).unwrap();
        std::fs::write(home.path().join(".ssh/known_hosts"), known_hosts).unwrap();
    }
    let config = db.sync(&[]).with("tunnel_method", changed(by_password(), "tunnel_host_key", pin)).config;
    Connector::check(&config).env("HOME", home.path().to_str().unwrap()).run()
}

#[track_caller]
fn assert_refused(outcome: Outcome, words: &[&str]) {
    let failure = outcome.check_failed();
    assert_eq!(failure.mentions(&[&fingerprint("host_ed25519")]).mentions(words).failure_type, "config_error");
}

fn an_unknown_key_is_refused_with_the_fingerprint_to_paste(db: &Db) {
    let shown = fingerprint("host_ed25519");
    assert_refused(check(db, "", ""), &["tunnel_host_key", "known_hosts", "\"any\""]);
    check(db, &shown, "").check_succeeded().never_printed("not verified");
    let unverified = check(db, "any", "");
    assert!(unverified.check_succeeded().lines.iter().any(|line| line.contains(&shown)), "{unverified:?}");
}

fn a_pinned_key_is_enforced(db: &Db) {
    // Not the kind of key that the server would choose.
    check(db, &format!("# a comment\n[127.0.0.1]:22 {}", key_file("host_rsa.pub")), "").check_succeeded();
    check(db, &(key_file("unknown.pub") + &key_file("host_ed25519.pub")), "").check_succeeded();
    check(db, &fingerprint("host_ed25519"), &(entry("unknown") + &entry("host_rsa"))).check_succeeded();
    for wrong in [key_file("unknown.pub"), fingerprint("unknown")] {
        assert_refused(check(db, &wrong, &entry("host_ed25519")), &["not in tunnel_host_key"]);
    }
    for unreadable in ["yes", "# only a comment", &format!("@revoked {}", entry("host_ed25519"))] {
        check(db, unreadable, "").check_failed().mentions(&["tunnel_host_key must hold"]);
    }
}

fn known_hosts_vouches_for_a_key(db: &Db) {
    let (right, former) = (entry("host_ed25519"), entry("unknown"));
    for known_hosts in [right.clone(), hashed(&right), entry("host_rsa"), former + "not an entry\n" + &right] {
        check(db, "", &known_hosts).check_succeeded().never_printed("not verified");
    }
    let on_port_22 = format!("127.0.0.1 {}", key_file("host_ed25519.pub"));
    assert_refused(check(db, "", &on_port_22), &["not known"]);
}

fn a_changed_or_revoked_key_is_refused(db: &Db) {
    assert_refused(check(db, "", &hashed(&entry("unknown"))), &["differs", "ssh-keygen -R '[127.0.0.1]:"]);
    let revoked = format!("{}@revoked * {}", entry("host_ed25519"), key_file("host_ed25519.pub"));
    for pin in ["", &fingerprint("host_ed25519")] {
        assert_refused(check(db, pin, &revoked), &["revoked"]);
    }
}
