//! Pulling from a stand-in registry, which can misbehave as a real one will not on request.

use std::{
    collections::BTreeMap,
    fs,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
};

use serde_json::json;

use super::{
    broke,
    craft::{Image, Tar, digest, have_busybox},
    plan, plan_for, stored,
};
use crate::support::{
    Project, Ran, eventually,
    server::{Answer, LOOPBACK, Request, Server},
};

/// What a registry holds, by tag and by digest.
#[derive(Clone, Default)]
struct Contents(Arc<Mutex<BTreeMap<String, Vec<u8>>>>);

impl Contents {
    fn of(image: &Image) -> Self {
        let contents = Self::default();
        contents.push("latest", image);
        contents
    }

    fn push(&self, tag: &str, image: &Image) {
        self.0.lock().unwrap().extend(image.blobs());
        self.put(tag, image.manifest());
    }

    fn put(&self, name: &str, bytes: Vec<u8>) {
        self.0.lock().unwrap().extend([(digest(&bytes), bytes.clone()), (name.to_owned(), bytes)]);
    }

    fn answer(&self, request: &Request) -> Answer {
        let Some(bytes) = self.0.lock().unwrap().get(request.path.rsplit('/').next().unwrap()).cloned() else {
            return Answer::new(404, "");
        };
        match request.header("range").strip_prefix("bytes=") {
            Some(range) => Answer::new(206, &bytes[range.trim_end_matches('-').parse().unwrap()..]),
            None => Answer::new(200, &bytes[..]).header("Docker-Content-Digest", digest(&bytes)),
        }
    }

    fn serve(&self) -> Server {
        let contents = self.clone();
        Server::start(move |request| contents.answer(request))
    }
}

fn project_for(registry: &Server) -> Project {
    let project = Project::new().plan(&plan_for(&format!("{}/team/agent", registry.address)));
    let config = project.path("docker");
    project.env("DOCKER_CONFIG", config)
}

fn asking_for(requests: &[Request], bytes: &[u8]) -> Vec<Request> {
    let digest = digest(bytes);
    requests.iter().filter(|request| request.path.ends_with(&digest)).cloned().collect()
}

