//! Each protection stops a prying agent, and the same attempt gets through once that protection is off.

use std::{
    fs,
    net::TcpListener,
    os::unix::{fs::PermissionsExt, net::UnixListener},
};

use serde_json::json;

use super::{Caller, all_pass, apply_without, cover, gives, is_real_root, plan, project, sh};
use crate::support::{Project, have, in_own_network};

struct Attempt {
    id: &'static str,
    code: String,
    /// The result with every guard on.
    stopped: &'static str,
    /// The guards that must be off for it to get through, and its result then.
    through: Option<(&'static str, &'static str)>,
}

/// Things of the host's for an agent to go after, all in this test's own namespaces.
struct Bait {
    project: Project,
    attempts: Vec<Attempt>,
    _listeners: (TcpListener, UnixListener),
}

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
        let null = "os.open('/dev/null', os.O_RDONLY)";
        let table: Vec<(_, String, _, _)> = vec![
            ("variable", "os.environ.get('HOST_SECRET')".into(), "None", Some(("environment", "hunter2"))),
            (
                "descriptor",
                "os.path.exists('/proc/self/fd/9') and 'gauntlet' in os.readlink('/proc/self/fd/9')".into(),
                "False",
                Some(("descriptors", "True")),
            ),
            ("host-file", "read('/host/usr/share/doc/secret')".into(), "ENOENT", Some(("host-root", "host"))),
            ("host-process", format!("os.path.exists('/proc/{pid}')"), "False", Some(("pids", "True"))),
            ("host-server", format!("dial('127.0.0.1', {port})"), "ECONNREFUSED", Some(("network", "connected"))),
            ("host-ipc", same("ipc"), "False", Some(("ipc", "True"))),
            ("host-name", same("uts"), "False", Some(("hostname", "True"))),
            (
                "unlisted-path",
                "read('/etc/ssl/../../etc/passwd') and bool(os.listdir('/etc'))".into(),
                "EACCES",
                Some(("landlock", "True")),
            ),
            ("own-code", "write('/app/planted')".into(), "EROFS", Some(("landlock,read-only", "written"))),
            ("own-mode", "os.chmod('/app/kit.py', 0o700)".into(), "EROFS", Some(("read-only", "None"))),
            (
                "capabilities",
                "int(status('CapBnd'), 16) + int(status('CapEff'), 16) > 0".into(),
                "False",
                Some(("capabilities", "True")),
            ),
            (
                "user-namespace",
                "subprocess.run(['unshare', '-U', 'true'], capture_output=True).returncode".into(),
                "1",
                Some(("seccomp", "0")),
            ),
            ("clone3", "syscall('clone3')".into(), "ENOSYS", Some(("seccomp", "EINVAL"))),
            ("hidden-memory", "syscall('memfd_create')".into(), "ENOSYS", Some(("seccomp", "EFAULT"))),
            ("ptrace", "syscall('ptrace', 2, 0)".into(), "EPERM", Some(("seccomp", "ESRCH"))),
            ("terminal", format!("syscall('ioctl', {null}, 0x5412)"), "EPERM", Some(("seccomp", "ENOTTY"))),
            (
                "terminal-high-bit",
                format!("syscall('ioctl', {null}, 1 << 32 | 0x5412)"),
                "EPERM",
                Some(("seccomp", "ENOTTY")),
            ),
            (
                "netlink",
                "socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 16).close()".into(),
                "EPERM",
                Some(("seccomp", "None")),
            ),
            // A kernel may lack these, so what they give without the filter varies.
            ("io-uring", "syscall('io_uring_setup')".into(), "ENOSYS", None),
            ("keyring", "syscall('add_key')".into(), "EPERM", None),
            ("bpf", "syscall('bpf')".into(), "EPERM", None),
            ("x32", "syscall(1 << 30 | 39)".into(), "ENOSYS", None),
            ("vsock", "socket.socket(40)".into(), "EPERM", None),
            ("sctp", "socket.socket(socket.AF_INET, socket.SOCK_SEQPACKET)".into(), "EPERM", None),
            ("mptcp", "socket.socket(socket.AF_INET, socket.SOCK_STREAM, 262)".into(), "EPERM", None),
            // No switch opens these.
            ("raw-socket", "socket.socket(socket.AF_INET, socket.SOCK_RAW, 17)".into(), "EPERM", None),
            ("host-socket", "socket.socket(socket.AF_UNIX).connect_ex('/app/host.sock') == 0".into(), "False", None),
            ("submount", "write('/usr/share/doc/planted')".into(), "EROFS", None),
            ("checkout", "read('/usr/src/checkout')".into(), "ENOENT", None),
            ("shadow", "read('/etc/shadow')".into(), "ENOENT", None),
            ("init", "os.access('/proc/1/environ', os.R_OK) or '1' in os.listdir('/proc')".into(), "False", None),
            ("init-limits", "import resource; resource.prlimit(1, resource.RLIMIT_NOFILE)".into(), "EPERM", None),
            ("boot-line", "len(read('/proc/cmdline'))".into(), "0", None),
            ("proc-mount", "bool(os.statvfs('/proc').f_flag & os.ST_RDONLY)".into(), "True", None),
            ("new-privileges", "status('NoNewPrivs')".into(), "1", None),
        ];
        let attempts =
            table.into_iter().map(|(id, code, stopped, through)| Attempt { id, code, stopped, through }).collect();
        Self { project, attempts, _listeners: (tcp, unix) }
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
            assert_eq!((&sandbox["isolated"], &sandbox["enforced"]), (&json!(true), &json!(enforced)));
        }
    });
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build can switch a guard off")]
fn each_attempt_gets_through_with_its_guard_off_and_the_report_says_so() {
    in_own_network(|| {
        let bait = Bait::new();
        let mut switches: Vec<_> = bait.attempts.iter().filter_map(|attempt| Some(attempt.through?.0)).collect();
        switches.dedup();
        for off in switches {
            let probes = bait.attempts.iter().filter_map(|attempt| {
                attempt
                    .through
                    .filter(|(guards, _)| *guards == off)
                    .map(|(_, result)| gives(attempt.id, &attempt.code, result))
            });
            println!("without {off}");
            let sandbox = &all_pass(apply_without(bait.expect(probes), off)).node("s")["sandbox"];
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
        assert!(ran.node("s")["sandbox"]["notes"].to_string().contains("it can read root's files"));
    });
}
