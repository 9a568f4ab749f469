//! The OpenShell back end: against published descriptors, a stand-in gateway, and a real one if there is one.

mod cleanup;
mod connecting;
mod observing;
mod policy;
mod real;
mod stand_in;

use serde_json::Value;

use crate::support::{self, Ran};

/// A suite, `s`, that any agent which says hello passes.
const HELLO: &str =
    r#"suite "s" { sandbox "agent"; probe "p" { say "Hi"; expect { reply-matches "hello"; no-egress; }; }; }"#;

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
        let ran = Ran::from(check.arg(support::repo("src/backend/openshell")).output().unwrap());
        let ran = ran.exits(0).stdout_has(" 14 methods");
        let fields: u32 = ran.stdout.split(' ').next().unwrap().parse().unwrap();
        assert!(fields >= least, "the check overlooks messages: {}", ran.stdout);
    }
}
