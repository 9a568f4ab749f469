//! The programs that the agent starts.

use std::os::fd::BorrowedFd;

use rustix::process::Pid;

use super::outbox::{Blindness, Outbox};
use crate::jail::procfs;

pub struct Commands<'a> {
    proc: BorrowedFd<'a>,
    agent: Pid,
    /// Whether `agent` starts a process for each turn, instead of becoming the agent itself.
    turns: bool,
    /// The process that last ran the plan's own command, which is not the agent's doing.
    own: Option<Pid>,
}

impl<'a> Commands<'a> {
    pub fn new(proc: BorrowedFd<'a>, agent: Pid, turns: bool) -> Self {
        Self { proc, agent, turns, own: None }
    }

    /// The process has just loaded a program and is stopped, so its memory is new and nothing has written to it.
    pub fn note(&mut self, process: Pid, outbox: &mut Outbox) {
        let file = |name: &str| format!("{}/{name}", process.as_raw_nonzero());
        let parent = || procfs::parent(self.proc, process.as_raw_nonzero().get() as u32);
        let is_own = match self.turns {
            true => parent() == Some(self.agent.as_raw_nonzero().get() as u32),
            false => process == self.agent,
        };
        if is_own && self.own.replace(process) != Some(process) {
            return;
        }
        let program = rustix::fs::readlinkat(self.proc, file("exe"), Vec::new());
        match (program, procfs::read(self.proc, &file("cmdline"))) {
            (Ok(program), Ok(line)) => {
                outbox.command(program.to_string_lossy().into(), line.split_terminator('\0').map(Into::into).collect());
            }
            // It was killed before it could run.
            _ if crate::sys::trace::has_gone(process) => {}
            _ => outbox.lose(Blindness::Commands, "a program was started that cannot be looked into"),
        }
    }
}
