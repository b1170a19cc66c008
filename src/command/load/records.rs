//! The second pass: turns each checked line into a RECORD message, without ever holding a whole one.

use std::io::{self, Read};

use super::blocks::SecondPass;
use super::input::{self, Input};
use crate::model::stage::millis_now;
use crate::model::value::json;
use crate::pipeline::Caller;

const CLOSING: &[u8] = b"}}";

/// All records have one time, so that among those of a key the later line wins.
pub fn opening(stream: &str) -> String {
    format!(r#"{{"type":"RECORD","record":{{"stream":{},"emitted_at":{},"data":"#, json::quote(stream), millis_now())
}

pub fn added_bytes(opening: &str) -> usize {
    opening.len() + CLOSING.len()
}

/// Has a line for each line of the inputs, blank or not, so that the pipeline's numbers lead back to them.
pub struct Records {
    waiting: std::vec::IntoIter<Input>,
    /// With its name.
    current: Option<(String, SecondPass)>,
    messages: Messages,
    delivered: usize,
}

impl Records {
    pub fn new(opening: String, inputs: Vec<Input>) -> Self {
        let messages = Messages { opening, bytes: Vec::new(), place: Place::LineStart };
        Self { waiting: inputs.into_iter(), current: None, messages, delivered: 0 }
    }

    /// Returns false at the end of the last input.
    fn advance(&mut self) -> io::Result<bool> {
        let named = |name: &str, error| io::Error::other(format!("{name}: {error}"));
        let Some((name, pass)) = &mut self.current else {
            let Some(input) = self.waiting.next() else { return Ok(false) };
            let name = input::name(&input.path);
            let pass = input.reopen().map_err(|error| named(&name, error))?;
            self.current = Some((name, pass));
            return Ok(true);
        };
        match pass.unread().map_err(|error| named(name, error))? {
            [] => {
                self.messages.end_line();
                self.current = None;
            }
            unread => {
                let bytes = self.messages.take_to_end_of_line(unread);
                pass.consume(bytes);
            }
        }
        Ok(true)
    }
}

impl Read for Records {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.messages.bytes.len() - self.delivered < buffer.len() {
            self.messages.bytes.drain(..std::mem::take(&mut self.delivered));
            while self.messages.bytes.len() < buffer.len() && self.advance()? {}
        }
        let bytes = (&self.messages.bytes[self.delivered..]).read(buffer)?;
        self.delivered += bytes;
        Ok(bytes)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    LineStart,
    BeforeObject,
    InObject,
}

struct Messages {
    opening: String,
    bytes: Vec<u8>,
    place: Place,
}

impl Messages {
    /// Returns how many bytes it took.
    fn take_to_end_of_line(&mut self, text: &[u8]) -> usize {
        let newline = memchr::memchr(b'\n', text);
        let mut piece = &text[..newline.unwrap_or(text.len())];
        if self.place != Place::InObject {
            // The first pass allowed only white space and byte order marks before it.
            let start = piece.iter().position(|&byte| byte == b'{');
            piece = &piece[start.unwrap_or(piece.len())..];
            self.place = Place::BeforeObject;
            if start.is_some() {
                self.bytes.extend_from_slice(self.opening.as_bytes());
                self.place = Place::InObject;
            }
        }
        // With its newline in sight, what is trimmed cannot be part of a string.
        self.bytes.extend_from_slice(if newline.is_some() { piece.trim_ascii_end() } else { piece });
        if newline.is_some() {
            self.end_line();
        }
        newline.map_or(text.len(), |at| at + 1)
    }

    fn end_line(&mut self) {
        if self.place == Place::InObject {
            self.bytes.extend_from_slice(CLOSING);
        }
        if self.place != Place::LineStart {
            self.bytes.push(b'\n');
        }
        self.place = Place::LineStart;
    }
}

/// Each input's name and number of lines.
pub struct Origins(Vec<(String, u64)>);

impl Origins {
    pub fn of(inputs: &[Input]) -> Self {
        Self(inputs.iter().map(|input| (input::name(&input.path), input.lines)).collect())
    }
}

impl Caller for Origins {
    fn name_line(&self, mut line: u64) -> String {
        for (name, lines) in &self.0 {
            if line <= *lines {
                return format!("line {line} of {name}");
            }
            line -= lines;
        }
        "the end of the input".to_owned()
    }
}
