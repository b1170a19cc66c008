//! MySQL's protocol, which Doris shares.

pub mod config;
pub mod connection;
mod waits;

use crate::store::error::DbError;

/// Classifies what a server said, from its error number, SQLSTATE and message.
pub type ServerErrors = fn(u16, &str, &str) -> DbError;
