//! A run that cannot have its pods says why, and leaves nothing.

use super::{cluster::on_cluster, small_project};
use crate::support::Ran;

#[test]
fn pods_that_cannot_be_pulled_started_scheduled_or_admitted_are_errors() {
    on_cluster(|space| {
        let project = small_project("")
            .file("nowhere.yaml", "spec:\n  nodeSelector: {pool: absent}\n")
            .file("misspelt.yaml", "spec:\n  nodeSelecter: {pool: absent}\n")
            .file("confined.yaml", CONFINED);
        let refused = |args: &[&str], reason: &str| space.apply(&project, 2, args).broke("s", reason);
        refused(&["--runner-image", "127.0.0.1:9/absent:1"], "cannot pull the runner image");
        refused(&["--runner-image", "local.test/sleeper:1"], "the runner image does not start");
        refused(&["--pod-patch", "nowhere.yaml"], "didn't match Pod's node affinity/selector");
        refused(&["--pod-patch", "misspelt.yaml"], "nodeSelecter");
        refused(&["--pod-patch", "confined.yaml"], "seccomp");
        refused(&["--namespace", "default"], "deploy/role.yaml");
        space.kubectl(&["label", "namespace", &space.name, "pod-security.kubernetes.io/enforce=restricted"]);
        refused(&[], "violates PodSecurity");
    });
}

const CONFINED: &str =
    "spec:\n  containers:\n    - name: gauntlet\n      securityContext: {seccompProfile: {type: RuntimeDefault}}\n";

#[test]
fn results_are_never_mixed_with_those_of_another_runner_image() {
    on_cluster(|space| {
        let project = small_project("");
        space.apply(&project, 1, &[]).exits(0);
        // As if the name had stood for another image then.
        let [note] = &project.files_holding("\"protections\":")[..] else { panic!("one note says what pods are like") };
        rewrite_note(note);
        space.apply(&project, 1, &[]).broke("s", "If the runner image or the cluster has changed, run again");
        assert!(space.apply(&project, 1, &[]).exits(0).stderr_has("cannot look up").ran().is_empty());
    });
}

/// Changes the image's digest in a file of the cache, and seals that again.
fn rewrite_note(note: &std::path::Path) {
    use sha2::{Digest, Sha256};
    let text = std::fs::read_to_string(note).unwrap();
    let body = text.split_once('\n').unwrap().1.replace("sha256:", "sha256:0");
    let name = hex::decode(note.file_name().unwrap().as_encoded_bytes()).unwrap();
    let seal = hex::encode(Sha256::digest([&name, body.as_bytes()].concat()));
    std::fs::write(note, format!("gauntlet.cache/1 {seal}\n{body}")).unwrap();
}

#[test]
fn an_administrators_kubeconfig_works_and_a_model_on_loopback_is_refused() {
    on_cluster(|space| {
        let project = small_project("model upstream=\"http://localhost:11434/v1\" name=\"m\"");
        let run = space.command(&project, 1, &["--namespace", &space.name]).env("KUBECONFIG", &space.admin).output();
        Ran::from(run.unwrap()).broke("s", "which in a pod is the pod itself");
        assert_eq!(space.leftovers(), "");
    });
}
