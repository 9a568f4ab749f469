//! What the end-to-end tests share.

mod echo;
pub mod model;
mod netns;
mod processes;
mod project;
pub mod server;

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

pub use echo::{ECHO, probe};
pub use netns::in_own_network;
pub use processes::{processes_with, send};
pub use project::{Project, Ran};

/// A path in this repository.
pub fn repo(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A folder that outlasts the test run, for what is slow to install.
pub fn kept(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// Whether a test can go on. Without `what` it skips loudly on a laptop, and fails in CI.
#[must_use]
pub fn have(what: &str, present: bool) -> bool {
    if !present {
        assert!(std::env::var_os("CI").is_none(), "CI must have {what}");
        skip(what);
    }
    present
}

/// Says that the test is skipped for want of `what`, past the harness, which would swallow an `eprintln!`.
pub fn skip(what: &str) {
    let line = format!("SKIPPED {}: it needs {what}\n", std::thread::current().name().unwrap_or_default());
    std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes()).unwrap();
}

/// Like [`have`], for a program on `PATH`.
#[must_use]
pub fn have_program(name: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    have(name, std::env::split_paths(&path).any(|dir| dir.join(name).is_file()))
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
