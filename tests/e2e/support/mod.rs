//! What the end-to-end tests share.

pub mod docker;
mod echo;
mod kept;
pub mod model;
mod netns;
mod processes;
mod project;
mod ran;
pub mod sdks;
pub mod server;
mod skips;
pub mod upstream;

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

pub use echo::{ECHO, probe};
pub use kept::{install_once, kept};
pub use netns::{in_own_network, this_test_again};
pub use processes::{Running, command_line, pids, processes_with, send};
pub use project::Project;
pub use ran::{Ran, succeeds};
pub use skips::{have, have_program, skip};

/// A path in this repository.
pub fn repo(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Waits for something that must happen. The limit only keeps a broken test from hanging.
pub fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !happened() {
        assert!(start.elapsed() < Duration::from_secs(120), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A property-test runner that tries the same `cases` every time.
pub fn seeded(cases: u32) -> proptest::test_runner::TestRunner {
    use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
    let config = Config { cases, failure_persistence: None, max_shrink_iters: 32, ..Config::default() };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha))
}
