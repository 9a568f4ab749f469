//! The system calls that an agent may not make.
//!
//! Each call up to [`NEWEST_REVIEWED`] is either listed here or allowed on purpose. Any newer one looks missing, so a
//! kernel upgrade opens nothing.

use std::{collections::BTreeMap, sync::LazyLock};

use libc::c_long;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::{
    JailError,
    bpf::{self, NEXT, Op},
    error::Explain,
};

/// `removexattrat`. The x32 calls, which seccompiler would let through, have numbers far above it too.
const NEWEST_REVIEWED: u32 = 466;

/// As the kernel's audit names it. With a wrong one, [`enforce`] would find that the filter is ignored.
const ARCHITECTURE: u32 = if cfg!(target_arch = "aarch64") { 0xc000_00b7 } else { 0xc000_003e };

/// These fail with `ENOSYS`, which makes runtimes fall back on something older.
const MISSING: &[c_long] = &[
    // Its flags lie behind a pointer, where a filter cannot read them.
    libc::SYS_clone3,
    // A ring makes calls that no filter sees.
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    // Memory that neither the watchdog nor the disk limit would count.
    libc::SYS_memfd_create,
    libc::SYS_memfd_secret,
    libc::SYS_msgget,
    libc::SYS_semget,
];

/// These fail with `EPERM`.
const FORBIDDEN: &[c_long] = &[
    // Mounts and namespaces.
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_chroot,
    libc::SYS_open_tree,
    libc::SYS_move_mount,
    libc::SYS_fsopen,
    libc::SYS_fsconfig,
    libc::SYS_fsmount,
    libc::SYS_fspick,
    libc::SYS_mount_setattr,
    libc::SYS_setns,
    libc::SYS_open_by_handle_at,
    // Reaching into other processes.
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_process_madvise,
    libc::SYS_pidfd_getfd,
    libc::SYS_kcmp,
    // Parts of the kernel that have no namespace, or a long record of exploits.
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_keyctl,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_fanotify_init,
    libc::SYS_syslog,
    libc::SYS_vmsplice,
    libc::SYS_move_pages,
    libc::SYS_migrate_pages,
    // Running the machine.
    libc::SYS_init_module,
    libc::SYS_finit_module,
    libc::SYS_delete_module,
    libc::SYS_kexec_load,
    libc::SYS_reboot,
    libc::SYS_swapon,
    libc::SYS_swapoff,
    libc::SYS_acct,
    libc::SYS_quotactl,
    libc::SYS_quotactl_fd,
    libc::SYS_settimeofday,
    libc::SYS_clock_settime,
    libc::SYS_vhangup,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_modify_ldt,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_iopl,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_ioperm,
];

const NAMESPACES: [i32; 7] = [
    libc::CLONE_NEWUSER,
    libc::CLONE_NEWNS,
    libc::CLONE_NEWPID,
    libc::CLONE_NEWNET,
    libc::CLONE_NEWIPC,
    libc::CLONE_NEWUTS,
    libc::CLONE_NEWCGROUP,
];

static PROGRAM: LazyLock<Result<BpfProgram, BackendError>> = LazyLock::new(compile);

/// Compiles the filter, for every process that is forked from this one.
pub fn prepare() {
    LazyLock::force(&PROGRAM);
}

pub fn enforce() -> Result<(), JailError> {
    let program = PROGRAM.as_ref().cannot("compile its seccomp filter")?;
    let remedy = "Use a kernel with CONFIG_SECCOMP_FILTER and, in a container, a profile that allows `seccomp`";
    seccompiler::apply_filter(program).needs("install its seccomp filter", remedy)?;
    match rustix::fs::memfd_create("probe", rustix::fs::MemfdFlags::CLOEXEC) {
        Err(rustix::io::Errno::NOSYS) => Ok(()),
        _ => Err(JailError::SeccompIgnored),
    }
}

