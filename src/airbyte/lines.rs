//! Cuts the input into lines without ever holding more of one than the limit.

use std::io::{self, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use anyhow::Context;

use crate::error::config_error;

const CHUNK_BYTES: usize = 256 << 10;
/// Read ahead of the one being cut into lines.
const CHUNKS: usize = 2;

pub struct Line<'a> {
    pub number: u64,
    pub bytes: &'a [u8],
    /// False for a last line with no newline.
    pub terminated: bool,
}

#[derive(PartialEq)]
pub enum Progress {
    More,
    End,
}

pub struct Lines {
    /// A buffer, and how much of it was filled.
    chunks: Receiver<io::Result<(Vec<u8>, usize)>>,
    spent: Sender<Vec<u8>>,
    chunk: Vec<u8>,
    filled: usize,
    consumed: usize,
    /// The start of a line that began in an earlier chunk.
    partial: Vec<u8>,
    count: u64,
    max_line_bytes: usize,
    ended: bool,
}

impl Lines {
    /// Reads on a thread of its own, so that waiting for input can time out.
    pub fn new(mut input: impl Read + Send + 'static, max_line_bytes: usize) -> Self {
        let ((sender, chunks), (spent, buffers)) = (mpsc::channel(), mpsc::channel());
        (0..CHUNKS).for_each(|_| drop(spent.send(Vec::new())));
        std::thread::spawn(move || {
            for mut buffer in buffers {
                buffer.resize(CHUNK_BYTES, 0);
                let chunk = loop {
                    match input.read(&mut buffer) {
                        Ok(0) => return,
                        Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                        read => break read.map(|filled| (buffer, filled)),
                    }
                };
                let failed = chunk.is_err();
                if sender.send(chunk).is_err() || failed {
                    return;
                }
            }
        });
        Self {
            chunks,
            spent,
            chunk: Vec::new(),
            filled: 0,
            consumed: 0,
            partial: Vec::new(),
            count: 0,
            max_line_bytes,
            ended: false,
        }
    }

    /// Call when `next` has nothing. Returns after `retry` at the latest.
    pub fn wait(&mut self, retry: Duration) -> anyhow::Result<Progress> {
        if self.ended {
            return Ok(Progress::End);
        }
        match self.chunks.recv_timeout(retry) {
            Ok(chunk) => {
                let (chunk, filled) = chunk.context("Cannot read the input")?;
                let _ = self.spent.send(std::mem::replace(&mut self.chunk, chunk));
                (self.filled, self.consumed) = (filled, 0);
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => self.ended = true,
        }
        Ok(Progress::More)
    }

    /// Shows the next whole line to `read`, if one has arrived. A long line is freed before this returns.
    pub fn next<T>(&mut self, read: impl FnOnce(Line) -> anyhow::Result<T>) -> anyhow::Result<Option<T>> {
        let rest = &self.chunk[self.consumed..self.filled];
        let newline = memchr::memchr(b'\n', rest);
        let piece = &rest[..newline.unwrap_or(rest.len())];
        self.consumed += newline.map_or(rest.len(), |at| at + 1);

        let length = self.partial.len() + piece.len();
        if length > self.max_line_bytes {
            return Err(config_error(format!(
                "Input line {} is longer than max_record_mib ({} MiB). Raise that setting, or check that each message ends with a newline",
                self.count + 1,
                self.max_line_bytes >> 20
            )));
        }
        let terminated = newline.is_some();
        let mut bytes = piece;
        if !terminated || !self.partial.is_empty() {
            if length > self.partial.capacity() {
                self.partial.reserve_exact((length * 2).min(self.max_line_bytes) - self.partial.len());
            }
            self.partial.extend_from_slice(piece);
            bytes = &self.partial;
        }
        if !terminated && (!self.ended || bytes.is_empty()) {
            return Ok(None);
        }
        self.count += 1;
        let result = read(Line { number: self.count, bytes, terminated });
        self.partial.clear();
        if self.partial.capacity() > CHUNK_BYTES {
            self.partial = Vec::new();
        }
        result.map(Some)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_all(input: impl Read + Send + 'static, limit: usize) -> anyhow::Result<Vec<(u64, usize, bool)>> {
        let (mut lines, mut seen) = (Lines::new(input, limit), Vec::new());
        while lines.wait(Duration::from_secs(1))? == Progress::More {
            while let Some(line) = lines.next(|line| Ok((line.number, line.bytes.len(), line.terminated)))? {
                seen.push(line);
            }
        }
        Ok(seen)
    }

    #[test]
    fn joins_lines_across_chunks() {
        let input = format!("a\n\n{}\nlast", "x".repeat(CHUNK_BYTES * 2));
        let expected = [(1, 1, true), (2, 0, true), (3, CHUNK_BYTES * 2, true), (4, 4, false)];
        assert_eq!(read_all(io::Cursor::new(input), 1 << 20).unwrap(), expected);
    }

    #[test]
    fn refuses_an_endless_line() {
        let error = read_all(io::repeat(b'x'), 1 << 20).unwrap_err();
        assert!(error.to_string().contains("line 1 is longer than max_record_mib (1 MiB)"));
    }
}
