//! Property tests that try the same cases every time.

use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

pub fn seeded(cases: u32) -> TestRunner {
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha))
}
