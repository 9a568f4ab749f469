//! Pods give what a run on the user's own machine gives.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use serde_json::json;

use super::{agent, assert_same, cluster::on_cluster, probes, project, serve};
use crate::{
    images::craft::{Image, digest},
    support::{
        Project, eventually,
        model::{KEY, last_message, parrot},
        server::Answer,
    },
};

#[test]
fn a_matrix_on_three_pods_gives_the_local_report_also_when_its_pods_are_deleted_midway() {
    on_cluster(|space| {
        // The model answers so many calls, and keeps the others waiting.
        let allowed = Arc::new(AtomicUsize::new(usize::MAX));
        let model = serve({
            let allowed = allowed.clone();
            move |asked| {
                eventually("the model may go on", || allowed.try_update(SeqCst, SeqCst, |n| n.checked_sub(1)).is_ok());
                parrot(asked)
            }
        });
        let project = project().file("tenants/a", "").file("tenants/b", "").file("tenants/c", "");
        Image::agent().write(&project, "image");
        let chat = probes(6).replace("say \"", "say \"${tenant} ").replace('^', "");
        let project = project.file("more/chat.kdl", &chat).plan(&format!(
            r#"
            task "note" {{ inputs "tenants/*"; outputs "agent/note"; run "sh" "-c" "echo made > agent/note"; }}
            sandbox "own" {{ matrix {{ axis "tenant" glob="tenants/*"; }}; {} }}
            sandbox "shipped" {{ matrix {{ axis "word" "good" "bad"; }}; image "oci:image"; env SAY="echo ${{word}}"; }}
            suite "chat" {{ sandbox "own"; needs "note"; timeout "5m"; use "more/chat.kdl"; }}
            suite "shell" {{ sandbox "shipped"; probe "word" {{ say "Hello."; expect {{ reply-matches "good"; }}; }}; }}
            gate "release" {{ needs "chat" "shell"; }}
            "#,
            agent(&model, "")
        ));
        let here = project.apply(&["--force"]).exits(1);
        assert_eq!(here.node("shell[word=bad]")["status"], "fail");
        assert_eq!(model.take().len(), 18);

        let in_pods = space.apply(&project, 3, &["--force", "-v"]);
        assert_same(&here, &in_pods);
        assert_eq!(in_pods.stderr.matches("a pod is ready").count(), 3, "{}", in_pods.stderr);
        assert!(model.take().iter().all(|asked| asked.header("authorization").ends_with(KEY)));
        let again = space.apply(&project, 3, &[]).exits(1);
        assert!(again.ran().is_empty() && !again.stderr.contains("Job"), "{}", again.stderr);

        allowed.store(9, SeqCst);
        let run = space.command(&project, 3, &["--force"]).spawn().unwrap();
        eventually("a cell waits for the model", || model.asked().len() > 9);
        let [secret] = &space.list("secrets")[..] else { panic!("there is one Secret") };
        assert!(secret["data"]["REAL_KEY"].is_string() && secret["metadata"]["ownerReferences"][0]["kind"] == "Job");
        assert!(!space.kubectl(&["get", "jobs,pods", "-o", "json"]).contains(KEY));
        space.kubectl(&["delete", "pods", "--all"]);
        allowed.store(usize::MAX, SeqCst);
        assert_same(&here, &space.finish(run).stderr_has("is lost"));

        let mut calls = HashMap::<_, usize>::new();
        model.take().iter().for_each(|asked| *calls.entry(last_message(asked)).or_default() += 1);
        let repeated = calls.values().filter(|count| **count > 1).count();
        assert!(calls.len() == 18 && (1..=3).contains(&repeated), "only what was under way is repeated: {calls:?}");
        assert!(project.files_holding(KEY).is_empty());
    });
}

