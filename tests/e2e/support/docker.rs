//! The real Docker daemon.

use std::process::Command;

use super::{have, have_program, succeeds};

/// The image that `examples/images/build-base.sh` builds.
pub const BASE: &str = "gauntlet-base:bookworm";

/// What a command that must succeed prints, trimmed.
#[track_caller]
pub fn docker(args: &[&str]) -> String {
    succeeds(Command::new("docker").args(args)).stdout.trim().to_owned()
}

fn works(args: &[&str]) -> bool {
    Command::new("docker").args(args).output().unwrap().status.success()
}

#[must_use]
pub fn have_docker() -> bool {
    have_program("docker") && have("a Docker daemon", works(&["version"]))
}

#[must_use]
pub fn have_base() -> bool {
    have_docker() && have(BASE, works(&["image", "inspect", BASE]))
}

/// Removes images that a test put into the daemon.
pub struct Tidy(pub Vec<String>);

impl Drop for Tidy {
    fn drop(&mut self) {
        // Some of them are not there if the test failed early.
        let _ = Command::new("docker").arg("rmi").args(&self.0).output();
    }
}
