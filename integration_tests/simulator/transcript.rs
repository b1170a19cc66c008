//! The story of a history, printed only if it fails.

use super::platform::Attempt;
use crate::support::Value;

#[derive(Default)]
pub struct Transcript(Vec<String>);

impl Transcript {
    pub fn note(&mut self, line: String) {
        self.0.push(line);
    }

    pub fn attempt(&mut self, attempt: &Attempt) {
        for stream in &attempt.streams {
            let (name, mode) = (&stream.mapped.name, stream.source.mode);
            self.note(format!(
                "    {name}: {mode:?}, generation {} from {}",
                stream.generation, stream.minimum_generation
            ));
        }
        self.0.extend(attempt.run.input.iter().map(|message| format!("    > {}", abridged(message))));
        self.0.extend(attempt.run.outcome.messages.iter().map(|message| format!("    < {}", abridged(message))));
        self.note(format!("    source succeeded: {}, exit: {:?}", attempt.source_succeeded, attempt.run.outcome.code));
    }
}

impl Drop for Transcript {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{}", self.0.join("\n"));
        }
    }
}

fn abridged(message: &Value) -> String {
    let (record, state) = (&message["record"], &message["state"]);
    match message["type"].as_str().unwrap() {
        "RECORD" => format!("{} {}", record["stream"], record["data"]),
        "STATE" if state.get("destinationStats").is_some() => format!("STATE {}", state["id"]),
        "STATE" => format!("STATE {} {}", state["id"], state.get("stream").unwrap_or(&state["global"])),
        "LOG" => format!("{} {}", message["log"]["level"], message["log"]["message"]),
        _ => message["trace"].to_string(),
    }
}
