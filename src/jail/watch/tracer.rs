//! Follows every process of the agent, and decides when a call that changes files may go on.
//!
//! A call that makes, moves or removes a name runs alone. Otherwise one thread could make a file while another removes
//! it, with no moment between at which init could see it. Calls that open a file for writing run beside each other,
//! since one may wait for ever at a FIFO.

use std::{
    collections::{HashMap, VecDeque},
    io,
    os::fd::BorrowedFd,
    time::{Duration, Instant},
};

use rustix::process::{Pid, WaitStatus};

use super::filter::HeldCall;
use crate::{
    jail::procfs,
    sys::trace::{self, Resume},
};

/// How long a call waits for those that are opening files, before the ones that sleep are made to start again.
const PATIENCE: Duration = Duration::from_millis(5);

pub struct Tracer<'a> {
    proc: BorrowedFd<'a>,
    waiting: VecDeque<(Pid, HeldCall)>,
    running: HashMap<Pid, HeldCall>,
    /// When a call was last admitted or interrupted.
    moved: Instant,
}

/// Why a task has stopped. Unless that is handled, it stays so until it is released.
pub enum Halt {
    Executed,
    Returned { could_read: bool },
    Handled,
}

impl<'a> Tracer<'a> {
    pub fn seize(agent: Pid, proc: BorrowedFd<'a>) -> io::Result<Self> {
        trace::seize(agent)?;
        Ok(Self { proc, waiting: VecDeque::new(), running: HashMap::new(), moved: Instant::now() })
    }

    pub fn follow(&mut self, task: Pid, status: WaitStatus) -> Halt {
        // Any news of a task ends its call: it has returned, or been killed, or been replaced by another thread's exec.
        let could_read = self.is_opening_to_read();
        let ended_call = self.running.remove(&task).is_some();
        self.waiting.retain(|(waiting, _)| *waiting != task);
        let signal = status.stopping_signal();
        match (signal, status.as_raw() >> 16) {
            (Some(_), libc::PTRACE_EVENT_EXEC) => return Halt::Executed,
            (Some(_), libc::PTRACE_EVENT_SECCOMP) => match trace::held_call(task) {
                Ok((number, arguments)) => match HeldCall::of(number, arguments) {
                    Some(call) => self.waiting.push_back((task, call)),
                    None => release(task),
                },
                Err(_killed) => {}
            },
            (Some(trace::CALL_RETURNED), 0) => return Halt::Returned { could_read },
            (Some(_), _) => trace::pass_on(task, status),
            (None, _) if ended_call => return Halt::Returned { could_read },
            (None, _) => {}
        }
        Halt::Handled
    }

    /// While a name is changing, a path does not tell which file it means.
    pub fn is_renaming(&self) -> bool {
        self.running.values().any(|call| *call == HeldCall::Naming)
    }

    /// Whether a file that is opened now may be open for reading as well as for writing.
    pub fn is_opening_to_read(&self) -> bool {
        self.running.values().any(|call| *call == HeldCall::Opening { could_read: true })
    }

    /// Lets the next calls go on. Call it only after catching up with the files.
    pub fn admit(&mut self) {
        while let Some(&(task, call)) = self.waiting.front()
            && (self.running.is_empty() || (call != HeldCall::Naming && !self.is_renaming()))
        {
            self.waiting.pop_front();
            self.running.insert(task, call);
            self.moved = Instant::now();
            trace::resume(task, Resume::UntilReturn);
        }
        if self.patience().is_some() && self.moved.elapsed() >= PATIENCE {
            // The kernel starts an interrupted call again by itself, and it then joins the end of the queue.
            self.running.keys().filter(|task| self.is_asleep(**task)).for_each(|task| trace::interrupt(*task));
            self.moved = Instant::now();
        }
    }

    pub fn patience(&self) -> Option<Duration> {
        (!self.waiting.is_empty() && !self.is_renaming()).then_some(PATIENCE)
    }

    fn is_asleep(&self, task: Pid) -> bool {
        let status = procfs::task_status(self.proc, task.as_raw_nonzero().get() as u32);
        status.is_some_and(|status| status.contains("\nState:\tS"))
    }
}

pub fn release(task: Pid) {
    trace::resume(task, Resume::WithSignal(0));
}
