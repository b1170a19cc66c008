//! The source's processes and files, none of which outlives us.
//!
//! They are watched by a reaper: a copy of this program that leads their process group, and waits for a pipe to close.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::Permissions;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::Context;
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use crate::error::config_error;

/// Between SIGTERM and SIGKILL. `docker run` needs it to pass the signal on.
const GRACE: Duration = Duration::from_secs(3);
/// How long the children of a source that has ended may keep its output open, and print nothing.
const STRAGGLERS_GRACE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(10);
const STDERR_LINES: usize = 10;
const STDERR_LINE_BYTES: u64 = 1000;

pub struct Workspace {
    reaper: Child,
    /// Only we may enter it. A container mounts the directory inside, which its own user can then read.
    directory: TempDir,
    /// Names of variables.
    withheld: Vec<String>,
}

/// The group's leader has not been waited for, so the id is still that group's.
fn signal_group(group: u32, signal: Signal) {
    let _ = Pid::from_raw(group as i32).map(|group| kill_process_group(group, signal));
}

/// What the reaper runs. Its input ends only if its parent was killed.
pub fn reap(directory: &Path) -> anyhow::Result<()> {
    signal_hook::flag::register(signal_hook::consts::SIGTERM, Arc::default())?;
    // Given by hand, the command would not be leading a source's group.
    let mut input = Vec::new();
    std::io::stdin().read_to_end(&mut input)?;
    anyhow::ensure!(input == directory.as_os_str().as_encoded_bytes(), "Only sync runs this command");
    signal_group(std::process::id(), Signal::TERM);
    let removed = std::fs::remove_dir_all(directory);
    std::thread::sleep(GRACE);
    signal_group(std::process::id(), Signal::KILL);
    Ok(removed?)
}

impl Workspace {
    pub fn new(withheld: Vec<String>) -> anyhow::Result<Self> {
        let mut builder = tempfile::Builder::new();
        let directory = builder.prefix("destination-sql-").permissions(Permissions::from_mode(0o700)).tempdir();
        let directory = directory.context("Cannot make a temporary directory; check TMPDIR")?;
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("reap").arg(directory.path()).process_group(0);
        let mut reaper = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let path = directory.path().as_os_str().as_encoded_bytes();
        reaper.stdin.iter_mut().try_for_each(|pipe| std::io::Write::write_all(pipe, path))?;
        let workspace = Self { reaper, directory, withheld };
        std::fs::create_dir(workspace.files())?;
        std::fs::set_permissions(workspace.files(), Permissions::from_mode(0o755))?;
        Ok(workspace)
    }

    fn files(&self) -> PathBuf {
        self.directory.path().join("files")
    }

    /// Returns the arguments `--option PATH`.
    pub fn file(&self, option: &str, text: &str) -> anyhow::Result<[OsString; 2]> {
        let path = self.files().join(format!("{option}.json"));
        // Some sources rewrite their config in place.
        let written =
            std::fs::write(&path, text).and_then(|()| std::fs::set_permissions(&path, Permissions::from_mode(0o666)));
        written.with_context(|| format!("Cannot write {}", path.display()))?;
        Ok([format!("--{option}").into(), path.into()])
    }

    /// `source` is not empty.
    pub fn spawn(&self, source: &[OsString], arguments: &[OsString]) -> anyhow::Result<(Process, Output)> {
        let mut command = Command::new(&source[0]);
        command.args(self.with_mount(source)).args(arguments).process_group(self.reaper.id() as i32);
        for name in &self.withheld {
            command.env_remove(name);
        }
        let spawned = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child =
            spawned.map_err(|error| config_error(format!("Cannot run the source {:?}: {error}", source[0])))?;
        let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).context("The source has no pipes")?;
        let tail = Arc::<Mutex<VecDeque<String>>>::default();
        let listener = std::thread::spawn({
            let tail = tail.clone();
            move || keep_tail(stderr, &tail)
        });
        let output = Output { pipe: stdout, silent_since: Arc::default() };
        Ok((
            Process { child, group: self.reaper.id(), tail, listener, silent_since: output.silent_since.clone() },
            output,
        ))
    }

    /// The arguments after the program. A container gets our files, and an init that heeds SIGTERM.
    fn with_mount(&self, source: &[OsString]) -> Vec<OsString> {
        let is_engine =
            |word: &OsString| Path::new(word).file_name().is_some_and(|it| it == "docker" || it == "podman");
        let engine = source.iter().position(is_engine).unwrap_or(source.len());
        let Some(run) = source.iter().skip(engine).position(|word| word == "run") else { return source[1..].to_vec() };
        let (before, after) = source.split_at(engine + run + 1);
        let mut volume = self.files().into_os_string();
        volume.extend([":".as_ref(), self.files().as_os_str()]);
        [&before[1..], &["--rm".into(), "--init".into(), "--volume".into(), volume], after].concat()
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        signal_group(self.reaper.id(), Signal::KILL);
        let _ = self.reaper.wait();
    }
}

fn keep_tail(stderr: impl Read, tail: &Mutex<VecDeque<String>>) {
    let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
    while stderr.by_ref().take(STDERR_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|bytes| bytes > 0) {
        let mut tail = tail.lock().unwrap();
        tail.extend(Some(String::from_utf8_lossy(&line).trim().to_owned()).filter(|text| !text.is_empty()));
        if tail.len() > STDERR_LINES {
            tail.pop_front();
        }
        line.clear();
    }
}

/// The source's stdout.
pub struct Output {
    pipe: ChildStdout,
    /// `None` unless a read is waiting.
    silent_since: Arc<Mutex<Option<Instant>>>,
}

impl Read for Output {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        *self.silent_since.lock().unwrap() = Some(Instant::now());
        let read = self.pipe.read(buffer);
        *self.silent_since.lock().unwrap() = None;
        read
    }
}

/// Drop it before its workspace.
pub struct Process {
    child: Child,
    group: u32,
    tail: Arc<Mutex<VecDeque<String>>>,
    listener: JoinHandle<()>,
    silent_since: Arc<Mutex<Option<Instant>>>,
}

fn wait_at_most(time: Duration, mut is_done: impl FnMut() -> bool) {
    let deadline = Instant::now() + time;
    while !is_done() && Instant::now() < deadline {
        std::thread::sleep(POLL);
    }
}

impl Process {
    /// Call once its output has ended. Returns what went wrong, with the end of its stderr.
    pub fn failure(&mut self) -> Option<String> {
        let status = match self.child.wait() {
            Ok(status) if status.success() => return None,
            Ok(status) => status.to_string(),
            Err(error) => error.to_string(),
        };
        // A child of the source may keep the pipe open.
        wait_at_most(GRACE, || self.listener.is_finished());
        let tail = Vec::from(self.tail.lock().unwrap().clone()).join(" | ");
        Some(if tail.is_empty() {
            format!("it ended with {status}")
        } else {
            format!("it ended with {status}: {tail}")
        })
    }

    /// Call now and then. A child that outlives the source would keep its output open for good.
    pub fn stop_stragglers(&mut self) {
        let is_silent = self.silent_since.lock().unwrap().is_some_and(|since| since.elapsed() > STRAGGLERS_GRACE);
        if is_silent && matches!(self.child.try_wait(), Ok(Some(_))) {
            signal_group(self.group, Signal::TERM);
        }
    }

    fn stop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            signal_group(self.group, Signal::TERM);
            wait_at_most(GRACE, || !matches!(self.child.try_wait(), Ok(None)));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop();
    }
}
