//! What a source says of its own trouble. In a pipe nobody else reads it, so we pass it on.

use serde_json::Value;

use crate::error::FailureType;

const LONGEST_TEXT: usize = 4096;

/// From an ERROR trace.
pub struct SourceError {
    pub text: String,
    pub failure_type: FailureType,
}

/// From a LOG of level WARN or above.
pub struct SourceLog {
    pub is_error: bool,
    pub text: String,
}

fn text_of(value: &Value) -> Option<&str> {
    let text = value.as_str()?.trim();
    Some(&text[..text.floor_char_boundary(LONGEST_TEXT)]).filter(|text| !text.is_empty())
}

impl SourceError {
    /// The source has failed, whatever shape `json` has.
    pub(super) fn read(json: &str) -> Self {
        let error: Value = serde_json::from_str(json).unwrap_or_default();
        // Airbyte's CDKs give a stock message, and the cause as the internal one.
        let text = match (text_of(&error["message"]), text_of(&error["internal_message"])) {
            (Some(message), Some(cause)) if !message.contains(cause) => format!("{message} ({cause})"),
            (Some(text), _) | (None, Some(text)) => text.to_owned(),
            (None, None) => "it gave no reason".to_owned(),
        };
        let failure_type = match error["failure_type"].as_str() {
            Some("config_error") => FailureType::Config,
            Some("transient_error") => FailureType::Transient,
            _ => FailureType::System,
        };
        Self { text, failure_type }
    }
}

impl SourceLog {
    pub(super) fn read(json: &str) -> Option<Self> {
        let log: Value = serde_json::from_str(json).ok()?;
        let is_error = match log["level"].as_str()? {
            "WARN" | "WARNING" => false,
            "ERROR" | "FATAL" => true,
            _ => return None,
        };
        Some(Self { is_error, text: text_of(&log["message"])?.to_owned() })
    }
}
