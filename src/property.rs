//! The settings that all property tests share.

use proptest::test_runner::{Config, RngSeed};

/// The same cases in every run. A test fails if its assumptions rule out more than 19 cases in 20.
pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        max_global_rejects: 19 * cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
