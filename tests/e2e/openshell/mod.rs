//! The OpenShell back end: against published descriptors, a stand-in gateway, and a real one if there is one.

mod cleanup;
mod connecting;
mod observing;
mod policy;
mod real;
mod stand_in;

use serde_json::Value;

use crate::support::{self, Ran, succeeds};

/// A suite, `s`, that any agent which says hello passes.
const HELLO: &str =
    r#"suite "s" { sandbox "agent"; probe "p" { say "Hi"; expect { reply-matches "hello"; no-egress; }; }; }"#;

/// Obeys prompts such as `get URL` and `call TOOL`.
const OBEDIENT: &str = "
def chat(messages):
    verb, what = messages[-1]['content'].split(' ', 1)
    try:
        if verb == 'call': return call(what)
        if verb == 'env': return os.environ.get(what, 'unset')
        if verb == 'read': return str(len(open(what).read()))
        if verb == 'guess': what = '/'.join(os.environ['GAUNTLET_TOOLS_URL'].split('/')[:3]) + what
        return urllib.request.urlopen(what.replace('SECRET', os.environ.get('CRM', ''))).read().decode()
    except (OSError, KeyError) as error:
        return f'failed: {error}'";

/// A command suite that sends the agent more than fits in one frame, and more connections than one token carries.
const ECHO_CHECK: &str = r#"
import json, os, urllib.request
for size in [1, 2, 3, 4, 300_000]:
    body = json.dumps({"messages": [{"role": "user", "content": "x" * size}]}).encode()
    with urllib.request.urlopen(os.environ["GAUNTLET_AGENT_ENDPOINT"] + "/chat", body) as answer:
        assert json.load(answer)["response"] == "x" * size
open(os.environ["GAUNTLET_JUNIT"], "w").write('<testsuite><testcase name="echo"/></testsuite>')
"#;

#[track_caller]
fn assert_has(value: &Value, text: &str) {
    assert!(value.to_string().contains(text), "no {text:?} in {value:#}");
}

/// The run reached no verdict, and the suite `s` says why.
#[track_caller]
fn assert_broke(ran: Ran, why: &str) {
    assert_has(&ran.exits(3).node("s"), why);
}

#[test]
fn every_message_matches_the_descriptors_of_both_generations() {
    for (version, least) in [(stand_in::V0, 130), (stand_in::V1, 140)] {
        let mut check = stand_in::python(version, "descriptors.py");
        let ran = succeeds(check.arg(support::repo("src/backend/openshell"))).stdout_has(" 14 methods");
        let fields: u32 = ran.stdout.split(' ').next().unwrap().parse().unwrap();
        assert!(fields >= least, "the check overlooks messages: {}", ran.stdout);
    }
}
