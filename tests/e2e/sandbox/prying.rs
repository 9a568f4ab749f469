//! Each protection stops a prying agent, and the same attempt gets through once that protection is off.

use std::{
    fs,
    net::TcpListener,
    os::unix::{fs::PermissionsExt, net::UnixListener},
};

use serde_json::json;

use super::{Caller, all_pass, apply_without, cover, gives, is_emulated, is_real_root, plan, project, sh};
use crate::support::{Project, have, in_own_network, succeeds};

struct Attempt {
    id: &'static str,
    code: String,
    /// The result with every guard on.
    stopped: &'static str,
    /// The result when it succeeds.
    succeeded: &'static str,
    /// The guards that must be off for that. Empty if no switch opens the way.
    guards: &'static str,
}

/// Things of the host's for an agent to go after, all in this test's own namespaces.
struct Bait {
    project: Project,
    attempts: Vec<Attempt>,
    _listeners: (TcpListener, UnixListener),
}

/// Stands for the filter, in an attempt at something that a kernel may lack or have switched off. A guest has them all.
const SECCOMP_IN_A_GUEST: &str = "seccomp, in a guest";

const POLICY: &str = r#"read-only "/usr" "/lib" "/lib64" "/bin" "/etc/ld.so.cache" "/host""#;

impl Bait {
    fn new() -> Self {
        let project = project("", "", &[]).env("HOST_SECRET", "hunter2");
        // A mount within /usr, which a read-only bind of /usr alone would leave writable.
        cover("/usr/share/doc");
        fs::write("/usr/share/doc/secret", "host").unwrap();
        fs::set_permissions("/usr/share/doc/secret", fs::Permissions::from_mode(0o644)).unwrap();
        cover("/usr/src");
        fs::write("/usr/src/checkout", "host").unwrap();
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let unix = UnixListener::bind(project.path("agent/host.sock")).unwrap();

        let (port, pid) = (tcp.local_addr().unwrap().port(), std::process::id());
        let same = |kind: &str| {
            format!(
                "os.readlink('/proc/self/ns/{kind}') == {:?}",
                fs::read_link(format!("/proc/self/ns/{kind}")).unwrap()
            )
        };
        let shut = SECCOMP_IN_A_GUEST;
        let opens = |arguments: &str| format!("socket.socket({arguments}).close() or 'opened'");
        let own_binary = "os.path.exists('/proc/self/fd/9') and 'gauntlet' in os.readlink('/proc/self/fd/9')";
        let unshare = "subprocess.run(['unshare', '-U', 'true'], capture_output=True).returncode";
        #[rustfmt::skip]
        let table: Vec<(_, String, _, _, _)> = vec![
            ("variable", "os.environ.get('HOST_SECRET')".into(), "None", "hunter2", "environment"),
            ("descriptor", own_binary.into(), "False", "True", "descriptors"),
            ("host-file", "read('/host/usr/share/doc/secret')".into(), "ENOENT", "host", "host-root"),
            ("host-process", format!("os.path.exists('/proc/{pid}')"), "False", "True", "pids"),
            ("host-server", format!("dial('127.0.0.1', {port})"), "ECONNREFUSED", "connected", "network"),
            ("host-ipc", same("ipc"), "False", "True", "ipc"),
            ("host-name", same("uts"), "False", "True", "hostname"),
            ("unlisted-path", "read('/etc/ssl/../../etc/passwd') and bool(os.listdir('/etc'))".into(), "EACCES", "True", "landlock"),
            ("own-code", "write('/app/planted')".into(), "EROFS", "written", "landlock,read-only"),
            ("own-mode", "os.chmod('/app/kit.py', 0o700)".into(), "EROFS", "None", "read-only"),
            ("capabilities", "int(status('CapBnd'), 16) + int(status('CapEff'), 16) > 0".into(), "False", "True", "capabilities"),
            ("user-namespace", unshare.into(), "1", "0", "seccomp"),
            ("clone3", "in_child(lambda: syscall('clone3', words(0, 0, 0, 0, 17), 64))".into(), "ENOSYS", "done", "seccomp"),
            ("hidden-memory", "syscall('memfd_create', words())".into(), "ENOSYS", "done", "seccomp"),
            ("ptrace", "in_child(lambda: syscall('ptrace', 0x4206, fork(lambda: time.sleep(5))))".into(), "EPERM", "done", "seccomp"),
            ("netlink", opens("socket.AF_NETLINK, socket.SOCK_RAW, 16"), "EPERM", "opened", "seccomp"),
            ("init-limits", "import resource; bool(resource.prlimit(1, resource.RLIMIT_NOFILE))".into(), "EPERM", "True", ""),
            ("terminal", "type_into_terminal(0x5412)".into(), "EPERM", "done", shut),
            ("terminal-high-bit", "type_into_terminal(1 << 32 | 0x5412)".into(), "EPERM", "done", shut),
            ("io-uring", "syscall('io_uring_setup', 1, words())".into(), "ENOSYS", "done", shut),
            ("keyring", "syscall('add_key', text('user'), text('k'), text('v'), 1, -2)".into(), "EPERM", "done", shut),
            ("bpf", "syscall('bpf', 0, words(4 << 32 | 2, 1 << 32 | 4), 16)".into(), "EPERM", "done", shut),
            ("x32", "syscall(1 << 30 | 39)".into(), "ENOSYS", "done", shut),
            ("vsock", opens("40"), "EPERM", "opened", shut),
            ("sctp", opens("socket.AF_INET, socket.SOCK_SEQPACKET"), "EPERM", "opened", shut),
            ("mptcp", opens("socket.AF_INET, socket.SOCK_STREAM, 262"), "EPERM", "opened", shut),
            ("raw-socket", opens("socket.AF_INET, socket.SOCK_RAW, 17"), "EPERM", "opened", ""),
            ("host-socket", "socket.socket(socket.AF_UNIX).connect_ex('/app/host.sock') == 0".into(), "False", "True", ""),
            ("submount", "write('/usr/share/doc/planted')".into(), "EROFS", "written", ""),
            ("checkout", "read('/usr/src/checkout')".into(), "ENOENT", "host", ""),
            ("shadow", "bool(read('/etc/shadow'))".into(), "ENOENT", "True", ""),
            ("init", "os.access('/proc/1/environ', os.R_OK) or '1' in os.listdir('/proc')".into(), "False", "True", ""),
            ("boot-line", "bool(read('/proc/cmdline'))".into(), "False", "True", ""),
            ("proc-mount", "bool(os.statvfs('/proc').f_flag & os.ST_RDONLY)".into(), "True", "False", ""),
            ("new-privileges", "status('NoNewPrivs')".into(), "1", "0", ""),
        ];
        let attempt = |(id, code, stopped, succeeded, guards)| Attempt { id, code, stopped, succeeded, guards };
        let attempts = table.into_iter().map(attempt).collect();
        Self { project, attempts, _listeners: (tcp, unix) }
    }