/// The kernel installs a filter by running it for every call of every architecture. So a prelude finds a call's answer
/// in few steps, and leaves to seccompiler those whose arguments matter, and the killing of other architectures.
fn compile() -> Result<BpfProgram, BackendError> {
    let rules = rules()?;
    let labelled = |label| move |call: &c_long| (*call as u32, label);
    let mut calls: Vec<_> = rules.keys().map(labelled("rules")).collect();
    calls.extend(MISSING.iter().map(labelled("missing")).chain(FORBIDDEN.iter().map(labelled("forbidden"))));
    calls.sort_unstable();

    let mut prelude = vec![
        Op::LoadWord(4),
        Op::IfEqual(ARCHITECTURE, NEXT, "rules"),
        Op::LoadWord(0),
        Op::IfAbove(NEWEST_REVIEWED, "missing", NEXT),
    ];
    for group in calls.chunks(8) {
        prelude.push(Op::SkipIfAbove(group[group.len() - 1].0, group.len() as u8 + 1));
        prelude.extend(group.iter().map(|(call, label)| Op::IfEqual(*call, label, NEXT)));
        prelude.push(Op::Return(libc::SECCOMP_RET_ALLOW));
    }
    prelude.extend([
        Op::Return(libc::SECCOMP_RET_ALLOW),
        Op::Label("forbidden"),
        Op::Return(libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        Op::Label("missing"),
        Op::Return(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
        Op::Label("rules"),
    ]);

    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?;
    Ok([bpf::assemble(&prelude), filter.try_into()?].concat())
}

/// A call is refused if all the conditions of any of its rules hold.
fn rules() -> Result<BTreeMap<i64, Vec<SeccompRule>>, BackendError> {
    use SeccompCmpOp::{Eq, MaskedEq, Ne};
    use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX};

    let has_flag = |flag: i32| vec![(0, MaskedEq(flag as u64), flag)];
    let new_namespace = || NAMESPACES.map(has_flag).to_vec();
    // The tap understands TCP and UDP. AF_VSOCK would reach the hypervisor from any network namespace.
    let mut socket = vec![
        [AF_UNIX, AF_INET, AF_INET6, AF_NETLINK].map(|family| (0, Ne, family)).to_vec(),
        vec![(0, Eq, AF_NETLINK), (2, Ne, libc::NETLINK_ROUTE)],
    ];
    for family in [AF_INET, AF_INET6] {
        socket.push(vec![(0, Eq, family), (2, Ne, 0), (2, Ne, libc::IPPROTO_TCP), (2, Ne, libc::IPPROTO_UDP)]);
        // Every type above stream, datagram and raw has one of these bits, and raw needs a capability.
        socket.extend([4, 8].map(|bit| vec![(0, Eq, family), (1, MaskedEq(bit as u64), bit)]));
    }
    let conditional = [
        // Where /proc is a mirror, a process that is not traced would be missing from it, and so from the limits.
        (libc::SYS_clone, [new_namespace(), vec![has_flag(libc::CLONE_UNTRACED)]].concat()),
        (libc::SYS_unshare, new_namespace()),
        (libc::SYS_socket, socket),
        (libc::SYS_socketpair, vec![vec![(0, Ne, AF_UNIX)]]),
        (libc::SYS_ioctl, vec![vec![(1, Eq, libc::TIOCSTI as i32)], vec![(1, Eq, libc::TIOCLINUX as i32)]]),
        // Init is the same user on the host, so the agent could otherwise starve the watchdog of descriptors.
        (libc::SYS_prlimit64, vec![vec![(0, Eq, 1)]]),
    ];

    // The kernel reads these arguments as 32 bits. Comparing 64 would let a stray high bit slip past.
    let condition = |(argument, op, value): (u8, _, i32)| {
        SeccompCondition::new(argument, SeccompCmpArgLen::Dword, op, value as u64)
    };
    let rule = |conditions: Vec<_>| SeccompRule::new(conditions.into_iter().map(condition).collect::<Result<_, _>>()?);
    conditional
        .into_iter()
        .map(|(call, any)| Ok((call, any.into_iter().map(rule).collect::<Result<_, _>>()?)))
        .collect()
}

#[cfg(test)]
mod tests {
    use libc::{BPF_ALU, BPF_AND, BPF_JA, BPF_JEQ, BPF_JGT, BPF_JMP, BPF_RET, SECCOMP_RET_ERRNO};

    use super::*;

    /// What the filter answers to a call whose first argument is `first`, and whose others are 0.
    fn answer(architecture: u32, call: u32, first: u32) -> u32 {
        let (program, data) = (PROGRAM.as_ref().unwrap(), [call, architecture, 0, 0, first]);
        let (mut at, mut held) = (0, 0);
        loop {
            let step = &program[at];
            let branch = |taken| usize::from(if taken { step.jt } else { step.jf });
            match u32::from(step.code) {
                BPF_RET => return step.k,
                code if code == BPF_JMP | BPF_JA => at += step.k as usize,
                code if code == BPF_JMP | BPF_JEQ => at += branch(held == step.k),
                code if code == BPF_JMP | BPF_JGT => at += branch(held > step.k),
                code if code == BPF_ALU | BPF_AND => held &= step.k,
                _ => held = data.get(step.k as usize / 4).copied().unwrap_or(0),
            }
            at += 1;
        }
    }

    #[test]
    fn every_call_gets_the_answer_of_its_list() {
        const I386: u32 = 0x4000_0003;
        let (missing, forbidden) = (SECCOMP_RET_ERRNO | libc::ENOSYS as u32, SECCOMP_RET_ERRNO | libc::EPERM as u32);
        let user_namespace = libc::CLONE_NEWUSER as u32;
        let refused_for_it = [libc::SYS_clone, libc::SYS_unshare, libc::SYS_socket, libc::SYS_socketpair];
        for call in (0..600).chain([0x4000_0000, u32::MAX]) {
            let is_in = |list: &[c_long]| list.contains(&call.into());
            let expected = match call {
                _ if call > NEWEST_REVIEWED || is_in(MISSING) => missing,
                _ if is_in(FORBIDDEN) || is_in(&refused_for_it) => forbidden,
                _ => libc::SECCOMP_RET_ALLOW,
            };
            assert_eq!(answer(ARCHITECTURE, call, user_namespace), expected, "call {call}");
            assert_eq!(answer(I386, call, 0), libc::SECCOMP_RET_KILL_PROCESS, "call {call}");
        }
        assert_eq!(answer(ARCHITECTURE, libc::SYS_unshare as u32, 0), libc::SECCOMP_RET_ALLOW);
    }
}
