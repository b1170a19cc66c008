use std::fs::File;
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use crate::support::*;

every_dialect!(only [sqlite]: shows_progress_and_then_a_row_for_each_stream);

/// The terminal, and all that it has been sent.
fn open_terminal() -> (File, Arc<Mutex<Vec<u8>>>) {
    let screen = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&screen).and_then(|()| unlockpt(&screen)).unwrap();
    let terminal = File::options().write(true).open(ptsname(&screen, []).unwrap().to_str().unwrap()).unwrap();
    let sent = Arc::new(Mutex::new(Vec::new()));
    let (mut screen, copy) = (File::from(screen), sent.clone());
    std::thread::spawn(move || {
        let mut bytes = [0; 4096];
        while let Ok(length @ 1..) = screen.read(&mut bytes) {
            copy.lock().unwrap().extend(&bytes[..length]);
        }
    });
    (terminal, sent)
}

fn shows_progress_and_then_a_row_for_each_stream(db: &Db) {
    let (users, odd, directory) = (users(), simple_stream("odd\u{1b}[5mname"), tempfile::tempdir().unwrap());
    let write = db.sync(&[&users, &odd]).with("naming", "source").eager();
    std::fs::write(directory.path().join("config"), write.config.to_string()).unwrap();
    std::fs::write(directory.path().join("catalog"), write.catalog.to_string()).unwrap();
    let (terminal, sent) = open_terminal();
    let mut command = Command::new(binary());
    command.args(["write", "--config", "config", "--catalog", "catalog"]).current_dir(&directory);
    command.env("TERM", "xterm").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(terminal);
    let mut connector = command.spawn().unwrap();

    let raw = || String::from_utf8_lossy(&sent.lock().unwrap()).into_owned();
    let shown = || console::strip_ansi_codes(&raw()).into_owned();
    let mut send = |lines: &[String]| writeln!(connector.stdin.as_mut().unwrap(), "{}", lines.join("\n")).unwrap();
    send(&[records(&users, 0..1200), records(&odd, 0..34)].concat());
    eventually("the rows show", || shown().contains("1,234 read · 1,234 written"));
    assert!(!shown().contains("of about"));
    let estimate = json!({"name": "users", "type": "STREAM", "row_estimate": 2434});
    send(&[json!({"type": "TRACE", "trace": {"type": "ESTIMATE", "estimate": estimate}}).to_string()]);
    eventually("the bar shows", || shown().contains("50% of about 2,468"));

    let output = connector.wait_with_output().unwrap();
    assert!(output.status.success());
    assert!(String::from_utf8(output.stdout).unwrap().lines().all(|line| line.starts_with(r#"{"type":"LOG""#)));
    eventually("the last line shows", || shown().contains("The sync took"));
    for (name, rows) in [("users", "1,200"), (r"odd\u{1b}[5mname", "34"), ("Total", "1,234")] {
        let is_row = |line: &str| line.starts_with(name) && line.split(' ').any(|cell| cell == rows);
        assert!(shown().lines().any(is_row), "no row for {name} in {}", shown());
    }
    assert!(!raw().contains("\u{1b}[5m"));
}
