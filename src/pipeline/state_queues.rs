//! Queues of waiting STATE messages: linked lists in one store, which moves from memory to a temporary file as it grows.

use std::io::{self, Read, Seek, SeekFrom, Write};

use tempfile::SpooledTempFile;

const MEMORY_BYTES: usize = 4 << 20;
const NONE: u64 = u64::MAX;
/// The next entry's offset and line, then this one's stream, record count and length.
type Header = [[u8; 8]; 5];

#[derive(Debug, PartialEq)]
pub struct Waiting {
    pub line: u64,
    /// None if it covers all streams.
    pub stream: Option<usize>,
    pub records: u64,
    pub open_echo: String,
}

#[derive(Default)]
pub struct Queue {
    /// The offset and line of the first entry.
    head: Option<(u64, u64)>,
    tail: u64,
}

impl Queue {
    pub fn first_line(&self) -> Option<u64> {
        self.head.map(|(_, line)| line)
    }
}

pub struct StateQueues {
    store: SpooledTempFile,
    end: u64,
    entries: u64,
}

impl StateQueues {
    pub fn new() -> Self {
        Self { store: SpooledTempFile::new(MEMORY_BYTES), end: 0, entries: 0 }
    }

    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.store.seek(SeekFrom::Start(offset))?;
        self.store.write_all(bytes)
    }

    pub fn push(&mut self, queue: &mut Queue, state: &Waiting) -> io::Result<()> {
        let (offset, stream) = (self.end, state.stream.map_or(NONE, |stream| stream as u64));
        let header: Header = [NONE, 0, stream, state.records, state.open_echo.len() as u64].map(u64::to_ne_bytes);
        let entry = [header.as_flattened(), state.open_echo.as_bytes()].concat();
        self.write_at(offset, &entry)?;
        match queue.head {
            Some(_) => self.write_at(queue.tail, [offset, state.line].map(u64::to_ne_bytes).as_flattened())?,
            None => queue.head = Some((offset, state.line)),
        }
        (queue.tail, self.end, self.entries) = (offset, offset + entry.len() as u64, self.entries + 1);
        Ok(())
    }

    /// The first entry, if its line is before `line`.
    pub fn pop_before(&mut self, queue: &mut Queue, line: u64) -> io::Result<Option<Waiting>> {
        let Some((offset, line)) = queue.head.filter(|&(_, first)| first < line) else { return Ok(None) };
        let mut header = Header::default();
        self.store.seek(SeekFrom::Start(offset))?;
        self.store.read_exact(header.as_flattened_mut())?;
        let [next, next_line, stream, records, length] = header.map(u64::from_ne_bytes);
        let mut echo = vec![0; length as usize];
        self.store.read_exact(&mut echo)?;
        queue.head = (next != NONE).then_some((next, next_line));
        self.entries -= 1;
        if self.entries == 0 {
            *self = Self::new();
        }
        let open_echo = String::from_utf8(echo).map_err(io::Error::other)?;
        Ok(Some(Waiting { line, stream: (stream != NONE).then_some(stream as usize), records, open_echo }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interleaved_queues_keep_their_order_past_the_memory_limit() {
        let state = |line: u64| Waiting {
            line,
            stream: Some(line as usize % 2),
            records: line * 3,
            open_echo: line.to_string().repeat(20_000),
        };
        let (mut state_queues, mut queues) = (StateQueues::new(), [Queue::default(), Queue::default()]);
        (0..200).for_each(|line| state_queues.push(&mut queues[line as usize % 2], &state(line)).unwrap());
        assert!(state_queues.store.is_rolled());
        let odd: Vec<_> = std::iter::from_fn(|| state_queues.pop_before(&mut queues[1], 7).unwrap()).collect();
        assert_eq!(odd, [state(1), state(3), state(5)]);
        assert_eq!(std::iter::from_fn(|| state_queues.pop_before(&mut queues[0], u64::MAX).unwrap()).count(), 100);
    }
}
