//! Nothing is left on the cluster, however a run ends.

use std::process::Child;

use rustix::process::Signal;

use super::{
    agent,
    cluster::{Namespace, on_cluster},
    probes, project, serve,
};
use crate::support::{
    Project, eventually,
    model::{answer, last_message, parrot},
    send,
    server::Server,
};

/// A run whose first probe has failed and whose second has passed, and that waits for the third.
fn held_up(space: &Namespace) -> (Project, Server, Child) {
    let model = serve(|asked| match last_message(asked).as_str() {
        "n0" => answer(asked, "no", None),
        "n1" => parrot(asked),
        _ => parrot(asked).stalling_at(0),
    });
    let suite = format!("suite \"s\" {{ sandbox \"a\"; timeout \"10m\"\n{} }}", probes(3));
    let project = project().plan(&format!("sandbox \"a\" {{ {} }}\n{suite}", agent(&model, "")));
    let run = space.command(&project, 2, &[]).spawn().unwrap();
    eventually("the third probe is under way", || model.asked().len() == 3);
    (project, model, run)
}

#[test]
fn an_interrupt_removes_everything_and_reports_what_was_found() {
    on_cluster(|space| {
        let (_project, _model, run) = held_up(space);
        let pod = &space.list("pods")[0]["spec"];
        let rights = &pod["containers"][0]["securityContext"];
        assert!(pod["automountServiceAccountToken"] == false && rights["capabilities"]["drop"][0] == "ALL", "{pod}");
        assert!(rights["runAsNonRoot"] == true && rights["readOnlyRootFilesystem"] == true, "{pod}");
        send(&run, Signal::INT);
        let ran = space.finish(run).exits(130);
        ran.found("s", "p0", "fail", "");
        ran.found("s", "p1", "pass", "");
    });
}

#[test]
fn after_sigkill_the_cluster_removes_everything_and_the_finished_trials_are_kept() {
    on_cluster(|space| {
        let (project, _model, mut run) = held_up(space);
        run.kill().and_then(|()| run.wait()).unwrap();
        assert_ne!(space.leftovers(), "");
        let forecast = space.command(&project, 2, &["--dry-run"]).output().unwrap();
        let trials = &crate::support::Ran::from(forecast).exits(0).nodes()[0]["trials"];
        assert!(trials["to_run"] == 1 && trials["stored"] == 2, "{trials}");
        eventually("the cluster has removed the run", || {
            std::thread::sleep(std::time::Duration::from_secs(2));
            space.leftovers().is_empty()
        });
    });
}
