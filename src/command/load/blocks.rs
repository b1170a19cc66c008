//! Reads an input twice, and lets the second pass see only bytes that the first has checked.

use std::fs::File;
use std::hash::BuildHasher;
use std::io::{self, BufRead, Read, Write};

use foldhash::quality::RandomState;

const BLOCK_BYTES: u64 = 1 << 20;

/// What the first pass saw.
#[derive(Default)]
pub struct Checksums {
    hasher: RandomState,
    blocks: Vec<u64>,
    pub bytes: u64,
}

fn read_block(source: impl Read, bytes: u64, block: &mut Vec<u8>) -> io::Result<()> {
    block.clear();
    block.reserve(bytes as usize);
    source.take(bytes).read_to_end(block).map(drop)
}

pub struct FirstPass {
    source: Box<dyn Read>,
    /// A copy of a source that cannot be read again.
    pub spool: Option<File>,
    pub checksums: Checksums,
    block: Vec<u8>,
    consumed: usize,
    has_ended: bool,
}

impl FirstPass {
    pub fn new(source: Box<dyn Read>, spool: Option<File>) -> Self {
        Self { source, spool, checksums: Checksums::default(), block: Vec::new(), consumed: 0, has_ended: false }
    }

    fn next_block(&mut self) -> io::Result<()> {
        self.consumed = 0;
        read_block(&mut self.source, BLOCK_BYTES, &mut self.block)?;
        // The first end holds, even if the file then grows.
        self.has_ended = (self.block.len() as u64) < BLOCK_BYTES;
        self.checksums.blocks.push(self.checksums.hasher.hash_one(&self.block));
        self.checksums.bytes += self.block.len() as u64;
        self.spool.as_mut().map_or(Ok(()), |spool| spool.write_all(&self.block).map_err(spool_error))
    }
}

pub fn spool_error(error: io::Error) -> io::Error {
    let directory = std::env::temp_dir();
    io::Error::other(format!("no copy can be kept in {}: {error}. Set TMPDIR, or load a file", directory.display()))
}

impl BufRead for FirstPass {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.consumed == self.block.len() && !self.has_ended {
            self.next_block()?;
        }
        Ok(&self.block[self.consumed..])
    }

    fn consume(&mut self, bytes: usize) {
        self.consumed += bytes;
    }
}

impl Read for FirstPass {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.fill_buf()?.read(buffer)?;
        self.consume(bytes);
        Ok(bytes)
    }
}

pub struct SecondPass {
    file: File,
    checksums: Checksums,
    block: Vec<u8>,
    consumed: usize,
    read: u64,
}

impl SecondPass {
    pub fn new(file: File, checksums: Checksums) -> Self {
        Self { file, checksums, block: Vec::new(), consumed: 0, read: 0 }
    }

    /// Empty where the first pass ended.
    pub fn unread(&mut self) -> io::Result<&[u8]> {
        if self.consumed == self.block.len() && self.read < self.checksums.bytes {
            let (bytes, position) = (BLOCK_BYTES.min(self.checksums.bytes - self.read), self.read / BLOCK_BYTES);
            (self.consumed, self.read) = (0, self.read + bytes);
            read_block(&self.file, bytes, &mut self.block)?;
            if self.checksums.blocks.get(position as usize) != Some(&self.checksums.hasher.hash_one(&self.block)) {
                return Err(io::Error::other(
                    "it changed during the load. Nothing from the change on was loaded, but earlier lines may be",
                ));
            }
        }
        Ok(&self.block[self.consumed..])
    }

    pub fn consume(&mut self, bytes: usize) {
        self.consumed += bytes;
    }
}
