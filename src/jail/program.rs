//! The agent's command: its environment, and why it could not be run.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
    process::Command,
};

use super::{
    error::{JailError, Obstacle},
    spec::{AgentTree, HOSTNAME, Spec},
};
use crate::model::DEFAULT_PATH;

/// More links or interpreters in a row than the kernel follows.
const MOST_STEPS: usize = 48;

pub fn command(spec: &Spec, home: &str, words: &[String]) -> Command {
    let (program, arguments) = words.split_first().expect("a sandbox without a command is refused");
    let mut command = Command::new(program);
    command.args(arguments).env("HOSTNAME", HOSTNAME).env("HOME", home);
    command.envs(spec.scratch().filter(|path| *path != "/tmp").map(|path| ("TMPDIR", path)));
    command.envs(spec.env.iter().map(|(name, value)| (name, value))).env("PATH", search_path(spec));
    command
}

fn search_path(spec: &Spec) -> String {
    let given = spec.variable("PATH").unwrap_or(DEFAULT_PATH);
    if spec.packages.is_some() { format!("{}/bin:{given}", Spec::PACKAGES) } else { given.to_owned() }
}

pub fn unrunnable(spec: &Spec, words: &[String], error: &io::Error) -> JailError {
    let program = &words[0];
    let obstacle = match error.kind() {
        io::ErrorKind::NotFound => Obstacle::Missing {
            target: missing_target(spec, program).map(|path| format!("{:.300}", path.to_string_lossy())),
            in_image: matches!(spec.tree, AgentTree::Image(_)),
        },
        io::ErrorKind::PermissionDenied => Obstacle::Forbidden,
        io::ErrorKind::ArgumentListTooLong => Obstacle::TooLong,
        _ => Obstacle::Unknown,
    };
    JailError::Unrunnable { program: format!("{program:.200}"), cause: error.to_string(), obstacle }
}

/// What a program that does exist leads to, by links and `#!` lines, and the sandbox lacks.
fn missing_target(spec: &Spec, program: &str) -> Option<PathBuf> {
    let exists = |path: &PathBuf| fs::symlink_metadata(path).is_ok();
    let first = match program.contains('/') {
        true => Some(PathBuf::from(program)).filter(exists),
        false => search_path(spec).split(':').map(|folder| Path::new(folder).join(program)).find(exists),
    };
    std::iter::successors(first, |path| next_step(path)).take(MOST_STEPS).find(|path| !exists(path))
}

fn next_step(path: &Path) -> Option<PathBuf> {
    if let Ok(target) = fs::read_link(path) {
        return Some(path.parent()?.join(target));
    }
    let mut line = String::new();
    // Opening a FIFO would never return.
    BufReader::new(path.is_file().then(|| File::open(path))?.ok()?.take(256)).read_line(&mut line).ok()?;
    // The kernel takes the carriage return of a Windows line ending for part of the name.
    line.strip_prefix("#!")?.split([' ', '\t', '\n']).find(|word| !word.is_empty()).map(PathBuf::from)
}
