//! The `load` command: JSON lines with no catalog.

mod changing_files;
mod input;
mod limits;
mod manual;
mod modes;
mod types;

use std::io::Write as _;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};

use tempfile::TempDir;

use crate::support::*;

const TABLE: &str = "loaded";

/// Tells the harness how to read the table.
fn table(fields: &[(&str, Kind)]) -> Stream {
    Stream::new(TABLE).fields(fields.iter().copied())
}

/// The command, in a directory of its own. It can be run any number of times.
struct Load {
    directory: TempDir,
    config: Value,
    arguments: Vec<String>,
}

impl Load {
    fn new(db: &Db) -> Self {
        Self { directory: tempfile::tempdir().unwrap(), config: db.config(), arguments: Vec::new() }
    }

    fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.config[key] = value.into();
        self
    }

    fn arguments(mut self, arguments: &[&str]) -> Self {
        self.arguments.extend(arguments.iter().map(|&argument| argument.to_owned()));
        self
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        std::fs::write(self.path(name), content).unwrap();
        self.arguments(&[name])
    }

    fn start(&self) -> Child {
        std::fs::write(self.path("config.json"), self.config.to_string()).unwrap();
        std::fs::create_dir_all(self.path("tmp")).unwrap();
        let mut command = Command::new(binary());
        command.args(["load", "--config", "config.json", "--table", TABLE]).args(&self.arguments);
        command.current_dir(&self.directory).env("TMPDIR", self.path("tmp"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    fn pipe(&self, input: impl AsRef<[u8]>) -> Ended {
        let mut child = self.start();
        // One that has failed may leave input unread.
        let _ = child.stdin.as_mut().unwrap().write_all(input.as_ref());
        Ended::of(child)
    }

    fn run(&self) -> Ended {
        self.pipe("")
    }
}

fn lines(records: Value) -> String {
    records.as_array().unwrap().iter().map(|record| format!("{record}\n")).collect()
}

#[must_use = "assert that the run succeeded or failed"]
#[derive(Debug)]
struct Ended {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Ended {
    /// Ends its input.
    fn of(child: Child) -> Self {
        let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: status.code(), stdout, stderr }
    }

    #[track_caller]
    fn succeeded(&self) -> &Self {
        assert_eq!(self.code, Some(0), "{self:?}");
        self
    }

    #[track_caller]
    fn failed(&self, words: &[&str]) -> &Self {
        assert_eq!((self.code, &*self.stdout), (Some(1), ""), "{self:?}");
        self.said("error: ", words)
    }

    #[track_caller]
    fn said(&self, label: &str, words: &[&str]) -> &Self {
        let has_all = |line: &str| line.starts_with(label) && words.iter().all(|word| line.contains(word));
        assert!(self.stderr.lines().any(has_all), "no {label}{words:?} in {self:?}");
        self
    }
}
