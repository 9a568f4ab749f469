use std::process::Command;

const INSIDE: &str = "GAUNTLET_TEST_IN_OWN_NETWORK";

/// Runs the calling test again in network and mount namespaces of its own, with only loopback, so that a broken guard
/// reaches nothing. There it is root: it may add addresses and mount over `/etc/hosts`.
pub fn in_own_network(test: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        return test();
    }
    let name = std::thread::current().name().expect("a test's thread has its name").to_owned();
    let output = Command::new("unshare")
        .args(if rustix::process::geteuid().is_root() { ["-n", "-m"] } else { ["-Urn", "-m"] })
        .args(["sh", "-c", r#"PATH="$PATH:/usr/sbin:/sbin"; ip link set lo up && exec "$@""#, "sh"])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", &name, "--nocapture"])
        .env(INSIDE, "1")
        .output()
        .expect("util-linux's unshare is installed");
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && stdout.contains("1 passed"), "{stdout}\n{stderr}");
}
