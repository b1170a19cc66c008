//! The Airbyte protocol: what comes in on stdin and in the catalog, and what goes out on stdout.

pub mod catalog;
pub mod leftovers;
pub mod lines;
pub mod log;
pub mod message;
pub mod output;
pub mod platform;
pub mod scan;
mod schema;
pub mod source_report;
pub mod state;
pub mod streams;
pub mod terminal;
