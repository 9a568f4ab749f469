//! The confined process that stays, and starts a command-line agent once for each turn.
//!
//! Every turn is its child. So all share one user and one Landlock domain, and a later turn can stop a server that an
//! earlier one started. It has no more rights than the agent, which can end it but cannot look into it.

use std::{
    io,
    os::{
        fd::OwnedFd,
        unix::process::{CommandExt, ExitStatusExt},
    },
};

use super::{channel, error::Result, program, spec::Spec};
use crate::sys;

/// Each request is a command with its three standard descriptors. The answer is its raw wait status.
pub fn serve(spec: &Spec, home: &str, requests: &OwnedFd) -> ! {
    while let Ok((words, fds)) = channel::receive_large::<Vec<String>>(requests)
        && let Ok(stdio) = fds.try_into()
    {
        let status: Result<i32> = run(spec, home, &words, stdio).map_err(|e| program::unrunnable(spec, &words, &e));
        if channel::send(requests, &status, &[]).is_err() {
            break;
        }
    }
    sys::process::exit(0)
}

fn run(spec: &Spec, home: &str, words: &[String], [stdin, stdout, stderr]: [OwnedFd; 3]) -> io::Result<i32> {
    // A group of its own, so that a script which ends with `kill 0` ends only itself.
    let mut child =
        program::command(spec, home, words).stdin(stdin).stdout(stdout).stderr(stderr).process_group(0).spawn()?;
    Ok(child.wait()?.into_raw())
}
