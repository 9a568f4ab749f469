//! Running a program on the host so that nothing of it outlives its deadline, or Gauntlet.

mod tree;

use std::{
    io,
    os::unix::process::ExitStatusExt,
    path::Path,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncReadExt},
    net::unix::pipe,
    process::Command,
};
pub use tree::{Tree, scratch};

use crate::redact::{self, Tail};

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
        match redact::last_lines(&self.output, LINES).join("\n") {
            last if last.is_empty() => ending,
            last => format!("{ending}, after printing:\n{last}"),
        }
    }
}

/// A command of a plan, to be run in `dir`.
pub fn command(dir: &Path, program: &str, arguments: &[String]) -> Command {
    // Whether a relative path is taken from the old working folder or the new one differs between systems.
    let mut command = Command::new(if program.contains('/') { dir.join(program) } else { program.into() });
    command.args(arguments).current_dir(dir);
    command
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
            follow(&mut reader, &mut tail).await;
            std::future::pending().await
        } => None,
        () = tokio::time::sleep(timeout.unwrap_or_default()), if timeout.is_some() => None,
    };
    tree.kill_group();
    let closed = tokio::time::timeout(GRACE, follow(&mut reader, &mut tail)).await.is_ok();
    tree.may_have_strays = status.is_none() || !closed;
    Ok(Finished { status, output: tail.text() })
}

/// Follows a program's name in a message.
#[derive(Debug, thiserror::Error)]
pub enum ProgramFailure {
    #[error("did not start: {0}")]
    NotStarted(#[from] io::Error),
    #[error("{}", .0.explain())]
    Failed(Finished),
}

/// What a program that must succeed printed.
pub async fn output(command: Command, timeout: Duration) -> Result<String, ProgramFailure> {
    let finished = run(command, Some(timeout)).await?;
    if finished.succeeded() { Ok(finished.output) } else { Err(ProgramFailure::Failed(finished)) }
}

/// Reads to the end. Cancelling it loses nothing.
pub async fn follow(reader: &mut (impl AsyncRead + Unpin), tail: &mut Tail) {
    let mut chunk = Vec::with_capacity(4 << 10);
    while let Ok(1..) = reader.read_buf(&mut chunk).await {
        tail.push(&chunk);
        chunk.clear();
    }
}
