//! `check` outlasts a passing fault, unless a person is watching.

use std::fs::File;
use std::process::Command;

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use crate::support::proxy::{Fate, Fault, Proxy};
use crate::support::*;

every_dialect!(only [postgres, mysql]: a_check_outlasts_a_passing_fault);
every_dialect!(only [postgres]: a_check_retries_no_longer_than_retry_seconds, a_check_at_a_terminal_is_not_retried);

fn through_proxy(db: &Db, faults: impl IntoIterator<Item = Fault>) -> (Value, Proxy) {
    let mut config = db.sync(&[]).with("ssl", false).with("ssl_mode", json!({"mode": "disable"})).config;
    let proxy = Proxy::before(&mut config);
    proxy.plan(faults);
    (config, proxy)
}

fn a_check_outlasts_a_passing_fault(db: &Db) {
    let later = ["CREATE TABLE", "INSERT INTO", "DROP TABLE"].map(|statement| Fault::at(statement, Fate::ReplyLost));
    let (config, proxy) = through_proxy(db, [Fault::CutReplyAfter(0)].into_iter().chain(later));
    let outcome = Connector::check(&config).run();
    assert!(outcome.check_succeeded().warnings()[0].contains("up to 30 s"), "{outcome:?}");
    assert_eq!((proxy.struck().len(), db.tables()), (4, vec![]));
}

fn a_check_retries_no_longer_than_retry_seconds(db: &Db) {
    let (mut config, _proxy) = through_proxy(db, vec![Fault::CutReplyAfter(0); 1000]);
    config["retry_seconds"] = 0.2.into();
    let failure = Connector::check(&config).run().check_failed();
    assert_eq!(failure.mentions(&["retried for 0.2 s"]).failure_type, "transient_error");
}

fn a_check_at_a_terminal_is_not_retried(db: &Db) {
    let (config, proxy) = through_proxy(db, [Fault::CutReplyAfter(0)]);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    let screen = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&screen).and_then(|()| unlockpt(&screen)).unwrap();
    let terminal = File::options().write(true).open(ptsname(&screen, []).unwrap().to_str().unwrap()).unwrap();

    let output = Command::new(binary()).args(["check", "--config"]).arg(file.path()).stderr(terminal).output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(printed.contains("FAILED") && printed.contains("Check host and port"), "{printed}");
    assert_eq!(proxy.connections(), 1);
}
