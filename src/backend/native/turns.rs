//! Running a command-line agent in a jail, with Gauntlet holding the other ends of its pipes.

use std::{
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::process::ExitStatusExt,
    },
    process::ExitStatus,
    sync::Arc,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, unix::AsyncFd},
    net::unix::pipe,
    sync::Mutex,
};

use super::{error::NativeError, output::AgentOutput, sockets};
use crate::{
    backend::turn::{MAX_STDOUT, TurnInput, TurnOutput, keep_stdout},
    jail::{JailError, channel},
    sys,
};

pub struct Turns {
    /// Taken for the length of a turn. One that is given up halfway leaves none, so no later turn gets its answer.
    channel: Mutex<Option<AsyncFd<OwnedFd>>>,
    /// As the plan or the image gives it.
    pub default_command: Vec<String>,
}

impl Turns {
    pub fn new(channel: OwnedFd, default_command: Vec<String>) -> io::Result<Self> {
        Ok(Self { channel: Mutex::new(Some(sys::net::asynchronous(channel)?)), default_command })
    }

    /// `None` if the sandbox has ended. What the processes that outlive the turn print goes to `rest`.
    pub async fn run(&self, input: TurnInput, rest: &Arc<AgentOutput>) -> Result<Option<TurnOutput>, NativeError> {
        let mut held = self.channel.lock().await;
        let Some(channel) = held.take() else { return Ok(None) };
        let pipes = || -> io::Result<_> { Ok((input_pipe()?, AgentOutput::pipe()?, AgentOutput::pipe()?)) };
        let ((mut stdin, its_stdin), (mut stdout, its_stdout), (mut stderr, its_stderr)) =
            pipes().map_err(NativeError::Sockets)?;
        let command = input.command.as_ref().unwrap_or(&self.default_command);
        let stdio = [its_stdin, its_stdout, its_stderr];
        if channel::send_large(&channel, command, &stdio.each_ref().map(AsFd::as_fd)).is_err() {
            return Ok(None);
        }
        drop(stdio);

        let (mut printed, complaints) = (Vec::new(), AgentOutput::default());
        let feed = async move {
            // An agent need not read it.
            let _ = stdin.write_all(&input.stdin).await;
        };
        let listen = async {
            let mut bounded = (&mut stdout).take(MAX_STDOUT as u64 + 1);
            while let Ok(1..) = bounded.read_buf(&mut printed).await {}
            bounded.limit() == 0
        };
        let overflowed = async {
            let flooded = async { if listen.await { Err(()) } else { Ok(()) } };
            let others = async { Ok(tokio::join!(feed, complaints.collect_also(&mut stderr, rest))) };
            if tokio::try_join!(flooded, others).is_ok() {
                std::future::pending().await
            }
        };
        // A server that the agent leaves running may hold the pipes open, so the turn ends with its process.
        let status = tokio::select! {
            answer = sockets::receive::<Result<i32, JailError>>(&channel) => match answer {
                Ok(Some((status, _))) => ExitStatus::from_raw(status?),
                Ok(None) | Err(_) => return Ok(None),
            },
            () = overflowed => {
                return Ok(Some(TurnOutput { status: ExitStatus::default(), stdout: printed, stderr: complaints.text() }));
            }
        };
        *held = Some(channel);
        keep_stdout(&mut printed, &waiting(&stdout));
        complaints.push(&waiting(&stderr));
        for mut pipe in [stdout, stderr] {
            let rest = rest.clone();
            tokio::spawn(async move { rest.collect(&mut pipe).await });
        }
        Ok(Some(TurnOutput { status, stdout: printed, stderr: complaints.text() }))
    }
}

fn input_pipe() -> io::Result<(pipe::Sender, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    // Opening /dev/stdin checks the pipe's mode, and the agent may be another user.
    rustix::fs::fchmod(&reader, rustix::fs::Mode::from_raw_mode(0o644))?;
    Ok((pipe::Sender::from_owned_fd(writer.into())?, reader.into()))
}

/// What is in a pipe now.
fn waiting(pipe: &pipe::Receiver) -> Vec<u8> {
    let mut bytes = vec![0; rustix::io::ioctl_fionread(pipe).unwrap_or(0) as usize];
    let read = rustix::io::read(pipe, &mut bytes[..]).unwrap_or(0);
    bytes.truncate(read);
    bytes
}
