//! S3 and its credentials, against a stand-in that can fail as the real one does only now and then.

use std::{
    collections::HashMap,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use crate::support::{
    Project, Ran,
    server::{Answer, Request, Server},
};

fn refusal(status: u16, code: &str) -> Answer {
    Answer::new(status, format!("<?xml version=\"1.0\"?><Error><Code>{code}</Code><Message>No.</Message></Error>"))
}

fn bucket() -> impl Fn(&Request) -> Answer + Send + Sync {
    let objects = Mutex::new(HashMap::<String, Vec<u8>>::new());
    move |request| {
        let (name, mut objects) = (request.path.split('?').next().unwrap().to_owned(), objects.lock().unwrap());
        if request.method == "PUT" {
            objects.insert(name.clone(), request.body.clone());
        }
        objects.get(&name).map_or_else(|| refusal(404, "NoSuchKey"), |body| Answer::new(200, &body[..]))
    }
}

fn machine(server: &Server) -> Project {
    let project = Project::new().plan(r#"task "t" { inputs "gauntlet.kdl"; run "true"; }"#);
    let home = project.path("");
    project
        .env("HOME", home)
        .env("GAUNTLET_CACHE_KEY", "a secret of the build machines")
        .env("AWS_ENDPOINT_URL", format!("http://{}", server.address))
}

fn apply(project: &Project) -> Ran {
    project.apply(&["--cache-url", "s3://results/my team/#1"]).exits(0)
}

#[test]
fn a_busy_server_is_asked_again_and_a_prefix_is_encoded_once() {
    let (bucket, turn) = (bucket(), AtomicUsize::new(0));
    let server = Server::start(move |request| match turn.fetch_add(1, Relaxed) % 3 {
        0 => refusal(503, "SlowDown"),
        1 => refusal(400, "RequestTimeout"),
        _ => bucket(request),
    });
    let (first, second) = (apply(&machine(&server)), apply(&machine(&server)));
    assert_eq!((first.ran().len(), second.ran().len()), (1, 0), "{}", first.stderr);
    assert!(server.take().iter().all(|request| request.path.starts_with("/results/my%20team/%231/")));
}

#[test]
fn a_missing_bucket_is_told_even_to_a_run_that_only_reads() {
    let server = Server::start(|_| refusal(404, "NoSuchBucket"));
    let ran = machine(&server).apply(&["--cache-url", "s3://typo", "--cache-read-only"]);
    ran.exits(0).stderr_has("NoSuchBucket; check that the bucket exists");
    assert_eq!(server.take().len(), 1);
}

#[test]
fn credentials_come_from_where_aws_s_own_tools_find_them() {
    let bucket = bucket();
    let grant = |id| {
        format!(
            r#"{{"Version": 1, "AccessKeyId": "{id}", "SecretAccessKey": "s3-password", "Expiration": "2999-01-01T00:00:00+00:00"}}"#
        )
    };
    let server = Server::start(move |request| match (request.method.as_str(), request.path.as_str()) {
        ("POST", _)
            if request.body.ends_with(b"RoleArn=arn%3Arole&RoleSessionName=gauntlet&WebIdentityToken=pod-token") =>
        {
            Answer::new(
                200,
                "<AssumeRoleWithWebIdentityResponse><Credentials><SessionToken>a&amp;b</SessionToken><AccessKeyId>POD</AccessKeyId>\
            <SecretAccessKey>s3-password</SecretAccessKey><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleWithWebIdentityResponse>",
            )
        }
        (_, "/v1/credentials") if request.header("authorization") == "pod-token" => Answer::new(200, grant("AGENT")),
        _ => bucket(request),
    });
    let config = "[default]\nregion = eu-west-1\ns3 =\n  region = nested\n; a note\n[profile  ci]\r\nregion=eu-north-1\r\n\
        aws_access_key_id = OLD\n[profile tool]\ncredential_process = cat 'grant.json'\n[profile sso]\nsso_session = work\n\
        [profile pod]\nrole_arn = arn:role\nweb_identity_token_file = token\n";
    let agent = format!("http://{}/v1/credentials", server.address);
    for (variables, id, region) in [
        (&[("AWS_PROFILE", "ci")][..], "CI", "eu-north-1"),
        (
            &[("AWS_PROFILE", "ci"), ("AWS_ACCESS_KEY_ID", "ENV"), ("AWS_SECRET_ACCESS_KEY", "s3-password")],
            "ENV",
            "eu-north-1",
        ),
        (&[("AWS_PROFILE", "tool")], "TOOL", "us-east-1"),
        (&[("AWS_PROFILE", "sso")], "SSO", "us-east-1"),
        (&[("AWS_PROFILE", "pod")], "POD", "us-east-1"),
        (&[("AWS_ROLE_ARN", "arn:role"), ("AWS_WEB_IDENTITY_TOKEN_FILE", "token")], "POD", "eu-west-1"),
        (
            &[("AWS_CONTAINER_CREDENTIALS_FULL_URI", &agent), ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "token")],
            "AGENT",
            "eu-west-1",
        ),
    ] {
        let project = machine(&server)
            .file(".aws/config", config)
            .file(".aws/credentials", "[ci]\naws_access_key_id=CI\naws_secret_access_key = s3-password\n")
            .file("token", "pod-token\n")
            .file("grant.json", grant("TOOL"))
            .program("aws", &format!("#!/bin/sh\n[ \"$2 $6\" = 'export-credentials sso' ] && echo '{}'", grant("SSO")));
        let ran = apply(&variables.iter().fold(project, |project, (name, value)| project.env(name, value)));
        let signed = server.take().pop().unwrap().path;
        assert!(signed.contains(&format!("Credential={id}%2F")) && signed.contains(region), "{signed}\n{}", ran.stderr);
        assert_eq!(signed.contains("Security-Token=a%26b"), id == "POD");
    }
    machine(&server)
        .env("AWS_PROFILE", "typo")
        .apply(&["--cache-url", "s3://results"])
        .exits(2)
        .stderr_has("AWS_PROFILE is `typo`");
}
