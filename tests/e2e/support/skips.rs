//! Tests that need what a machine may lack. The harness counts a skipped test as passed, so the run ends with their list.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Write,
    sync::{Mutex, Once},
};

/// By what is missing, the tests that were skipped for want of it.
static SKIPPED: Mutex<BTreeMap<String, BTreeSet<String>>> = Mutex::new(BTreeMap::new());

/// Whether a test can go on. Without `what` it skips loudly on a laptop, and fails in CI.
#[must_use]
pub fn have(what: &str, present: bool) -> bool {
    summarise_at_exit();
    if !present {
        assert!(std::env::var_os("CI").is_none(), "CI must have {what}");
        skip(what);
    }
    present
}

/// Says that the test is skipped for want of `what`.
pub fn skip(what: &str) {
    summarise_at_exit();
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    say(&format!("SKIPPED {test}: it needs {what}\n"));
    SKIPPED.lock().unwrap().entry(what.to_owned()).or_default().insert(test);
}

/// Like [`have`], for a program on `PATH`.
#[must_use]
pub fn have_program(name: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    have(name, std::env::split_paths(&path).any(|dir| dir.join(name).is_file()))
}

/// Skips the calling test if the copy of it that wrote this `stderr`, in another process, was skipped.
pub fn relay(stderr: &str) {
    let skips = stderr.lines().filter_map(|line| line.strip_prefix("SKIPPED ")?.split_once(": it needs "));
    skips.for_each(|(_, what)| skip(what));
}

/// Writes past the harness, which would swallow an `eprintln!`.
fn say(text: &str) {
    _ = std::io::stderr().write_all(text.as_bytes());
}

/// The harness has no hook for the end of a run.
#[allow(unsafe_code)]
fn summarise_at_exit() {
    extern "C" fn summarise() {
        say(&summary(&SKIPPED.lock().unwrap()));
    }
    static ONCE: Once = Once::new();
    // SAFETY: `summarise` lasts as long as the process, uses only statics that are never dropped, and does not exit.
    ONCE.call_once(|| assert_eq!(unsafe { libc::atexit(summarise) }, 0));
}

fn summary(skipped: &BTreeMap<String, BTreeSet<String>>) -> String {
    let heading = match skipped.values().flatten().collect::<BTreeSet<_>>().len() {
        0 => return "No test was skipped.\n".into(),
        1 => "1 test that is counted as passed was skipped".into(),
        count => format!("{count} tests that are counted as passed were skipped"),
    };
    let reasons: String =
        skipped.iter().map(|(what, tests)| format!("{:5} for want of {what}\n", tests.len())).collect();
    format!("{heading}:\n{reasons}`.ci/run` installs the tools that are missing.\n")
}

mod tests {
    use std::process::Command;

    use super::*;
    use crate::support::{Ran, in_own_network};

    /// Names what the test below lacks, when it is run by the one after it.
    const LACKS: &str = "GAUNTLET_TEST_LACKS";

    #[test]
    fn a_test_goes_on_only_with_what_it_needs_in_its_own_network_too() {
        in_own_network(|| match std::env::var(LACKS) {
            Ok(program) => assert!(!have_program(&program)),
            Err(_) => assert!(have_program("sh")),
        });
    }

    #[test]
    fn a_run_ends_with_how_many_tests_were_skipped_and_why() {
        let run = |filter: &str, variables: &[(&str, &str)]| {
            let mut tests = Command::new(std::env::current_exe().unwrap());
            Ran::from(tests.arg(filter).env_remove("CI").envs(variables.iter().copied()).output().unwrap())
        };
        let ends = |ran: Ran, ending: &str| assert!(ran.stderr.ends_with(ending), "{}", ran.stderr);
        let remedy = "`.ci/run` installs the tools that are missing.\n";

        let reasons = "    2 for want of actionlint\n";
        let ending = format!("2 tests that are counted as passed were skipped:\n{reasons}{remedy}");
        ends(run("ci::actionlint_passes", &[("PATH", "")]).exits(0), &ending);
        let ending = format!("1 test that is counted as passed was skipped:\n    1 for want of absent-tool\n{remedy}");
        ends(run("only_with_what_it_needs", &[(LACKS, "absent-tool")]).exits(0), &ending);

        let in_ci = run("ci::actionlint_passes", &[("PATH", ""), ("CI", "true")]);
        ends(in_ci.exits(101).stdout_has("CI must have actionlint"), "No test was skipped.\n");
    }
}