/// A registry that wants a token from `/token`, which `admits` guards, and keeps its blobs on another server.
fn with_tokens(contents: &Contents, storage: &Server, admits: fn(&Request) -> bool) -> Server {
    let (contents, storage) = (contents.clone(), storage.address.clone());
    Server::start(move |request| match request.path.as_str() {
        path if path.starts_with("/token") && admits(request) => Answer::new(200, r#"{"access_token": "granted"}"#),
        path if path.starts_with("/token") => Answer::new(401, ""),
        _ if request.header("authorization") != "Bearer granted" => Answer::new(401, "").header(
            "WWW-Authenticate",
            format!(r#"Bearer realm="http://{}/token",service="a,b""#, request.header("host")),
        ),
        path if path.contains("/blobs/") => Answer::new(307, "").header("Location", format!("http://{storage}{path}")),
        _ => contents.answer(request),
    })
}

#[test]
fn a_helper_s_password_buys_a_token_that_stays_with_the_registry() {
    if !have_busybox() {
        return;
    }
    let contents = Contents::of(&Image::agent());
    let storage = contents.serve();
    let registry = with_tokens(&contents, &storage, |request| {
        request.header("authorization") == "Basic Y2k6aGVscGVyLXBhc3N3b3Jk"
            && request.path == "/token?scope=repository%3Ateam%2Fagent%3Apull&service=a%2Cb"
    });
    let project = project_for(&registry);
    broke(project.apply(&[]), &format!("run `docker login {}`", registry.address));

    project.write("docker/config.json", json!({"credHelpers": {&registry.address: "vault"}}).to_string());
    broke(project.apply(&[]), "the credential helper in Docker's config.json cannot be run");

    let helper = "#!/bin/sh\nread -r _; printf '{\"Username\": \"ci\", \"Secret\": \"helper-%s\"}' password\n";
    let project = project.program("docker-credential-vault", helper);
    project.apply(&["--out", "out"]).exits(0);
    assert_eq!(storage.take().iter().map(|request| request.header("authorization")).collect::<Vec<_>>(), ["", ""]);
    assert!(project.files_holding("helper-password").is_empty());
}

#[test]
fn credentials_are_taken_in_the_order_that_docker_takes_them() {
    if !have_busybox() {
        return;
    }
    let contents = Contents::of(&Image::agent());
    // `ci:current`
    let registry = with_tokens(&contents, &contents.serve(), |request| {
        request.header("authorization") == "Basic Y2k6Y3VycmVudA=="
    });
    let auths = |entry| json!({&registry.address: entry});
    let (current, old) = (auths(json!({"auth": "Y2k6Y3VycmVudA=="})), auths(json!({"auth": "Y2k6b2xk"})));
    let unrelated = json!({"auths": {"other.example.test": {"auth": "Y2k6b2xk"}}}).to_string();
    for (variable, file) in [
        (json!({"auths": current}).to_string(), json!({"auths": old})),
        (unrelated, json!({"auths": current})),
        (String::new(), json!({"auths": old, "credsStore": "vault"})),
        (String::new(), json!({"auths": current, "credsStore": "absent"})),
        (String::new(), json!({"auths": auths(json!({"auth": ""})), "credsStore": "vault"})),
        (
            String::new(),
            json!({"auths": auths(json!({"auth": "", "identitytoken": "", "username": "ci", "password": "current"}))}),
        ),
    ] {
        let helper = "#!/bin/sh\nread -r _; echo '{\"Username\": \"ci\", \"Secret\": \"current\"}'\n";
        let project =
            project_for(&registry).program("docker-credential-vault", helper).env("DOCKER_AUTH_CONFIG", variable);
        let forecast = project.file("docker/config.json", file.to_string()).apply(&["--dry-run"]).node("look");
        assert!(forecast["key"].is_string(), "{file}: {forecast}");
    }
    broke(project_for(&registry).env("DOCKER_AUTH_CONFIG", "{").apply(&[]), "DOCKER_AUTH_CONFIG cannot be read");
}

#[test]
fn an_identity_token_is_exchanged() {
    if !have_busybox() {
        return;
    }
    let contents = Contents::of(&Image::agent());
    let registry = with_tokens(&contents, &contents.serve(), |request| {
        request.method == "POST"
            && request.body.ends_with(b"grant_type=refresh_token&client_id=gauntlet&refresh_token=refresh-me")
    });
    let config = json!({"auths": {&registry.address: {"identitytoken": "refresh-me"}}});
    project_for(&registry).file("docker/config.json", config.to_string()).apply(&[]).exits(0);
}

#[test]
fn a_server_that_a_redirect_leads_to_cannot_ask_for_the_password() {
    let elsewhere = Server::start(|request| {
        Answer::new(401, "").header("WWW-Authenticate", format!(r#"Bearer realm="http://{}/""#, request.header("host")))
    });
    let location = format!("http://{}/", elsewhere.address);
    let registry = Server::start(move |_| Answer::new(307, "").header("Location", &location));
    let config = json!({"auths": {&registry.address: {"username": "ci", "password": "stored-password"}}});
    broke(project_for(&registry).file("docker/config.json", config.to_string()).apply(&[]), "refused access");
    assert_eq!(elsewhere.take().iter().map(|request| request.header("authorization")).collect::<Vec<_>>(), [""]);
}

#[test]
fn https_needs_a_certificate_that_is_trusted() {
    if !have_busybox() {
        return;
    }
    let contents = Contents::of(&Image::agent());
    let (registry, certificate) = Server::secure(LOOPBACK, "127.0.0.1", move |request| contents.answer(request));
    let project = project_for(&registry).file("ca.pem", certificate);
    broke(project.apply(&[]), "SSL_CERT_FILE");
    let authority = project.path("ca.pem");
    project.env("SSL_CERT_FILE", authority).apply(&[]).exits(0);
}

#[test]
fn this_machine_s_image_is_taken_from_an_index() {
    if !have_busybox() {
        return;
    }
    let (ours, mut other) = (Image::agent(), Image::agent());
    other.config["architecture"] = "s390x".into();
    let attestation =
        json!({"digest": digest(""), "size": 0, "platform": {"os": "unknown", "architecture": "unknown"}});
    let contents = Contents::of(&ours);
    contents.put("latest", json!({"manifests": [attestation, other.listing(""), ours.listing("")]}).to_string().into());
    let ran = project_for(&contents.serve()).apply(&[]).exits(0);
    assert_eq!(ran.node("look")["sandbox"]["digest"], digest(ours.manifest()));
}

#[test]
fn four_runs_of_three_images_fetch_each_layer_once() {
    if !have_busybox() {
        return;
    }
    let contents = Contents::default();
    let images = ["a", "b", "c"].map(|tag| (tag, Image::agent().layer(Tar::default().file("word", tag))));
    images.iter().for_each(|(tag, image)| contents.push(tag, image));
    let registry = contents.serve();
    let agent = format!(
        r#"matrix {{ axis "tag" "a" "b" "c"; }}; image "{}/agent:${{tag}}"; env TAG="${{tag}}""#,
        registry.address
    );
    let project = Project::new().plan(&plan(&agent, "[ $(cat /word) = $TAG ] && echo same", "same"));

    let start = || project.spawn(&["plan", "apply"]);
    for run in [start(), start(), start(), start()] {
        Ran::from(run.wait_with_output().unwrap()).exits(0);
    }
    let requests = registry.take();
    for layer in images.iter().flat_map(|(_, image)| &image.layers) {
        assert_eq!(asking_for(&requests, layer).len(), 1);
    }

    project.apply(&[]).exits(0);
    assert_eq!(registry.take().iter().map(|request| request.method.as_str()).collect::<Vec<_>>(), ["HEAD"; 3]);
}

#[test]
fn a_moved_tag_runs_again_and_offline_uses_the_last_digest_known() {
    if !have_busybox() {
        return;
    }
    let (old, new) = (Image::agent(), Image::agent().with("Labels", json!({"version": "2"})));
    let contents = Contents::of(&old);
    let registry = contents.serve();
    let project = project_for(&registry);
    broke(project.apply(&["--offline"]), "--offline forbids fetching it");
    assert!(registry.take().is_empty());
    project.apply(&[]).exits(0);

    contents.push("latest", &new);
    registry.take();
    for arguments in [&["--offline"][..], &["--offline", "--force"]] {
        let ran = project.apply(arguments).exits(0).stderr_has("the last one known");
        assert_eq!(ran.node("look")["sandbox"]["digest"], digest(old.manifest()));
        assert!(ran.stdout.contains("the last one known"));
    }
    assert!(registry.take().is_empty());
    contents.push("latest", &old);
    let online = project.apply(&[]).exits(0);
    assert!(online.ran().is_empty() && !online.stdout.contains("the last one known"));
    contents.push("latest", &new);

    let node = project.apply(&[]).exits(0).node("look");
    assert_eq!((&node["cached"], &node["sandbox"]["digest"]), (&json!(false), &json!(digest(new.manifest()))));
}

#[test]
fn an_image_is_resolved_after_the_task_that_makes_it() {
    if !have_busybox() {
        return;
    }
    let task = r#"task "build" { run "sh" "-c" "rm -rf image; cp -r next image"; }"#;
    let project = Project::new().plan(&(plan(r#"needs "build"; image "oci:image""#, "cat /word", "new") + "\n" + task));
    Image::agent().layer(Tar::default().file("word", "old")).write(&project, "image");
    Image::agent().layer(Tar::default().file("word", "new")).write(&project, "next");
    project.apply(&[]).exits(0);
}

#[test]
fn a_busy_registry_is_asked_again_and_a_cut_download_resumes() {
    if !have_busybox() {
        return;
    }
    let image = Image::agent();
    let (contents, layer, turn) = (Contents::of(&image), digest(&image.layers[0]), AtomicUsize::new(0));
    let registry = Server::start(move |request| {
        match (request.method == "HEAD" || request.path.ends_with(&layer)).then(|| turn.fetch_add(1, Relaxed)) {
            Some(0) => Answer::new(503, ""),
            Some(1) => Answer::new(429, "").header("Retry-After", 0),
            Some(3) => contents.answer(request).cut_at(1000),
            _ => contents.answer(request),
        }
    });
    project_for(&registry).apply(&[]).exits(0);
    let asked = asking_for(&registry.take(), &image.layers[0]);
    assert_eq!(asked.iter().map(|request| request.header("range")).collect::<Vec<_>>(), ["", "bytes=1000-"]);

    let closed = Server::start(|_| Answer::new(429, "").header("Retry-After", 3600));
    broke(project_for(&closed).apply(&[]), "the registry answered 429");
    assert_eq!(closed.take().len(), 1);
}

#[test]
fn what_a_registry_forges_is_not_kept() {
    if !have_busybox() {
        return;
    }
    let image = Image::agent();
    let (layer, manifest) = (&image.layers[0], &image.manifest());
    for (real, forged, reason) in [
        (layer, vec![0; layer.len()], "layer 1: wrong digest"),
        (layer, vec![0; layer.len() + 1], "sent more of it than the manifest says"),
        (manifest, [manifest, &b" "[..]].concat(), "wrong digest"),
        (manifest, vec![b' '; 5 << 20], "larger than 4 MiB"),
    ] {
        let contents = Contents::of(&image);
        contents.put(&digest(real), forged);
        let project = project_for(&contents.serve());
        broke(project.apply(&[]), reason);
        assert!(stored(&project, "ready", &digest(real).replace("sha256:", "blob-")).is_empty());
        assert!(stored(&project, "partial", "").is_empty());
    }
}

#[test]
fn a_killed_pull_leaves_nothing_that_is_trusted_or_kept() {
    if !have_busybox() {
        return;
    }
    let image = Image::agent();
    let (contents, layer, first) = (Contents::of(&image), digest(&image.layers[0]), AtomicBool::new(true));
    let registry = Server::start(move |request| match contents.answer(request) {
        answer if request.path.ends_with(&layer) && first.swap(false, Relaxed) => answer.stalling_at(100_000),
        answer => answer,
    });
    let project = project_for(&registry);
    let pulling = project.start_apply();
    eventually("some of the layer arrives", || {
        stored(&project, "partial", "blob-").iter().any(|path| path.metadata().is_ok_and(|found| found.len() > 0))
    });
    drop(pulling);
    assert!(stored(&project, "ready", "root-").is_empty());

    // A run of any other image clears it away.
    Image::agent().layer(Tar::default().file("other", "")).write(&project, "image");
    project.write("other.kdl", plan_for("oci:image"));
    project.apply(&["other.kdl"]).exits(0);
    assert!(stored(&project, "partial", "").is_empty());
    project.apply(&[]).exits(0);
}

#[test]
fn a_damaged_store_is_fetched_again() {
    if !have_busybox() {
        return;
    }
    let project = project_for(&Contents::of(&Image::agent()).serve());
    project.apply(&[]).exits(0);
    fs::remove_dir_all(&stored(&project, "ready", "root-")[0]).unwrap();
    stored(&project, "ready", "").iter().for_each(|path| fs::write(path, "damaged").unwrap());
    project.apply(&["--force"]).exits(0);
}

#[test]
fn a_bare_name_that_the_daemon_lacks_is_for_docker_hub() {
    let project = Project::new().plan(&plan_for("acme/agent")).env("DOCKER_HOST", "unix:///nonexistent/docker.sock");
    broke(project.apply(&["--offline"]), "no Docker daemon could be reached, so it was looked for on Docker Hub");
}
