//! Seeing, from init, which commands the agent starts and which files it reads, writes and removes.
//!
//! No path is ever read from the agent's memory, where another thread could change it after the look. The evidence is
//! the kernel's own:
//!
//! - [`commands`]: init traces every process, and reads a new program's arguments before its first instruction.
//! - [`changes`]: whatever is written lands on the sandbox's one tmpfs, and stays there until it is removed. The
//!   [`tracer`] holds each call that could remove or rename something until init has caught up with that tmpfs.
//! - [`reads`]: inotify reports each opening of the files that a trial asks about, by whatever name.
//!
//! Reading a file, which is most of what programs do, therefore stops no process.

mod changes;
mod commands;
mod diffs;
mod files;
mod filter;
mod outbox;
mod reads;
mod tracer;

use std::{
    io::{self, Read},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::UnixStream,
    },
    time::Duration,
};

pub use filter::install as install_filter;
pub use outbox::{Blindness, Sighting};
use rustix::process::{Pid, WaitStatus};

use self::{
    commands::Commands,
    files::FileWatch,
    outbox::Outbox,
    tracer::{Halt, Tracer},
};
use super::{root::NewRoot, spec::Spec};
use crate::model::WatchList;

pub struct Observer<'a> {
    tracer: Tracer<'a>,
    commands: Commands<'a>,
    files: FileWatch<'a>,
    outbox: Outbox,
    /// Gauntlet writes a byte to ask for [`Sighting::Settled`], and closes its end to finish.
    stream: UnixStream,
    settles_owed: usize,
}

impl<'a> Observer<'a> {
    /// Call it while `agent` is confined and waiting, and has run none of the agent's code.
    pub fn start(
        spec: &'a Spec,
        watch: &'a WatchList,
        root: &'a NewRoot,
        agent: Pid,
        stream: UnixStream,
    ) -> io::Result<Self> {
        let (mut outbox, proc) = (Outbox::default(), root.processes());
        Ok(Self {
            files: FileWatch::start(spec, watch, &root.landmarks, &root.layers, &mut outbox)?,
            tracer: Tracer::seize(agent, proc)?,
            commands: Commands::new(proc, agent, spec.turns),
            outbox,
            stream,
            settles_owed: 0,
        })
    }

    /// Takes whatever `wait` says of a process or a thread.
    pub fn follow(&mut self, task: Pid, status: WaitStatus) {
        match self.tracer.follow(task, status) {
            Halt::Executed => self.commands.note(task, &mut self.outbox),
            Halt::Returned { could_read } => self.files.catch_up(could_read, &mut self.outbox),
            Halt::Handled => return,
        }
        tracer::release(task);
    }

    /// Catches up, lets waiting calls go on, and tells Gauntlet what is new.
    pub fn advance(&mut self) -> io::Result<()> {
        if !self.tracer.is_renaming() {
            self.files.catch_up(self.tracer.is_opening_to_read(), &mut self.outbox);
            for _ in 0..std::mem::take(&mut self.settles_owed) {
                self.files.settle(&mut self.outbox);
                self.outbox.settled();
            }
            self.tracer.admit();
        }
        self.outbox.flush(&self.stream)
    }

    /// How soon [`Observer::advance`] must be called again, even if nothing happens.
    pub fn patience(&self) -> Option<Duration> {
        self.tracer.patience()
    }

    pub fn requests(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }

    /// Becomes readable when there is something to catch up with.
    pub fn news(&self) -> Option<BorrowedFd<'_>> {
        (!self.tracer.is_renaming()).then(|| self.files.inotify())
    }

    /// Closing it for the last time takes some 10 ms, so Gauntlet holds it too.
    pub fn inotify(&self) -> BorrowedFd<'_> {
        self.files.inotify()
    }

    /// Returns false once Gauntlet wants the sandbox to finish.
    pub fn take_requests(&mut self) -> bool {
        let asked = (&self.stream).read(&mut [0; 64]).unwrap_or(0);
        self.settles_owed += asked;
        asked > 0
    }

    /// The last look, once no process is left.
    pub fn finish(mut self) -> io::Result<()> {
        self.files.catch_up(self.tracer.is_opening_to_read(), &mut self.outbox);
        self.files.settle(&mut self.outbox);
        self.outbox.finished();
        self.outbox.flush(&self.stream)
    }
}
