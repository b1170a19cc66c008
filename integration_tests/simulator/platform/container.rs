//! The destination's container: it gets its input, and exits or is killed.

use std::time::Duration;

use crate::support::{Outcome, Value, Write};

/// Shares are in percent.
#[derive(Clone, Copy, Debug)]
pub struct Kill {
    /// The share of the input that is sent. At 100, stdin is closed too.
    pub sent: usize,
    /// The share of the STATEs in it that must have come back.
    pub echoed: usize,
    /// Moves the kill around in the connector's work. No result may depend on it.
    pub delay: Duration,
}

pub struct Run {
    /// What was sent.
    pub input: Vec<Value>,
    pub input_ended: bool,
    /// A kill was due, though the connector may have exited first.
    pub interrupted: bool,
    /// How many of the STATEs that came back the platform has read.
    pub states_read: usize,
    pub outcome: Outcome,
}

pub fn run(write: Write, mut input: Vec<Value>, kill: Option<Kill>) -> Run {
    let Some(kill) = kill else {
        let outcome = write.run(&input);
        return Run { input, input_ended: true, interrupted: false, states_read: outcome.states().len(), outcome };
    };
    input.truncate(input.len() * kill.sent / 100);
    let mut running = write.eager().start();
    running.send(&input);
    let states_read = (input.iter().filter(|message| message["type"] == "STATE").count() * kill.echoed).div_ceil(100);
    for _ in 0..states_read {
        running.wait_for("STATE");
    }
    let input_ended = kill.sent == 100;
    if input_ended {
        running.end_input();
    }
    std::thread::sleep(kill.delay);
    Run { input, input_ended, interrupted: true, states_read, outcome: running.kill() }
}
