//! Lines and the JSON values in them, against serde_json.
#![no_main]

use std::io::{Cursor, Read};
use std::time::Duration;

use destination_sql::fuzzing::lines::{Line, Lines, Progress};
use destination_sql::fuzzing::message::{self, Message};
use destination_sql::fuzzing::state::close_echo;
use destination_sql::fuzzing::value::json::{self, Charset, JsonLimits};
use serde_json::Value;
use serde_json::value::RawValue;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for bytes in input.split(|&byte| byte == b'\n') {
        check_line(bytes);
        check_scanner(bytes);
    }
    // This starts a thread, which is too slow to do for every input.
    if input.len() % 64 == 63 {
        check_splitting(input);
    }
});

fn check_splitting(input: &[u8]) {
    let (first, second) = input.split_at(usize::from(input[0]) % input.len());
    let mut lines = Lines::new(Cursor::new(first.to_vec()).chain(Cursor::new(second.to_vec())), input.len());
    let mut joined = Vec::new();
    while lines.wait(Duration::from_secs(1)).unwrap() == Progress::More {
        while let Some(line) = lines.next(|line| Ok((line.bytes.to_vec(), line.terminated))).unwrap() {
            assert!(!line.0.contains(&b'\n'));
            joined.extend(line.0.into_iter().chain(line.1.then_some(b'\n')));
        }
    }
    assert_eq!(joined, input);
}

/// The quick scanner declines a line that starts with a byte order mark, which leaves it to serde.
fn check_scanner(bytes: &[u8]) {
    let record = |bytes: &[u8]| match message::parse(&Line { number: 1, bytes, terminated: true }) {
        Ok(Message::Record(record)) => {
            Some(format!("{:?}", (record.stream, record.namespace, record.data, record.emitted_at, record.changes)))
        }
        _ => None,
    };
    assert_eq!(record(bytes), record(&["\u{feff}".as_bytes(), bytes].concat()));
}

fn tree(json: &str) -> Option<Value> {
    serde_json::from_str(json).ok()
}

fn assert_valid(json: &str) {
    serde_json::from_str::<&RawValue>(json).expect("valid JSON");
}

fn check_line(bytes: &[u8]) {
    let whole = serde_json::from_slice::<Value>(bytes).ok();
    match message::parse(&Line { number: 1, bytes, terminated: true }) {
        Ok(Message::Record(record)) => {
            for (name, value) in &record.data {
                check_value(name);
                check_value(value);
            }
            if let Some(expected) = whole.as_ref().and_then(|whole| whole["record"].as_object()) {
                assert_eq!(expected["stream"], *record.stream);
                let fields = record.data.iter().map(|(name, value)| (json::text_of(name), tree(value)));
                assert_eq!(expected["data"], Value::from_iter(fields));
            }
        }
        Ok(Message::State(state)) => {
            let echo = close_echo(state.open_echo, 2, 1);
            assert_valid(&echo);
            assert!(!echo.contains(['\r', '\n']));
            if let (Some(mut sent), Some(echo)) = (whole, tree(&echo)) {
                sent["state"]["destinationStats"] = echo["state"]["destinationStats"].clone();
                assert_eq!(sent, echo);
            }
        }
        Ok(_) => assert!(whole.is_none_or(|whole| whole["type"] != "RECORD" && whole["type"] != "STATE")),
        Err(error) => assert!(error.to_string().starts_with("Input line 1 ")),
    }
}

fn check_value(text: &str) {
    assert_eq!(tree(&json::compact(text)), tree(text));
    if let Some(Value::String(expected)) = tree(text) {
        assert_eq!(json::text_of(text), expected);
    }
    let limits = JsonLimits::new(20, Some((30, 10)));
    for last in [char::MAX, '\u{ffff}', '\x7f'] {
        let charset = Charset { nul: false, last };
        let Some((fitted, _)) = json::fit(text, limits, charset) else { continue };
        assert!(fitted.chars().all(|character| character <= last));
        assert!(tree(&fitted).is_some(), "what fits has no lone surrogate and no huge number");
        assert_eq!(json::fit(&fitted, limits, charset).map(|(again, _)| again).as_ref(), Some(&fitted));
        let canonical = json::canonical(&fitted);
        assert_valid(&canonical);
        assert_eq!(json::canonical(&canonical), canonical);
    }
}
