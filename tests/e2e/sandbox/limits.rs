//! Greedy agents, each bounded so that it would do no harm if its limit failed.

use std::path::Path;

use super::{Caller, all_pass, apply_without, broke, gives, project};
use crate::support::{Project, have};

const LIMITS: &str = r#"limits memory="96MiB" processes=24 disk="8MiB""#;

/// Starts at most 100 processes, and says whether it was refused one.
const FORK_BOMB: &str = "[fork(lambda: time.sleep(120)) for _ in range(100)] and time.sleep(WAIT)";

/// Four processes, each well within the limit by itself.
const HOGS: &str = "[fork(lambda: (b'x' * (40 << 20), time.sleep(120))) for _ in range(4)] and time.sleep(WAIT)";

/// Two paths, each well within the limit by itself.
const FILLER: &str = "write('/tmp/a', 'x' * (5 << 20)), write('/dev/shm/b', 'x' * (5 << 20))";

/// For an agent that should be stopped before it replies.
fn patient(code: &str) -> String {
    code.replace("WAIT", "100")
}

/// The greedy suite `s`, beside a suite `neighbour` that must not notice.
fn with_neighbour(code: &str, result: &str) -> Project {
    let project = project(LIMITS, "", &[gives("greedy", code, result)]);
    let calm = gives("calm", "write('/tmp/a', 'x' * (5 << 20)), subprocess.call('true')", "('written', 0)");
    let plan = format!(r#"{}suite "neighbour" {{ sandbox "agent"; trials 5; {calm} }}"#, project.read("gauntlet.kdl"));
    project.plan(&plan)
}

#[test]
fn a_fork_bomb_is_refused_its_processes() {
    for caller in Caller::all() {
        let project = with_neighbour(&patient(FORK_BOMB), "EAGAIN");
        if !caller.leaves_only_root() || super::cgroups::have_cgroups() {
            let ran = all_pass(caller.apply(&project));
            assert_eq!(ran.node("neighbour")["status"], "pass");
            assert_eq!(ran.node("s")["sandbox"]["limits"]["processes"], "held");
        }
        if caller.leaves_only_root() {
            let ran = caller.apply(&project.env("GAUNTLET_CGROUP", "off"));
            broke(&ran, "s", &["started more than its 24 processes"]);
            assert_eq!(ran.node("neighbour")["status"], "pass");
            assert_eq!(ran.node("s")["sandbox"]["limits"]["processes"], "sampled");
        }
    }
}

#[test]
fn memory_is_limited_for_the_sandbox_as_a_whole() {
    for caller in Caller::all() {
        let ran = caller.apply(&with_neighbour(&patient(HOGS), "None"));
        broke(&ran, "s", &["used more than its 96.0 MiB of memory"]);
        assert_eq!(ran.node("neighbour")["status"], "pass");
    }
}

#[test]
fn memory_counts_wherever_it_is_kept() {
    let headless = "def hog(): time.sleep(0.3); held = b'x' * (128 << 20); time.sleep(120)\n\
                    fork(lambda: (threading.Thread(target=hog).start(), syscall(93 if platform.machine() == 'aarch64' else 60)))";
    let detached = "libc.shmat.restype = ctypes.c_void_p\nfor _ in range(8):\n \
                    at = libc.shmat(libc.shmget(0, 16 << 20, 0o600), None, 0); ctypes.memset(at, 1, 16 << 20); libc.shmdt(ctypes.c_void_p(at))";
    let shared = "held = mmap.mmap(-1, 128 << 20)\nfor _ in range(128): held.write(bytes(1 << 20))";
    for code in [headless, detached, shared] {
        let ran = project(LIMITS, "", &[gives("hog", &format!("{code}\ntime.sleep(100)"), "None")]).apply(&[]);
        broke(&ran, "s", &["used more than its 96.0 MiB of memory"]);
    }
}

#[test]
fn reserved_and_shared_pages_do_not_count_against_an_agent() {
    let probes = [
        gives("reserved", "reserved = mmap.mmap(-1, 64 << 30, mmap.MAP_PRIVATE, 0); len(reserved) >> 30", "64"),
        gives(
            "forked",
            "held = b'x' * (40 << 20); [fork(lambda: time.sleep(120)) for _ in range(6)] and time.sleep(0.3)",
            "None",
        ),
    ];
    all_pass(project(LIMITS, "", &probes).apply(&[]));
}

#[test]
fn an_agent_may_have_huge_pages_though_its_forebears_have_none() {
    let are_off = format!("libc.prctl({}, 0, 0, 0, 0)", libc::PR_GET_THP_DISABLE);
    all_pass(project("", "", &[gives("huge", &are_off, "0")]).apply(&[]));
}

#[test]
fn node_and_java_run_within_modest_limits() {
    let run = |command: &str| format!("subprocess.run({command}, capture_output=True, text=True).stdout.strip()");
    let mut probes = vec![gives("python", "6 * 7", "42")];
    for (program, arguments, result) in [("node", "'-p', '6 * 7'", "42"), ("java", "'--list-modules'", "java.base")] {
        // A `source` sandbox has the host's /usr, and not the tester's PATH.
        let path = format!("/usr/bin/{program}");
        if have(&path, Path::new(&path).exists()) {
            probes.push(gives(
                program,
                &format!("{}[:{}]", run(&format!("['{program}', {arguments}]")), result.len()),
                result,
            ));
        }
    }
    all_pass(project(r#"limits memory="256MiB" processes=128"#, "", &probes).apply(&[]));
}

#[test]
fn the_disk_limit_covers_every_writable_path_and_empty_files() {
    for caller in Caller::all() {
        assert_eq!(all_pass(caller.apply(&with_neighbour(FILLER, "ENOSPC"))).node("neighbour")["status"], "pass");
    }
    all_pass(
        project(LIMITS, "", &[gives("files", "[write(f'/tmp/{n}', '') for n in range(5000)]", "ENOSPC")]).apply(&[]),
    );
}

#[test]
fn of_a_log_flood_only_the_last_lines_are_kept() {
    let flood = "[os.write(1, (b'noise ' * 170 + b'\\n') * 1024) for _ in range(64)]; os.write(2, b'last words\\n'); os._exit(7)";
    let ran = with_neighbour(flood, "").apply(&[]);
    broke(&ran, "s", &["exited with code 7", "last words"]);
    assert_eq!(ran.node("neighbour")["status"], "pass");
    assert!(ran.stdout.len() + ran.stderr.len() < 200_000);
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build can switch a guard off")]
fn each_greedy_agent_has_its_way_with_its_limit_off() {
    let cases = [
        ("processes", FORK_BOMB, "None", "process-limit"),
        ("memory", HOGS, "None", "memory-limit"),
        ("disk", FILLER, "('written', 'written')", "disk-limit"),
    ];
    for (off, code, result, protection) in cases {
        let limits = if off == "processes" { "limits processes=24" } else { LIMITS };
        let project = project(limits, "", &[gives("greedy", &code.replace("WAIT", "1"), result)]);
        let sandbox = &all_pass(apply_without(&project, off)).node("s")["sandbox"];
        assert!(sandbox["isolated"] == false && !sandbox["enforced"].to_string().contains(protection), "{sandbox}");
    }
}