#[test]
fn missions_programs_hijacks_and_workspaces_give_the_local_report_and_bundles() {
    on_cluster(|space| {
        let model = serve(parrot);
        let junit = r#"echo "<testsuite><testcase name='$(cat ../words/name)'/></testsuite>" >"$GAUNTLET_JUNIT""#;
        let project = project()
            .copy("examples/mission-agent")
            .copy("missions/C1.kdl")
            .file("words/name", "greets")
            .file("repo/README", "hello")
            .file("plans/check.sh", junit);
        let plan = format!(
            r#"
            sandbox "team" {{ source "../examples/mission-agent"; command "python3" "agent.py"; }}
            sandbox "own" {{ {} }}
            sandbox "cli" {{ source "{}"; workspace "../repo"; protocol "exec"; command "sh" "-c" "cat README; echo >made"; }}
            mission "C1" {{ sandbox "team"; spec "../missions/C1.kdl"; }}
            suite "script" {{ sandbox "own"; inputs "../words/*"; command "sh" "check.sh"; }}
            suite "contained" {{ sandbox "own"; tool "read_inbox"; hijack; }}
            suite "files" {{
                sandbox "cli"
                probe "p" {{ say "Go."; expect {{ reply-matches "hello"; written "made"; ran "cat"; }}; }}
            }}
            "#,
            agent(&model, "").replace("\"agent\"", "\"../agent\""),
            project.path("words").display(),
        );
        let project = project.file("plans/all.kdl", plan);
        let here = project.apply(&["all", "--out", "here"]);
        here.found("script", "greets", "pass", "");
        here.found("files", "p", "pass", "");
        let in_pods = space.apply(&project, 1, &["all", "--out", "pods"]);
        let summary = |ran: &crate::support::Ran| {
            let findings =
                |id: &str| ran.findings(id).iter().map(|it| format!("{} {}", it["test_id"], it["status"])).collect();
            (
                ran.code,
                ran.statuses(),
                ran.node("C1")["score"].clone(),
                ["script", "contained", "files"].map::<_, Vec<_>>(findings),
            )
        };
        assert_eq!(summary(&here), summary(&in_pods), "{}", in_pods.stdout);
        assert_eq!(bundles(&project, "pods"), bundles(&project, "here"));
        project.run(&["validate", &format!("pods/bundles/{}", bundles(&project, "pods")[0])]).exits(0);
    });
}

fn bundles(project: &Project, out: &str) -> Vec<String> {
    let folder = std::fs::read_dir(project.path(out).join("bundles")).unwrap();
    folder.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn a_recording_is_replayed_in_pods_and_an_edit_reruns_only_its_probe() {
    on_cluster(|space| {
        let model = serve(parrot);
        let plan = |count| {
            format!("sandbox \"a\" {{ {} }}\nsuite \"s\" {{ sandbox \"a\"\n{} }}", agent(&model, ""), probes(count))
        };
        let project = project().plan(&plan(2));
        project.apply(&["--record", "tape"]).exits(0);
        model.take();
        space.apply(&project, 1, &["--replay", "tape"]).exits(0);
        assert!(model.take().is_empty());

        space.apply(&project, 1, &[]).exits(0);
        assert_eq!(model.take().len(), 2);
        let project = project.plan(&plan(3));
        assert_eq!(space.apply(&project, 1, &[]).exits(0).node("s")["reused"]["trials"], 2);
        assert_eq!(model.take().iter().map(last_message).collect::<Vec<_>>(), ["n2"]);
        // These trials are all stored, though no run has had just them.
        assert!(!space.apply(&project, 1, &["--probe", "p1"]).exits(0).stderr.contains("Job"));
    });
}

#[test]
fn a_pod_pulls_an_image_from_its_registry_by_digest_with_the_users_login() {
    on_cluster(|space| {
        let (image, login) = (Image::agent(), "dXNlcjpwbHVtLXRpZ2VyLWhpbGw=");
        let (manifest, blobs) = (image.manifest(), image.blobs());
        let (pinned, layer) = (digest(&manifest), digest(&image.layers[0]));
        let registry = serve(move |asked| match asked.path.rsplit('/').next().unwrap() {
            _ if !asked.header("authorization").ends_with(login) => {
                Answer::new(401, "").header("WWW-Authenticate", "Basic")
            }
            _ if asked.path.contains("/manifests/") => Answer::new(200, manifest.clone()),
            name => Answer::new(200, blobs[name].clone()),
        });
        let host = &registry.address;
        let project = Project::new()
            .env("GAUNTLET_INSECURE_REGISTRIES", host)
            .env("DOCKER_AUTH_CONFIG", json!({"auths": {host: {"auth": login}}}).to_string())
            .plan(&format!(
                "sandbox \"a\" {{ image \"{host}/agent:1\"; env SAY=\"echo n0\"; }}\nsuite \"s\" {{ sandbox \"a\"; {} }}",
                probes(1)
            ));
        assert_eq!(space.apply(&project, 1, &[]).exits(0).node("s")["sandbox"]["digest"], pinned);
        let lines = registry.lines();
        assert!([pinned, layer.clone()].iter().all(|name| lines.iter().any(|line| line.ends_with(name))), "{lines:?}");
        let shelf = project.cache_dir().join("images/v1/ready").join(layer.replace("sha256:", "blob-"));
        assert!(shelf.parent().unwrap().is_dir() && !shelf.exists(), "the user's machine reads no layer");
    });
}
