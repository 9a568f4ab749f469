//! `ptrace(2)`, to stop and resume tasks. Nothing here touches their memory.

use std::io;

use libc::{c_long, c_uint};
use rustix::process::{Pid, WaitStatus};

use super::checked;

/// The stopping signal of a task whose system call has returned.
pub const CALL_RETURNED: i32 = libc::SIGTRAP | 0x80;

pub enum Resume {
    /// Delivers this signal, unless it is 0.
    WithSignal(i32),
    UntilReturn,
    /// Leaves a task that job control has stopped as it is, until it gets `SIGCONT`.
    WhenContinued,
}

/// Traces a process, and every process and thread that it makes from now on.
pub fn seize(process: Pid) -> io::Result<()> {
    let options = libc::PTRACE_O_TRACEFORK
        | libc::PTRACE_O_TRACEVFORK
        | libc::PTRACE_O_TRACECLONE
        | libc::PTRACE_O_TRACEEXEC
        | libc::PTRACE_O_TRACESECCOMP
        | libc::PTRACE_O_TRACESYSGOOD
        | libc::PTRACE_O_EXITKILL;
    request(libc::PTRACE_SEIZE, process, options)
}

/// It fails only for a task that has been killed, of which `wait` will tell.
pub fn resume(task: Pid, how: Resume) {
    let _ = match how {
        Resume::WithSignal(signal) => request(libc::PTRACE_CONT, task, signal),
        Resume::UntilReturn => request(libc::PTRACE_SYSCALL, task, 0),
        Resume::WhenContinued => request(libc::PTRACE_LISTEN, task, 0),
    };
}

/// Lets a task that has stopped do what it would have done untraced.
pub fn pass_on(task: Pid, status: WaitStatus) {
    match (status.stopping_signal(), status.as_raw() >> 16) {
        (Some(libc::SIGSTOP | libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU), libc::PTRACE_EVENT_STOP) => {
            resume(task, Resume::WhenContinued);
        }
        (Some(signal), 0) => resume(task, Resume::WithSignal(signal)),
        (Some(_), _) => resume(task, Resume::WithSignal(0)),
        (None, _) => {}
    }
}

/// The process that a task has just made, and has stopped to report.
pub fn new_child(task: Pid) -> Option<Pid> {
    let (task, mut child) = (task.as_raw_nonzero().get() as usize, 0usize);
    // SAFETY: the kernel writes one word.
    checked(unsafe {
        libc::syscall(libc::SYS_ptrace, libc::PTRACE_GETEVENTMSG as usize, task, 0usize, &raw mut child)
    })
    .ok()?;
    Pid::from_raw(child as i32)
}

pub fn interrupt(task: Pid) {
    let _ = request(libc::PTRACE_INTERRUPT, task, 0);
}

/// Whether a task that was stopped has since been killed.
pub fn has_gone(task: Pid) -> bool {
    held_call(task).is_err()
}

/// The number and the arguments of the call at which a seccomp filter has stopped a task.
pub fn held_call(task: Pid) -> io::Result<(c_long, [u64; 6])> {
    const GET_SYSCALL_INFO: c_uint = 0x420e;
    // `struct ptrace_syscall_info` is three words about the stop, then the number, the arguments and the filter's data.
    let mut info = [0u64; 11];
    let (task, size) = (task.as_raw_nonzero().get(), size_of_val(&info));
    // SAFETY: the kernel writes at most `size` bytes of plain numbers.
    checked(unsafe { libc::syscall(libc::SYS_ptrace, GET_SYSCALL_INFO as usize, task as usize, size, &raw mut info) })?;
    let [_, _, _, number, arguments @ .., _] = info;
    Ok((number as c_long, arguments))
}

fn request(request: impl Into<i64>, task: Pid, data: i32) -> io::Result<()> {
    let task = task.as_raw_nonzero().get();
    // SAFETY: each request that is made here takes a number, and no pointer.
    checked(unsafe { libc::syscall(libc::SYS_ptrace, request.into(), task as usize, 0usize, data as usize) }).map(drop)
}
