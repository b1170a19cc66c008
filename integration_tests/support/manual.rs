//! Runs the commands of a page of the docs as they are written.

use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::{binary, required_env};

pub fn blocks<'a>(page: &'a str, language: &str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Has the examples, and the program. It is on the `PATH` of `shell`.
pub fn with_examples() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples");
    std::os::unix::fs::symlink(examples, directory.path().join("examples")).unwrap();
    std::os::unix::fs::symlink(binary(), directory.path().join("destination-sql")).unwrap();
    directory
}

/// Expects success, and returns what it printed.
#[track_caller]
pub fn shell(directory: &TempDir, script: &str) -> String {
    let path = format!("{}:{}", directory.path().display(), required_env("PATH"));
    let mut command = Command::new("bash");
    command.args(["-e", "-o", "pipefail", "-c", script]).env("PATH", path).current_dir(directory);
    let output = command.stdin(Stdio::null()).output().unwrap();
    assert!(output.status.success(), "{script} gave {output:?}");
    String::from_utf8(output.stdout).unwrap()
}
