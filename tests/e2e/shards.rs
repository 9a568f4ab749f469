//! Many machines: `--shard`, `merge` and the shared cache.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    process::Command,
    time::Duration,
};

use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};

use crate::support::{ECHO, Project, Ran, Running, eventually, have_program, in_own_network, probe};

const SECRET: &str = "a secret of the build machines";

fn machine() -> Project {
    Project::new().echo().env("GAUNTLET_CACHE_KEY", SECRET).plan(&format!(
        r#"var "word" "good"
        task "build" {{ inputs "agent"; run "true"; }}
        sandbox "x" {{ {ECHO}; matrix {{ axis "m" "good1" "good2" "bad"; }}; env MOOD="${{m}}"; needs "build"; }}
        suite "a" {{ sandbox "x"; {} }}
        suite "b" {{ sandbox "x"; needs "a"; {} }}
        suite "c" {{ sandbox "x"; {} }}
        gate "one" {{ needs "a" "b"; where m="good1"; }}
        gate "all" {{ needs "a" "b" "c"; }}"#,
        probe("p", "${word}"),
        probe("p", "hi"),
        probe("p", "good"),
    ))
}

fn merge(reports: &[&Ran]) -> Ran {
    let project = Project::new();
    let names: Vec<_> = (0..reports.len()).map(|n| format!("{n}.json")).collect();
    names.iter().zip(reports).for_each(|(name, ran)| project.write(name, &ran.stdout));
    project.run(&[&["merge", "-o", "json"], &names.iter().map(String::as_str).collect::<Vec<_>>()[..]].concat())
}

#[test]
fn shards_split_evenly_and_merge_refuses_anything_but_the_whole() {
    let project = machine();
    let [one, two, three] = ["1/3", "2/3", "3/3"].map(|shard| project.apply(&["--shard", shard]));
    for shard in [&one, &two, &three] {
        assert_eq!(shard.nodes().iter().filter(|node| node["kind"] == "suite").count(), 3);
        assert_eq!(shard.node("build")["status"], "pass");
    }
    assert_eq!([&one, &two, &three].iter().filter(|shard| shard.node("one")["status"] == "skipped").count(), 2);
    let (merged, single) = (merge(&[&three, &one, &two]).exits(1), project.apply(&[]).exits(1));
    assert_eq!((merged.statuses(), &merged.node("all")["gate"]), (single.statuses(), &single.node("all")["gate"]));

    merge(&[&one, &two]).exits(2).stderr_has("shard 3/3 is missing");
    merge(&[&one, &two, &two]).exits(2).stderr_has("both shard 2/3");
    merge(&[&one, &two, &single]).exits(2).stderr_has("not the report of a shard");
    merge(&[&one, &two, &project.apply(&["--shard", "3/3", "--set", "word=goody"])])
        .exits(2)
        .stderr_has("different plans");
    let mut cut = three.json();
    cut["nodes"].as_array_mut().unwrap().retain(|node| node["name"] != "c");
    merge(&[&one, &two, &Ran { stdout: cut.to_string(), ..three }])
        .exits(2)
        .stderr_has("no shard has a result for `c[");
    project.write("agent/prompt.txt", "another build");
    merge(&[&one, &two, &project.apply(&["--shard", "3/3"])]).exits(2).stderr_has("different files");
}

#[test]
fn no_shard_ships_on_part_of_the_evidence() {
    let project = machine();
    let ship = r#"task "pack" { run "true"; }; task "ship" { needs "all" "pack"; run "touch" "shipped"; }"#;
    project.write("gauntlet.kdl", project.read("gauntlet.kdl").replace("\"bad\"", "\"good3\"") + "\n" + ship);
    let [one, two] = ["1/2", "2/2"].map(|shard| project.apply(&["--shard", shard]).exits(0));
    assert_eq!(merge(&[&one, &two]).exits(0).node("ship")["status"], "skipped");
    assert!(!project.path("shipped").exists());
}

