//! Airbyte's platform, simulated, and what the connector must make of it.
//!
//! `platform` runs jobs and knows nothing of the tables. `model` says what the tables may hold after each attempt, and
//! knows nothing of the source. `histories` plays the user, with `source` as the database that is copied.

mod histories;
mod model;
pub mod platform;
mod source;
mod transcript;
