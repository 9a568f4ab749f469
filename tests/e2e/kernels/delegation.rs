//! Cgroup version 2, as systemd would delegate it to a user.

use std::{fs, path::Path};

use crate::{
    sandbox::{
        APPLY, ORDINARY, broke,
        cgroups::{HIDER, SMALL},
        gives, project, sh, wrapped,
    },
    support::{Ran, eventually},
};

const SCOPE: &str = "/sys/fs/cgroup/scope";

pub fn memory_is_held_in_a_delegated_cgroup_which_is_left_as_it_was() {
    let hider = project(SMALL, "", &[gives("hide", HIDER, "hidden")]);
    let top = hider.cache_dir().parent().unwrap().to_owned();
    sh(&format!("mkdir {SCOPE}; chown -R {ORDINARY}:{ORDINARY} {SCOPE} {top:?}"));
    let within = |then: &str, args: &[&str]| {
        let script = format!("echo $$ > {SCOPE}/cgroup.procs; {then}");
        let user = ["setpriv", "--reuid", ORDINARY, "--regid", ORDINARY, "--clear-groups"];
        Ran::from(wrapped(&hider, &[&["sh", "-ec", &script, "sh"][..], &user].concat(), args).output().unwrap())
    };

    let ran = within(r#"exec "$@""#, APPLY);
    broke(&ran, "s", &["used more than its 32.0 MiB of memory"]);
    assert_eq!(ran.node("s")["sandbox"]["limits"]["memory"], "held");
    eventually("the cgroup is as it was", || {
        let read = |file: &str| fs::read_to_string(Path::new(SCOPE).join(file)).unwrap();
        let has_children = fs::read_dir(SCOPE).unwrap().flatten().any(|entry| entry.path().is_dir());
        !has_children && read("cgroup.subtree_control").trim().is_empty() && read("cgroup.procs").is_empty()
    });

    // The shell that stays in the cgroup is not Gauntlet's to move.
    let said = within(r#""$@"; :"#, &["doctor", "native", "-o", "json"]).exits(0);
    said.stdout_has("memory-limit (sampled)").stdout_has("shares its cgroup");
}
