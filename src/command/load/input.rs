//! Opens a file, a pipe or standard input, once for each pass.

use std::fs::File;
use std::io::{self, IsTerminal, Seek};
use std::path::{Path, PathBuf};

use tracing::{info, warn};

use super::blocks::{Checksums, FirstPass, SecondPass, spool_error};

pub const STANDARD_INPUT: &str = "-";

pub fn name(path: &Path) -> String {
    if path == STANDARD_INPUT { "standard input".to_owned() } else { path.display().to_string() }
}

pub fn open(path: &Path) -> io::Result<FirstPass> {
    // It has no name, so it goes with the process, however that ends.
    let spool = || tempfile::tempfile().map_err(spool_error);
    if path == STANDARD_INPUT {
        if io::stdin().is_terminal() {
            info!("Reading JSON lines from the terminal, until Ctrl-D");
        }
        return Ok(FirstPass::new(Box::new(io::stdin()), Some(spool()?)));
    }
    let file = File::open(path)?;
    let spool = (!file.metadata()?.is_file()).then(spool).transpose()?;
    Ok(FirstPass::new(Box::new(file), spool))
}

/// An input between the passes. A file is closed meanwhile, as there may be more than a process can hold open.
pub struct Input {
    pub path: PathBuf,
    /// Blank ones too.
    pub lines: u64,
    spool: Option<File>,
    checksums: Checksums,
}

impl Input {
    pub fn new(path: &Path, lines: u64, pass: FirstPass) -> Self {
        Self { path: path.to_owned(), lines, spool: pass.spool, checksums: pass.checksums }
    }

    pub fn reopen(self) -> io::Result<SecondPass> {
        let mut file = self.spool.map_or_else(|| File::open(&self.path), Ok)?;
        file.rewind()?;
        if file.metadata()?.len() > self.checksums.bytes {
            warn!("{} has grown during the load. What follows line {} is left out", name(&self.path), self.lines);
        }
        Ok(SecondPass::new(file, self.checksums))
    }
}
