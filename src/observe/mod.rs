//! What a person can watch or read afterwards. No result of a sync depends on it.

pub mod metrics;
pub mod report;
