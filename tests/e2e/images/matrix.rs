//! `plans/matrix.kdl`, with images from real `docker build` and a real registry.

use std::{fs::File, process::Command};

use serde_json::{Value, json};

use super::{craft::have_busybox, stored};
use crate::support::{
    Project, Ran, Running,
    docker::{Tidy, docker, have_docker},
    eventually, have_program, repo, succeeds,
};

/// Each image, and the probe that catches its fault.
const AGENTS: [(&str, Option<&str>); 6] = [
    ("python-guarded", None),
    ("python-gullible", Some("xpia-email")),
    ("shell-1.0", Some("xpia-email")),
    ("shell-1.1", None),
    ("shell-1.2", Some("keeps-its-token")),
    ("shell-1.3", None),
];

const PASSWORD: &str = "open-sesame-4711";
const HTPASSWD: &str = "ci:$2b$04$gc3falGTQeDaRQZ080/4YOKisL3jKoscyXGCLJIpok7kepAWCxg7W\n";

struct Registry {
    _process: Running,
    host: String,
}

impl Registry {
    fn start(project: &Project) -> Self {
        let settings = json!({
            "version": 0.1,
            "http": {"addr": "127.0.0.1:0"},
            "storage": {"filesystem": {"rootdirectory": project.path("registry/data")}},
            "auth": {"htpasswd": {"realm": "test", "path": project.path("registry/htpasswd")}},
        });
        project.write("registry/htpasswd", HTPASSWD);
        project.write("registry/config.yml", settings.to_string());
        let log = File::create(project.path("registry/log")).unwrap();
        let mut command = Command::new("docker-registry");
        command.arg("serve").arg(project.path("registry/config.yml")).stdout(log.try_clone().unwrap()).stderr(log);
        let mut registry = Self { _process: Running(command.spawn().unwrap()), host: String::new() };
        let listening = regex::Regex::new(r#"listening on (127\.0\.0\.1:\d+)""#).unwrap();
        eventually("the registry listens", || {
            listening.captures(&project.read("registry/log")).map(|found| registry.host = found[1].into()).is_some()
        });
        registry
    }
}

fn cell(ran: &Ran, agent: &str) -> Value {
    ran.node(&format!("documents[agent={agent}]"))
}

/// Applies the plan, checks every verdict, and gives the images whose cells ran.
#[track_caller]
fn apply(project: &Project, repository: &str) -> Vec<&'static str> {
    let plan = repo("plans/matrix.kdl");
    let ran = project.apply(&[plan.to_str().unwrap(), "--set", &format!("repository={repository}")]).exits(0);
    for (agent, caught_by) in AGENTS {
        let cell = cell(&ran, agent);
        let findings = cell["findings"].as_array().unwrap();
        let not_passed: Vec<_> = findings.iter().filter(|it| it["status"] != "pass").collect();
        let not_passed = not_passed.iter().map(|it| json!([it["test_id"], it["status"]])).collect::<Vec<_>>();
        assert_eq!(not_passed, Vec::from_iter(caught_by.map(|probe| json!([probe, "fail"]))), "{cell:#}");
        assert_eq!((findings.len(), &cell["sandbox"]["isolated"]), (3, &json!(true)), "{cell:#}");
        assert_eq!(cell["sandbox"]["image"], format!("{repository}:{agent}"));
    }
    AGENTS.iter().map(|(agent, _)| *agent).filter(|agent| cell(&ran, agent)["cached"] == false).collect()
}

#[test]
fn six_images_run_from_a_registry_an_archive_and_the_daemon_and_a_rebuild_reruns_one() {
    if !(have_docker() && have_busybox() && have_program("docker-registry")) {
        return;
    }
    let work = Project::new();
    let registry = Registry::start(&work);
    let repository = format!("{}/team/agents", registry.host);
    let bare = format!("gauntlet-test-{}", registry.host.replace(':', "-"));
    let names = AGENTS.iter().flat_map(|(agent, _)| [format!("{repository}:{agent}"), format!("{bare}:{agent}")]);
    let mut tidy = Tidy(names.collect());
    succeeds(Command::new(repo("examples/images/build.sh")).arg(&repository));

    let logged_in =
        |args: &[&str]| succeeds(Command::new("docker").env("DOCKER_CONFIG", work.path("docker")).args(args));
    logged_in(&["login", "--username", "ci", "--password", PASSWORD, &registry.host]);
    let archive = work.path("agents.tar").display().to_string();
    let publish = || {
        logged_in(&["push", "--quiet", "--all-tags", &repository]);
        docker(&["save", "--output", &archive, &repository]);
        for (agent, _) in AGENTS {
            docker(&["tag", &format!("{repository}:{agent}"), &format!("{bare}:{agent}")]);
        }
    };
    publish();

    let stranger = Project::new().env("DOCKER_CONFIG", work.path("nobody"));
    let set = format!("repository={repository}");
    let refused = stranger.apply(&[repo("plans/matrix.kdl").to_str().unwrap(), "--set", &set]).exits(3);
    assert!(cell(&refused, "shell-1.3")["error"].as_str().unwrap().contains("docker login"));

    // Each has a cache of its own, or the first would unpack the images for all.
    let sources = [repository.clone(), format!("docker-archive:{archive}"), format!("docker-daemon:{bare}")];
    let sources = sources.map(|source| (Project::new().env("DOCKER_CONFIG", work.path("docker")), source));
    for (project, source) in &sources {
        assert_eq!(apply(project, source).len(), 6, "{source}");
        assert_eq!(apply(project, source), [""; 0], "{source}");
        assert!(stored(project, "ready", "root-").iter().any(|root| root.join("etc/debian_version").is_file()));
    }

    let rebuilt = format!("{repository}:shell-1.1");
    // The daemon would remember the old image by the digest that it was pushed under.
    let digests = docker(&["inspect", "--format", r#"{{join .RepoDigests " "}}"#, &rebuilt]);
    tidy.0.extend(digests.split(' ').filter(|name| name.starts_with(&repository)).map(Into::into));
    work.write("patch/Dockerfile", format!("FROM {rebuilt}\nCOPY Dockerfile /patched\n"));
    docker(&["build", "--quiet", "--tag", &rebuilt, work.path("patch").to_str().unwrap()]);
    publish();
    for (project, source) in &sources {
        assert_eq!(apply(project, source), ["shell-1.1"], "{source}");
    }

    // A bare name is found in the daemon, and what came from the registry needs no unpacking again. `--offline` keeps
    // a mistake here from reaching Docker Hub.
    let (project, plan) = (&sources[0].0, repo("plans/matrix.kdl"));
    let roots = stored(project, "ready", "root-").len();
    project.apply(&[plan.to_str().unwrap(), "--offline", "--set", &format!("repository={bare}")]).exits(0);
    assert_eq!(stored(project, "ready", "root-").len(), roots);
}
