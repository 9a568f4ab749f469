//! A program and its descendants, none of which outlives Gauntlet.
//!
//! Programs run in process groups that a watchdog learnt of beforehand, so there is no moment at which a SIGKILL
//! would leave one unknown. A group outlasts its programs because its leader is a zombie that is never reaped, which
//! also keeps its id from being given to anyone else. Groups are reused, so a run costs one spawn and one `kill`.
//!
//! A descendant can leave its group, as `timeout`, `setsid` and nextest do. Those are found by a mark in their
//! environment, where `/proc` shows it.

use std::{
    fs,
    io::{self, Write},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::PathBuf,
    process::Stdio,
    sync::Mutex,
};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::{digest::random_hex, sync::lock};

const MARK: &str = "GAUNTLET_PROCESS_TREE";

/// Learns of groups until its input closes, which it does however Gauntlet ends. `$1` starts every mark, and `$2`
/// the path of every scratch folder.
const WATCHDOG: &str = r#"
trap '' HUP INT TERM
while read -r group; do groups="$groups -$group"; done
kill -s KILL -- $groups
for file in $(grep -lsF -- "$1" /proc/[0-9]*/environ); do file=${file#/proc/}; kill -s KILL "${file%/environ}"; done
rm -rf -- "$2"*
"#;

/// A private temporary folder, which is removed even if Gauntlet is killed.
pub fn scratch() -> io::Result<TempDir> {
    let (parent, prefix) = Watchdog::with(|watchdog| Ok(watchdog.scratch.clone()))?;
    tempfile::Builder::new().prefix(&prefix).permissions(fs::Permissions::from_mode(0o700)).tempdir_in(parent)
}

/// A program and its descendants. Dropping this kills them.
pub struct Tree {
    group: Pid,
    mark: String,
    /// Whether to look for descendants that have left the group.
    pub may_have_strays: bool,
}

impl Tree {
    pub fn spawn(mut command: Command) -> io::Result<(Child, Self)> {
        let mut tree = Watchdog::with(Watchdog::lend)?;
        command.process_group(tree.group.as_raw_nonzero().get()).env(MARK, &tree.mark).kill_on_drop(true);
        let child = command.spawn()?;
        tree.may_have_strays = true;
        Ok((child, tree))
    }

    pub fn kill_group(&self) {
        // An error means that nobody is left.
        let _ = kill_process_group(self.group, Signal::KILL);
    }

    fn kill_strays(&self) {
        let mark = memchr::memmem::Finder::new(&self.mark);
        for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
            let Some(pid) = entry.file_name().to_str().and_then(|name| Pid::from_raw(name.parse().ok()?)) else {
                continue;
            };
            if fs::read(entry.path().join("environ")).is_ok_and(|environ| mark.find(&environ).is_some()) {
                let _ = kill_process(pid, Signal::KILL);
            }
        }
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.kill_group();
        if self.may_have_strays {
            self.kill_strays();
        }
        if let Some(watchdog) = lock(&THE_WATCHDOG).as_mut() {
            watchdog.idle.push(self.group);
        }
    }
}

static THE_WATCHDOG: Mutex<Option<Watchdog>> = Mutex::new(None);

struct Watchdog {
    lifeline: io::PipeWriter,
    token: String,
    /// Where scratch folders go, and how their names start.
    scratch: (PathBuf, String),
    idle: Vec<Pid>,
    lent: u64,
}

impl Watchdog {
    fn with<T>(then: impl FnOnce(&mut Self) -> io::Result<T>) -> io::Result<T> {
        let mut slot = lock(&THE_WATCHDOG);
        match &mut *slot {
            Some(watchdog) => then(watchdog),
            None => then(slot.insert(Self::start()?)),
        }
    }

    fn start() -> io::Result<Self> {
        let (input, lifeline) = io::pipe()?;
        let token = random_hex(16);
        let parent = std::env::temp_dir().canonicalize().unwrap_or_else(|_| "/tmp".into());
        let prefix = format!("gauntlet-{}-", random_hex(6));
        shell(WATCHDOG).args(["gauntlet-watchdog", &token]).arg(parent.join(&prefix)).stdin(input).spawn()?;
        Ok(Self { lifeline, token, scratch: (parent, prefix), idle: Vec::new(), lent: 0 })
    }

    /// An empty tree in a group that is being watched.
    fn lend(&mut self) -> io::Result<Tree> {
        let group = self.idle.pop().map_or_else(|| self.new_group(), Ok)?;
        self.lent += 1;
        Ok(Tree { group, mark: format!("{}.{}.", self.token, self.lent), may_have_strays: false })
    }

    fn new_group(&mut self) -> io::Result<Pid> {
        let leader = shell(":").spawn()?;
        self.lifeline.write_all(format!("{}\n", leader.id()).as_bytes())?;
        Ok(Pid::from_child(&leader))
    }
}

/// A silent shell that leads a group of its own, so that Ctrl-C does not reach it.
fn shell(script: &str) -> std::process::Command {
    let mut command = std::process::Command::new("/bin/sh");
    command.args(["-c", script]).env_clear().env("PATH", "/usr/bin:/bin").current_dir("/").process_group(0);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}
