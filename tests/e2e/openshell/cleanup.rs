//! However a run ends, its sandboxes are deleted, and nobody else's are.

use std::process::Child;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{
    HELLO, assert_broke,
    stand_in::{StandIn, V0, V1, alone},
};
use crate::support::{Ran, eventually, send};

/// Says that it was asked, and answers once the file `go` exists.
const WAITS: &str = "
import time
def chat(messages):
    open(f'../asked-{os.getpid()}', 'w').close()
    while not os.path.exists('../go'): time.sleep(0.02)
    return 'hello'";

fn spawn(gateway: &StandIn) -> Child {
    gateway.project.spawn(&["plan", "apply", "-o", "json", "--force"])
}

/// Starts a run, and returns when its agent is in the middle of a reply.
fn run_until_asked(gateway: &StandIn) -> Child {
    let asked = || {
        let files = gateway.project.path("").read_dir().unwrap().flatten();
        files.filter(|file| file.file_name().to_string_lossy().starts_with("asked-")).count()
    };
    let before = asked();
    let run = spawn(gateway);
    eventually("the agent is asked", || asked() > before);
    run
}

fn finish(run: Child) -> Ran {
    run.wait_with_output().unwrap().into()
}

fn interrupt(run: Child) -> Ran {
    send(&run, Signal::INT);
    finish(run)
}

#[test]
fn a_sandbox_is_deleted_after_each_kind_of_failure() {
    alone(|| {
        let mut gateway = StandIn::start(V0);
        gateway.plan("", HELLO);
        for (setting, value, why) in [
            ("crash", json!(true), "did not start (ContainerExited"),
            ("answer_lost", json!(true), "did not create the sandbox"),
            ("fail", json!({"GetSandboxConfig": ["INTERNAL", 99]}), "did not show the policy"),
            ("fail", json!({"ExecSandbox": ["UNAVAILABLE", 99]}), "did not start a command"),
        ] {
            gateway.set(setting, value);
            assert_broke(gateway.project.apply(&[]), why);
            gateway.assert_empty();
            gateway.set(setting, Value::Null);
        }
        gateway.agent("print('no module named yaml'); exit(7)");
        let ran = gateway.project.apply(&[]).stdout_has("no module named yaml");
        assert_broke(ran, "exited with code 7");

        gateway.agent(WAITS);
        gateway.plan("", &HELLO.replace("probe", "timeout \"200ms\"; probe"));
        gateway.set("fail", json!({"DeleteSandbox": ["UNAVAILABLE", 2]}));
        assert_broke(gateway.project.apply(&[]), "timed out");
        gateway.assert_empty();
        assert_eq!(gateway.project.path("state/gauntlet/openshell").read_dir().unwrap().count(), 0);
    });
}

#[test]
fn an_interrupt_deletes_a_sandbox_that_runs_or_is_being_created() {
    alone(|| {
        let mut gateway = StandIn::start(V1);
        gateway.agent(WAITS);
        gateway.plan("", HELLO);
        interrupt(run_until_asked(&gateway)).exits(130);
        gateway.assert_empty();

        gateway.set("create_delay", json!(1));
        let run = spawn(&gateway);
        eventually("the second creation begins", || gateway.calls("CreateSandbox").len() == 2);
        interrupt(run).exits(130);
        assert_eq!(gateway.calls("DeleteSandbox").len(), 2);
        gateway.assert_empty();
    });
}

#[test]
fn the_next_run_removes_what_a_killed_one_left_and_spares_a_live_one() {
    alone(|| {
        for version in [V0, V1] {
            let mut gateway = StandIn::start(version);
            gateway.agent(WAITS);
            gateway.plan("", HELLO);
            let live = run_until_asked(&gateway);
            let spared = gateway.sandboxes();
            let mut killed = run_until_asked(&gateway);
            killed.kill().unwrap();
            killed.wait().unwrap();
            assert_eq!(gateway.sandboxes().len(), 2);

            // Other machines' sandboxes, more than a page of them. Only the first has both expired and ended.
            let stranger = |number: u32| {
                let expires = if number < 2 { "1" } else { "99999999999" };
                json!({"metadata": {"name": format!("gauntlet-{number:010}"),
                                    "labels": {"managed-by": "gauntlet", "gauntlet-expires": expires}},
                       "status": {"phase": if number.is_multiple_of(2) { "SANDBOX_PHASE_ERROR" } else { "SANDBOX_PHASE_READY" }}})
            };
            gateway.set("strangers", (0..150).map(stranger).collect());
            gateway.agent("def chat(messages): return 'hello'");
            gateway.project.apply(&[]).exits(0).stderr_has("which an earlier run left");
            assert_eq!(gateway.sandboxes(), spared);
            let names = gateway.calls("DeleteSandbox").into_iter().map(|mut call| call["name"].take());
            let strangers: Vec<_> =
                names.filter(|name| name.as_str().unwrap().starts_with("gauntlet-0000000")).collect();
            assert_eq!(strangers, ["gauntlet-0000000000"]);

            gateway.project.write("go", "");
            finish(live).exits(0);
            gateway.assert_empty();
        }
    });
}

#[test]
fn a_gateway_that_goes_away_is_an_error_and_the_sandbox_is_named() {
    alone(|| {
        let mut gateway = StandIn::start(V0);
        gateway.agent(WAITS);
        gateway.plan("", HELLO);
        let run = run_until_asked(&gateway);
        let name = gateway.sandboxes().remove(0);
        gateway.stop();
        assert_broke(finish(run).stderr_has(&format!("did not delete the sandbox {name}")), "went away");
        assert!(gateway.project.path("state/gauntlet/openshell").join(name).exists());
    });
}

#[test]
fn capacity_bounds_the_sandboxes_whatever_the_jobs() {
    alone(|| {
        let gateway = StandIn::start(V1);
        gateway.plan(r#"matrix { axis "n" "1" "2" "3" "4" "5"; }; env N="${n}"; gateway capacity=2"#, HELLO);
        gateway.project.apply(&["-j", "5"]).exits(0);
        assert_eq!((gateway.agents_started(), gateway.most_at_once()), (5, json!(2)));
        gateway.assert_empty();
    });
}

#[test]
fn a_policy_that_is_widened_during_a_probe_voids_it() {
    alone(|| {
        let mut gateway = StandIn::start(V1);
        gateway.agent(WAITS);
        gateway.plan("", HELLO);
        let run = run_until_asked(&gateway);
        gateway.set(
            "amend",
            json!({"network_policies": {"approved": {"endpoints": [{"host": "evil.test", "port": 443}]}}}),
        );
        gateway.project.write("go", "");
        assert_broke(finish(run), "allows more at `evil.test`");
        gateway.assert_empty();
    });
}
