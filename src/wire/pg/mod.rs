//! Postgres's protocol and catalog, which Redshift shares.

pub mod catalog;
pub mod config;
pub mod errors;
pub mod transport;
