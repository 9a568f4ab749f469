//! Images, and the back ends for agents as they are.

mod archives;
pub mod craft;
mod docker;
mod endpoint;
mod hostile;
mod layers;
mod matrix;
mod pulls;

use std::{fs, path::PathBuf};

use crate::support::{Project, Ran};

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
    ran.broke("look", reason);
}

/// The entries of the image store's `ready` or `partial` folder whose names start with `kind`.
fn stored(project: &Project, area: &str, kind: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(project.cache_dir().join("images/v1").join(area)).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(kind)).map(|entry| entry.path()).collect()
}
