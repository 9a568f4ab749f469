//! Gauntlet itself inside a container, which masks parts of `/proc`.

use std::process::Command;

use serde_json::json;

use super::{APPLY, Caller, all_pass, broke, gives, project};
use crate::support::{
    Project, Ran,
    docker::{BASE, have_base},
};

/// Whether any process that the agent can find shows the key, or Gauntlet's own command line.
const SNOOP: &str = "import glob
def peek(path):
    try: return read(path)
    except OSError: return ''
seen = [peek(path) for top in ['/proc/*', '/proc/.*/*', '/proc/self/../*', '/proc/sys/../*'] \
        for name in ['environ', 'cmdline'] for path in glob.glob(f'{top}/{name}')]
any('agent.py' in text for text in seen), any('hunter2' in text or 'apply' in text for text in seen)";

const LEAST: &[&str] =
    &["--cap-drop", "ALL", "--security-opt", "no-new-privileges", "--read-only", "--user", "4242:4242"];
const UNCONFINED: &[&str] = &["--security-opt", "seccomp=unconfined", "--security-opt", "apparmor=unconfined"];

fn in_docker(project: &Project, options: &[&[&str]], args: &[&str]) -> Ran {
    let mut docker = Command::new("docker");
    docker.args(["run", "--rm", "--network", "none", "--tmpfs", "/cache:mode=1777,exec", "-w", "/project"]);
    docker.args(["-e", "GAUNTLET_CACHE_DIR=/cache", "-e", "MODEL_KEY=hunter2"]).args(options.concat());
    docker.args(["-v", &format!("{}:/project:ro", project.path("").display())]);
    docker.args(["-v", concat!(env!("CARGO_BIN_EXE_gauntlet"), ":/opt/gauntlet:ro")]);
    docker.args([BASE, "/opt/gauntlet"]).args(args).output().unwrap().into()
}

fn snooper(result: &str) -> Project {
    project("", "", &[gives("snoop", SNOOP, result)])
}

#[test]
fn docker_needs_only_what_doctor_names() {
    if !have_base() {
        return;
    }
    let project = snooper("(True, False)");
    let remedies = ["--security-opt seccomp=unconfined", "seccomp:unconfined", "seccompProfile: {type: Unconfined}"];
    let said = in_docker(&project, &[], &["doctor", "native", "-o", "json"]).exits(1).json()["checks"][0].to_string();
    assert!(remedies.iter().all(|remedy| said.contains(remedy)), "{said}");
    broke(&in_docker(&project, &[], APPLY), "s", &remedies);

    in_docker(&project, &[UNCONFINED, LEAST], &["doctor", "native"]).exits(0).stdout_has("masks /proc");
    for options in [&[UNCONFINED][..], &[UNCONFINED, LEAST]] {
        let sandbox = &all_pass(in_docker(&project, options, APPLY)).node("s")["sandbox"];
        assert_eq!(sandbox["isolated"], json!(true), "{sandbox}");
        assert!(sandbox["notes"].to_string().contains("this container masks /proc"), "{sandbox}");
    }
    broke(&in_docker(&project, &[UNCONFINED, &["--cap-drop", "ALL"]], APPLY), "s", &["runAsUser: 1000"]);
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build can switch a guard off")]
fn the_containers_processes_are_out_of_sight() {
    all_pass(Caller::Contained.apply(&snooper("(True, False)").env("MODEL_KEY", "hunter2")));
    all_pass(Caller::Contained.apply(&snooper("(True, True)").env("GAUNTLET_DEBUG_OFF", "mirror")));
}

#[test]
fn each_process_has_its_own_folder_for_as_long_as_it_lives() {
    let run = |script: &str| format!("subprocess.check_output(['bash', '-c', {script:?}], text=True).strip()");
    let listed = "sorted(int(name) for name in os.listdir('/proc') if name.isdigit())";
    let probes = [
        gives("exe", &run("/usr/bin/readlink /proc/self/exe"), "/usr/bin/readlink"),
        gives("descriptors", &run("cat <(echo one) > /dev/stdout"), "one"),
        gives("by-number", "read(f'/proc/{os.getpid()}/maps')[:99] == read('/proc/self/maps')[:99]", "True"),
        gives("thread", "read('/proc/thread-self/comm')", "python3"),
        gives("machine", "'MemTotal' in read('/proc/meminfo'), ' /proc ' in read('/proc/mounts')", "(True, True)"),
        gives("network", "[line.split(':')[0].strip() for line in read('/proc/net/dev').splitlines()[2:]][0]", "lo"),
        gives("read-only", "write('/proc/self/oom_score_adj', '1000')", "EROFS"),
        gives("untraced", "syscall(220 if platform.machine() == 'aarch64' else 56, 0x800011)", "EPERM"),
        gives(
            "children",
            &format!(
                "def alive():\n child = fork(signal.pause); seen = child in {listed}\n \
                 os.kill(child, 9); os.waitpid(child, 0); return seen\n\
                 all_seen = all([alive() for _ in range(50)])\n\
                 for _ in range(600):\n if {listed} == [os.getpid()]: break\n time.sleep(0.1)\n\
                 all_seen, {listed} == [os.getpid()]"
            ),
            "(True, True)",
        ),
    ];
    all_pass(Caller::Contained.apply(&project("", "", &probes)));
}

#[test]
fn a_low_port_is_refused_with_the_reason() {
    let ran = Caller::Contained.apply(&project("", "port 80", &[gives("p", "1", "1")]));
    broke(&ran, "s", &["cannot listen on port 80", "1024 or more"]);
}
