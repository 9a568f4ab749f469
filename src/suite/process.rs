//! Running a program on the host so that nothing of it outlives its deadline, or Gauntlet.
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
    os::unix::{
        fs::PermissionsExt,
        process::{CommandExt, ExitStatusExt},
    },
    path::PathBuf,
    process::{ExitStatus, Stdio},
    sync::{Mutex, PoisonError},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::TempDir;
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    net::unix::pipe,
    process::{Child, Command},
};

use crate::digest::random_hex;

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

#[derive(Debug)]
pub struct Finished {
    /// `None` if it timed out.
    pub status: Option<ExitStatus>,
    /// The tail of its stdout and stderr, unredacted.
    pub output: String,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.status.is_some_and(|status| status.success())
    }

    /// How it ended and the last that it printed, to follow the program's name in a message.
    pub fn explain(&self) -> String {
        const LINES: usize = 20;
        let ending = match self.status.map(|status| (status.code(), status.signal())) {
            None => "ran out of time".to_owned(),
            Some((Some(code), _)) => format!("exited with code {code}"),
            Some((None, signal)) => format!("was killed by signal {}", signal.unwrap_or_default()),
        };
        let start = self.output.rmatch_indices('\n').nth(LINES - 1).map_or(0, |(at, _)| at + 1);
        match &self.output[start..] {
            "" => ending,
            last => format!("{ending}, after printing:\n{last}"),
        }
    }
}

/// Runs `command` without input, then ends whatever it left running. So does dropping the future.
pub async fn run(mut command: Command, timeout: Option<Duration>) -> io::Result<Finished> {
    /// How long killed processes get to close the output before those that left the group are looked for.
    const GRACE: Duration = Duration::from_millis(200);

    let (reader, writer) = io::pipe()?;
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    let mut reader = pipe::Receiver::from_owned_fd(reader.into())?;
    let (mut child, mut tree) = Tree::spawn(command)?;

    let mut tail = Tail::default();
    let status = tokio::select! {
        status = child.wait() => Some(status?),
        () = async {
            tail.follow(&mut reader).await;
            std::future::pending().await
        } => None,
        () = tokio::time::sleep(timeout.unwrap_or_default()), if timeout.is_some() => None,
    };
    tree.kill_group();
    let closed = tokio::time::timeout(GRACE, tail.follow(&mut reader)).await.is_ok();
    tree.may_have_strays = status.is_none() || !closed;
    Ok(Finished { status, output: tail.text() })
}

/// A private temporary folder, which is removed even if Gauntlet is killed.
pub fn scratch() -> io::Result<TempDir> {
    let (parent, prefix) = Watchdog::with(|watchdog| Ok(watchdog.scratch.clone()))?;
    tempfile::Builder::new().prefix(&prefix).permissions(fs::Permissions::from_mode(0o700)).tempdir_in(parent)
}

/// A program and its descendants. Dropping this kills them.
struct Tree {
    group: Pid,
    mark: String,
    may_have_strays: bool,
}

impl Tree {
    fn spawn(mut command: Command) -> io::Result<(Child, Self)> {
        let mut tree = Watchdog::with(Watchdog::lend)?;
        command.process_group(tree.group.as_raw_nonzero().get()).env(MARK, &tree.mark).kill_on_drop(true);
        let child = command.spawn()?;
        tree.may_have_strays = true;
        Ok((child, tree))
    }

    fn kill_group(&self) {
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
        if let Some(watchdog) = THE_WATCHDOG.lock().unwrap_or_else(PoisonError::into_inner).as_mut() {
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
        let mut slot = THE_WATCHDOG.lock().unwrap_or_else(PoisonError::into_inner);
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

/// The last of what a program printed.
#[derive(Debug, Default)]
struct Tail(Vec<u8>);

impl Tail {
    const KEPT: usize = 16 << 10;

    /// Reads to the end. Cancelling it loses nothing.
    async fn follow(&mut self, reader: &mut (impl AsyncRead + Unpin)) {
        loop {
            self.0.drain(..self.0.len().saturating_sub(Self::KEPT + 1));
            self.0.reserve(Self::KEPT / 4);
            if !matches!(reader.read_buf(&mut self.0).await, Ok(1..)) {
                return;
            }
        }
    }

    fn text(&self) -> String {
        if self.0.len() <= Self::KEPT {
            return String::from_utf8_lossy(&self.0).trim_end().to_owned();
        }
        // The cut may have split a secret, which would no longer be recognised as one.
        let text = String::from_utf8_lossy(&self.0[self.0.len() - Self::KEPT..]);
        let (_, whole) = text.split_once('\n').or_else(|| text.split_once(' ')).unwrap_or_default();
        format!("…\n{}", whole.trim_end())
    }
}