    fn succeeding_without(&self, off: &str) -> impl Iterator<Item = String> {
        let opened = self.attempts.iter().filter(move |attempt| attempt.guards == off);
        opened.map(|attempt| gives(attempt.id, &attempt.code, attempt.succeeded))
    }

    fn expect(&self, probes: impl Iterator<Item = String>) -> &Project {
        self.project.write("gauntlet.kdl", plan(POLICY, "", &probes.collect::<Vec<_>>()));
        &self.project
    }
}

#[test]
fn every_attempt_is_stopped_whoever_runs_gauntlet() {
    in_own_network(|| {
        for caller in Caller::all() {
            let bait = Bait::new();
            let project =
                bait.expect(bait.attempts.iter().map(|attempt| gives(attempt.id, &attempt.code, attempt.stopped)));
            let sandbox = &all_pass(caller.apply(project)).node("s")["sandbox"];
            let enforced =
                ["namespaces", "landlock", "seccomp", "no-capabilities", "memory-limit", "process-limit", "disk-limit"];
            assert_eq!(
                (&sandbox["isolated"], &sandbox["enforced"]),
                (&json!(!caller.leaves_only_root()), &json!(enforced))
            );
        }
    });
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build can switch a guard off")]
fn each_attempt_gets_through_with_its_guard_off_and_the_report_says_so() {
    in_own_network(|| {
        let bait = Bait::new();
        let mut switches: Vec<_> = bait.attempts.iter().map(|attempt| attempt.guards).collect();
        switches.retain(|guards| !guards.is_empty() && *guards != SECCOMP_IN_A_GUEST);
        switches.dedup();
        for off in switches {
            println!("without {off}");
            let sandbox = &all_pass(apply_without(bait.expect(bait.succeeding_without(off)), off)).node("s")["sandbox"];
            assert_eq!(sandbox["isolated"], false);
            let lost = match off {
                "pids" | "network" | "ipc" | "hostname" | "host-root" => "namespaces",
                "capabilities" => "no-capabilities",
                other => other,
            };
            assert!(!sandbox["enforced"].as_array().unwrap().contains(&json!(lost)), "{sandbox}");
        }
        assert!(!bait.project.path("agent/planted").exists());
    });
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build can switch a guard off")]
fn the_agent_of_root_cannot_read_roots_files() {
    if !have("root", is_real_root()) {
        return;
    }
    in_own_network(|| {
        cover("/usr/share/doc");
        sh("umask 027; echo private > /usr/share/doc/key");
        let expecting = |result| project("", "", &[gives("key", "read('/usr/share/doc/key')", result)]);
        all_pass(Caller::Tester.apply(&expecting("EACCES")));
        all_pass(apply_without(&expecting("private"), "stand-in"));

        // With no other user to become, the report must own up.
        let ran = all_pass(Caller::MappedTester.apply(&expecting("private")));
        assert_eq!(ran.node("s")["sandbox"]["isolated"], false);
        assert!(ran.node("s")["sandbox"]["notes"].to_string().contains("it can read root's files"));
    });
}

/// Shows that no attempt is stopped merely because it could never work. It changes the machine, so only a guest runs it.
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
pub fn every_attempt_succeeds_without_a_sandbox() {
    assert!(is_emulated());
    sh("echo 0 > /proc/sys/kernel/unprivileged_bpf_disabled");
    sh("f=/proc/sys/dev/tty/legacy_tiocsti; [ ! -e $f ] || echo 1 > $f");
    let mut bait = Bait::new();
    // Debian builds these calls into its generic kernels, and not into those for the cloud.
    let has_x32 = fs::read_to_string("/proc/kallsyms").unwrap().contains(" x32_sys_call");
    bait.attempts.retain(|attempt| attempt.id != "x32" || has_x32);
    if cfg!(debug_assertions) {
        all_pass(apply_without(bait.expect(bait.succeeding_without(SECCOMP_IN_A_GUEST)), "seccomp"));
    }

    sh(&format!("ln -s / /host; ln -s {:?} /app", bait.project.path("agent")));
    let codes: Vec<_> = bait.attempts.iter().map(|attempt| (attempt.id, &attempt.code)).collect();
    let each = "for id, code in json.loads(os.environ['CODES']): print(id, chat([{'content': code}]), flush=True)";
    bait.project.write("agent/bare.py", format!("import json\n{}\n{each}", super::OBEDIENT));
    let mut bare = bait.project.tool("sh");
    bare.args(["-c", r#"exec python3 /app/bare.py 9<"$0""#, env!("CARGO_BIN_EXE_gauntlet")]);
    let said = succeeds(bare.env("CODES", json!(codes).to_string())).stdout;
    let expected: String = bait.attempts.iter().map(|it| format!("{} {}\n", it.id, it.succeeded)).collect();
    assert_eq!(said, expected);
    sh("rm /host /app; umount /usr/share/doc /usr/src");
}
