//! Says who has to act on a failure. Errors travel as `anyhow` chains and are classified at the top.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum FailureType {
    /// The user must change something; the platform does not retry.
    #[serde(rename = "config_error")]
    Config,
    #[serde(rename = "transient_error")]
    Transient,
    #[serde(rename = "system_error")]
    System,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub failure_type: FailureType,
    message: String,
}

pub fn failure(failure_type: FailureType, message: String) -> anyhow::Error {
    Failure { failure_type, message }.into()
}

pub fn config_error(message: impl Into<String>) -> anyhow::Error {
    failure(FailureType::Config, message.into())
}

pub fn transient_error(message: impl Into<String>) -> anyhow::Error {
    failure(FailureType::Transient, message.into())
}