#[test]
fn a_shared_folder_is_read_with_the_public_key_and_cannot_be_forged() {
    let store = tempfile::tempdir().unwrap();
    let shared = ["c[m=bad]", "--cache-url", store.path().to_str().unwrap()];
    let count = || fs::read_dir(store.path()).unwrap().count();
    machine().env("GAUNTLET_CACHE_KEY", "").apply(&shared).exits(2).stderr_has("needs GAUNTLET_CACHE_KEY");
    machine().apply(&[&shared[..], &["--cache-read-only"]].concat()).exits(0);
    assert_eq!(count(), 0);

    machine().env("GAUNTLET_CACHE_KEY", "a secret of somebody else").apply(&shared).exits(0);
    assert_eq!(machine().apply(&shared).exits(0).stderr_has("signed with another key").ran().len(), 2);

    let files = walkdir::WalkDir::new(store.path()).into_iter().flatten().filter(|entry| entry.depth() == 3);
    for file in files {
        fs::write(file.path(), fs::read_to_string(file.path()).unwrap().replace("\"pass\"", "\"fail\"")).unwrap();
    }
    assert_eq!(machine().apply(&shared).exits(0).stderr_has("tampered with").ran(), ["c[m=bad]"]);

    let public = machine().run(&["cache", "public-key"]).exits(0).stdout;
    let pull_request = machine().env("GAUNTLET_CACHE_KEY", "").env("GAUNTLET_CACHE_PUBLIC_KEY", public);
    pull_request.apply(&shared).exits(2);
    assert!(pull_request.apply(&[&shared[..], &["--cache-read-only"]].concat()).exits(0).ran().is_empty());
}

/// Sends one request to a signed URL, and gives the body of a successful answer.
fn request(method: &str, url: &url::Url, body: &str) -> Option<String> {
    let mut stream = TcpStream::connect((url.host_str()?, url.port()?)).ok()?;
    let (target, host) = (&url[url::Position::BeforePath..], url.authority());
    write!(stream, "{method} {target} HTTP/1.0\r\nHost: {host}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
        .ok()?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).ok()?;
    answer.split_once("\r\n\r\n").filter(|(head, _)| head.contains(" 200 ")).map(|(_, body)| body.to_owned())
}

#[test]
fn shards_share_a_real_s3_server() {
    if !have_program("weed") {
        return;
    }
    in_own_network(|| {
        const ENDPOINT: &str = "http://127.0.0.1:8333";
        let data = Project::new().file(
            "s3.json",
            r#"{"identities": [{"name": "ci", "credentials": [{"accessKey": "ci", "secretKey": "ci-password"}],
                "actions": ["Admin", "Read", "Write", "List"]}]}"#,
        );
        let mut weed = Command::new("weed");
        weed.args([
            "server",
            "-dir=.",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.volumeSizeLimitMB=8",
            "-volume.max=20",
        ])
        .args(["-master.raftHashicorp", "-master.electionTimeout=1s", "-s3", "-s3.config=s3.json"])
        .current_dir(data.path(""));
        let server = Running::quietly(&mut weed);
        let bucket = Bucket::new(ENDPOINT.parse().unwrap(), UrlStyle::Path, "results", "us-east-1").unwrap();
        let (credentials, life) = (Credentials::new("ci", "ci-password"), Duration::from_secs(600));
        let put =
            |name: &str, body: &str| request("PUT", &bucket.put_object(Some(&credentials), name).sign(life), body);
        eventually("the bucket is made", || {
            request("PUT", &bucket.create_bucket(&credentials).sign(life), "").is_some()
        });
        eventually("it takes objects", || put("ready", "yes").is_some());

        let apply = |args: &[&str]| {
            let machine = machine().env("AWS_ENDPOINT_URL", ENDPOINT).env("AWS_ACCESS_KEY_ID", "ci");
            machine
                .env("AWS_SECRET_ACCESS_KEY", "ci-password")
                .apply(&[&["--cache-url", "s3://results/main line"], args].concat())
        };
        let single = machine().apply(&[]).exits(1);
        let [one, two, three] = ["1/3", "2/3", "3/3"].map(|shard| apply(&["--shard", shard]));
        assert_eq!(merge(&[&one, &two, &three]).exits(1).statuses(), single.statuses());
        let fourth = apply(&[]).exits(1);
        assert_eq!((fourth.statuses(), fourth.ran()), (single.statuses(), vec![]));

        let name = format!("main line/{}", single.node("build")["key"].as_str().unwrap());
        let entry = request("GET", &bucket.get_object(Some(&credentials), &name).sign(life), "").unwrap();
        put(&name, &entry.replace("\"build\"", "\"built\"")).unwrap();
        assert_eq!(apply(&[]).exits(1).stderr_has("tampered with").ran(), ["build"]);

        drop(server);
        let without = apply(&[]).exits(1);
        assert_eq!(without.statuses(), single.statuses());
        assert_eq!(without.stderr.matches("the shared cache cannot be read").count(), 1);
    });
}
