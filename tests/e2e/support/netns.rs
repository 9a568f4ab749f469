use std::process::Command;

const INSIDE: &str = "GAUNTLET_TEST_IN_OWN_NETWORK";

/// Runs the calling test again in network and mount namespaces of its own, with only loopback, so that a broken guard
/// reaches nothing. There it is root: it may add addresses and mount over `/etc/hosts`.
pub fn in_own_network(test: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        return test();
    }
    let mut unshare = Command::new("unshare");
    unshare.args(if rustix::process::geteuid().is_root() { ["-n", "-m"] } else { ["-Urn", "-m"] });
    unshare.args(["sh", "-c", r#"PATH="$PATH:/usr/sbin:/sbin"; ip link set lo up && exec "$@""#, "sh"]);
    this_test_again(unshare.env(INSIDE, "1"));
}

/// Runs the calling test as the last arguments of `wrapper`, and fails if it does.
pub fn this_test_again(wrapper: &mut Command) {
    let name = std::thread::current().name().expect("a test's thread has its name").to_owned();
    wrapper.arg(std::env::current_exe().unwrap()).args(["--exact", &name, "--nocapture"]);
    let output = wrapper.output().expect("util-linux is installed");
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && stdout.contains("1 passed"), "{stdout}\n{stderr}");
    super::skips::relay(&stderr);
}
