//! The system calls that an agent may not make.
//!
//! Each call up to [`NEWEST_REVIEWED`] is either listed here or allowed on purpose. Any newer one looks missing, so a
//! kernel upgrade opens nothing.

use std::collections::BTreeMap;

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

pub fn enforce() -> Result<(), JailError> {
    let program = compile().cannot("compile its seccomp filter")?;
    let remedy = "Use a kernel with CONFIG_SECCOMP_FILTER and, in a container, a profile that allows `seccomp`";
    seccompiler::apply_filter(&program).needs("install its seccomp filter", remedy)?;
    match rustix::fs::memfd_create("probe", rustix::fs::MemfdFlags::CLOEXEC) {
        Err(rustix::io::Errno::NOSYS) => Ok(()),
        _ => Err(JailError::SeccompIgnored),
    }
}

/// One program, since each takes the kernel a while to install. seccompiler gives
/// all matches the same answer, so a prelude deals with the missing calls.
fn compile() -> Result<BpfProgram, BackendError> {
    let mut prelude = vec![Op::LoadWord(0)];
    prelude.extend(MISSING.iter().map(|call| Op::IfEqual(*call as u32, "missing", NEXT)));
    prelude.extend([
        Op::IfAbove(NEWEST_REVIEWED, "missing", "rules"),
        Op::Label("missing"),
        Op::Return(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
        Op::Label("rules"),
    ]);

    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(rules()?, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?;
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
    let mut rules: BTreeMap<_, _> = FORBIDDEN.iter().map(|call| (*call, Vec::new())).collect();
    for (call, any) in conditional {
        rules.insert(call, any.into_iter().map(rule).collect::<Result<_, _>>()?);
    }
    Ok(rules)
}
