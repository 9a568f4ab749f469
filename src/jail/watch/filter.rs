//! The calls that a watched agent makes only with init's leave, and those that would let it slip away.

use libc::c_long;

use crate::jail::{
    bpf::{self, NEXT, Op},
    error::{Explain, Result},
};

/// `renameat`, which the libc crate leaves out for aarch64.
const RENAMEAT: c_long = if cfg!(target_arch = "aarch64") { 38 } else { 264 };

/// These make, move or remove a name, and never wait for another process.
const NAMING: &[c_long] = &[
    libc::SYS_unlinkat,
    RENAMEAT,
    libc::SYS_renameat2,
    libc::SYS_mkdirat,
    libc::SYS_mknodat,
    libc::SYS_linkat,
    libc::SYS_symlinkat,
];

#[cfg(target_arch = "x86_64")]
const OLD_NAMING: &[c_long] = &[
    libc::SYS_unlink,
    libc::SYS_rmdir,
    libc::SYS_rename,
    libc::SYS_mkdir,
    libc::SYS_mknod,
    libc::SYS_link,
    libc::SYS_symlink,
];
#[cfg(not(target_arch = "x86_64"))]
const OLD_NAMING: &[c_long] = &[];

/// Each call that opens a file, and the argument that holds its flags. `creat` has none, and always writes.
const OPENING: &[(c_long, Option<usize>)] = &[
    (libc::SYS_openat, Some(2)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, Some(1)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, None),
];

#[derive(Clone, Copy, PartialEq)]
pub enum HeldCall {
    Naming,
    Opening { could_read: bool },
}

impl HeldCall {
    /// Goes by the registers. The number that a filter passes on could come from one that the agent has added.
    pub fn of(number: c_long, arguments: [u64; 6]) -> Option<Self> {
        if NAMING.contains(&number) || OLD_NAMING.contains(&number) {
            return Some(Self::Naming);
        }
        let (_, flags) = OPENING.iter().find(|(call, _)| *call == number)?;
        let could_read = flags.is_some_and(|at| arguments[at] as i32 & libc::O_ACCMODE != libc::O_WRONLY);
        Some(Self::Opening { could_read })
    }
}

pub fn install() -> Result<()> {
    let argument = |index: u32| Op::LoadWord(16 + 8 * index);
    let refuse_any = |bits: u32| [Op::And(bits), Op::IfEqual(0, "allow", "refuse")];

    let mut program = vec![Op::LoadWord(0)];
    program.extend(NAMING.iter().chain(OLD_NAMING).map(|call| Op::IfEqual(*call as u32, "hold", NEXT)));
    program.extend(OPENING.iter().map(|(call, flags)| {
        let label = flags.map_or("hold", |at| if at == 1 { "flags in 1" } else { "flags in 2" });
        Op::IfEqual(*call as u32, label, NEXT)
    }));
    // Its flags lie behind a pointer. Runtimes fall back on `openat`.
    program.push(Op::IfEqual(libc::SYS_openat2 as u32, "missing", NEXT));
    program.push(Op::IfEqual(libc::SYS_clone as u32, "clone", NEXT));
    program.push(Op::IfEqual(libc::SYS_seccomp as u32, "seccomp", "allow"));

    let writing = (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC) as u32;
    for (label, index) in [("flags in 1", 1), ("flags in 2", 2)] {
        program.extend([Op::Label(label), argument(index), Op::And(writing), Op::IfEqual(0, "allow", "hold")]);
    }
    // One child would not be traced, and the other could pass for the process of a turn.
    program.extend([Op::Label("clone"), argument(0)]);
    program.extend(refuse_any((libc::CLONE_UNTRACED | libc::CLONE_PARENT) as u32));
    // A filter with a listener outranks this one, and its listener could wave any call through.
    program.extend([Op::Label("seccomp"), argument(1)]);
    program.extend(refuse_any(libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as u32));

    for (label, action) in [
        ("allow", libc::SECCOMP_RET_ALLOW),
        ("hold", libc::SECCOMP_RET_TRACE),
        ("refuse", libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        ("missing", libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
    ] {
        program.extend([Op::Label(label), Op::Return(action)]);
    }
    seccompiler::apply_filter(&bpf::assemble(&program)).cannot("install the filter by which it is watched")
}
