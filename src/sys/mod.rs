//! System calls that neither the standard library nor rustix offers safely. All of the crate's `unsafe` is here.
#![cfg(target_os = "linux")]

pub mod mount;
pub mod net;
pub mod process;
pub mod trace;

use std::io;

/// Turns the C convention, -1 and `errno`, into a result.
fn checked(returned: impl Into<i64>) -> io::Result<i64> {
    match returned.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}

/// rustix reads this from `/proc/self/auxv` before Linux 6.4, and panics in a process that may not open that file.
pub fn page_size() -> u64 {
    // SAFETY: it takes a number and returns one, which the C library noted when the process started.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

/// The version of Landlock that the kernel offers, if it offers one.
pub fn landlock_abi() -> Option<u32> {
    const CREATE_RULESET_VERSION: u32 = 1;
    // SAFETY: with this flag the call takes no ruleset, and only returns a number.
    let abi = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, CREATE_RULESET_VERSION) };
    u32::try_from(abi).ok()
}

/// The pages that System V shared memory holds in this IPC namespace, whether or not anything has them mapped.
pub fn shared_memory_pages() -> u64 {
    const SHM_INFO: i32 = 14;
    // `struct shm_info` is a count, then total, resident and swapped pages, then two unused fields.
    let mut info = [0u64; 16];
    // SAFETY: the buffer is aligned, and larger than the structure that the kernel writes.
    unsafe { libc::shmctl(0, SHM_INFO, info.as_mut_ptr().cast()) };
    info[2] + info[3]
}
