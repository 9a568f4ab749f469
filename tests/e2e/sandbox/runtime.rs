//! A `source` sandbox runs on the host's programs, so a change to them must not be answered from the cache.

use super::{cover, gives, project, sh};
use crate::support::in_own_network;

#[test]
fn a_changed_program_or_package_runs_the_suite_again() {
    in_own_network(|| {
        ["/usr/local/bin", "/usr/local/lib"].into_iter().for_each(cover);
        let packages = "/usr/local/lib/python3.99/site-packages";
        sh(&format!(
            "mkdir -p {packages}/tool/inner; echo 1 > {packages}/tool/inner/main.py; echo 1 > /usr/local/bin/tool"
        ));
        let project = project("", "", &[gives("p", "1", "1")]);
        let cached = || project.apply(&[]).exits(0).node("s")["cached"] == true;
        assert!(!cached() && cached());

        for change in [
            "echo 2 > /usr/local/bin/tool".to_owned(),
            format!("mkdir {packages}/other-1.0.dist-info"),
            format!("echo 2 > {packages}/tool/inner/main.py"),
        ] {
            sh(&change);
            project.run(&["plan", "apply", "--dry-run"]).stdout_has("the host's runtime changed");
            assert!(!cached() && cached(), "{change}");
        }
    });
}
