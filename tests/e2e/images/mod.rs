//! Images, and the back ends for agents as they are.

mod archives;
pub mod craft;
mod docker;
mod endpoint;
mod hostile;
mod layers;
mod matrix;
mod pulls;

use std::{fs, path::PathBuf, process::Command};

use crate::support::{Project, Ran, have, have_program};

/// A plan whose one probe passes if the shell command `say`, run in the agent that `agent` declares, prints `expected`.
fn plan(agent: &str, say: &str, expected: &str) -> String {
    let expected = regex::escape(expected);
    format!(
        r##"
        sandbox "agent" {{ {agent}; env SAY=#"{say}"#; }}
        suite "look" {{
            sandbox "agent"
            probe "look" {{ say "Go on."; expect {{ reply-matches #"^{expected}$"#; }}; }}
        }}"##
    )
}

/// The same for an image whose agent only has to answer.
fn plan_for(image: &str) -> String {
    plan(&format!("image {image:?}"), "echo hello", "hello")
}

/// Checks that the one suite broke, and for this reason.
#[track_caller]
fn broke(ran: Ran, reason: &str) {
    let node = ran.exits(3).node("look");
    assert!(node["error"].as_str().is_some_and(|error| error.contains(reason)), "no {reason:?} in {node:#}");
}

/// The entries of the image store's `ready` or `partial` folder whose names start with `kind`.
fn stored(project: &Project, area: &str, kind: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(project.cache_dir().join("images/v1").join(area)).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(kind)).map(|entry| entry.path()).collect()
}

#[track_caller]
fn output_of(command: &mut Command) -> String {
    Ran::from(command.output().unwrap()).exits(0).stdout.trim().to_owned()
}

#[track_caller]
fn docker(args: &[&str]) -> String {
    output_of(Command::new("docker").args(args))
}

#[must_use]
fn have_docker() -> bool {
    let answers = || Command::new("docker").arg("version").output().unwrap().status.success();
    have_program("docker") && have("a Docker daemon", answers())
}

/// Removes images that a test put into the daemon.
struct Tidy(Vec<String>);

impl Drop for Tidy {
    fn drop(&mut self) {
        // Some of them are not there if the test failed early.
        let _ = Command::new("docker").arg("rmi").args(&self.0).output();
    }
}
