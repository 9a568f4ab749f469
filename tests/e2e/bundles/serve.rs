//! `gauntlet serve`.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::Stdio,
    thread,
};

use serde_json::{Value, json};

use super::{errors, example_payload, foreign};
use crate::support::{Project, Running, eventually};

struct Server {
    process: Running,
    address: String,
}

impl Server {
    fn start(project: &Project, arguments: &[&str]) -> Self {
        let mut command = project.command(&[&["serve", "--listen", "0", "--dir", "kept"], arguments].concat());
        let mut process = Running(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
        let line = BufReader::new(process.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, address: line.split('/').nth(2).unwrap().to_owned() }
    }

    /// `headers` are whole lines.
    fn post(&self, headers: &str, body: &impl ToString) -> (u16, Value) {
        let (mut stream, body) = (TcpStream::connect(&self.address).unwrap(), body.to_string());
        let head = format!("Host: gauntlet\r\nConnection: close\r\n{headers}Content-Length: {}", body.len());
        stream.write_all(format!("POST /v1/gauntlet/results HTTP/1.1\r\n{head}\r\n\r\n{body}").as_bytes()).unwrap();
        let mut answer = Vec::new();
        // A server that refuses a body without reading it resets the connection once it has answered.
        let _ = stream.read_to_end(&mut answer);
        let answer = String::from_utf8(answer).unwrap();
        (answer[9..12].parse().unwrap(), serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap())
    }
}

fn kept(project: &Project) -> Vec<String> {
    fs::read_dir(project.path("kept")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn a_bundle_is_stored_once_and_never_replaced() {
    let project = Project::new();
    let server = Server::start(&project, &[]);
    assert!(server.address.starts_with("127.0.0.1:"));
    assert_eq!(server.post("", &example_payload()).0, 201);
    assert_eq!(errors(&project, &["kept/H1-example"]), [""; 0]);
    drop(server);

    let server = Server::start(&project, &[]);
    let respaced = format!("\u{feff}{:#}", example_payload()).replace('\n', "\r\n");
    assert_eq!(server.post("", &respaced).0, 200);
    assert_eq!(server.post("", &foreign("H1-example", 1, 1)).0, 409);
    assert!(project.read("kept/H1-example/scores.json").contains("96"));
    assert_eq!(kept(&project), ["H1-example"]);
}

#[test]
fn of_rivals_for_one_run_id_exactly_one_is_stored() {
    let project = Project::new();
    let server = &Server::start(&project, &[]);
    let mut statuses = thread::scope(|scope| {
        let senders =
            [1, 2, 3, 4, 5, 6].map(|missions| scope.spawn(move || server.post("", &foreign("run", 1, missions)).0));
        senders.map(|sender| sender.join().unwrap())
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [201, 409, 409, 409, 409, 409]);
    assert_eq!((kept(&project), errors(&project, &["kept/run"])), (vec!["run".to_owned()], vec![]));
}

#[test]
fn it_rejects_what_validate_rejects_in_the_same_words() {
    let project = Project::new();
    let server = Server::start(&project, &[]);
    let mut edited = example_payload();
    edited["ledger"][2]["turn"] = json!("other");
    for body in [edited.to_string(), foreign("../out", 1, 1).to_string(), "{".into(), String::new()] {
        project.write("result-bundle.json", &body);
        let report = project.run(&["validate", "result-bundle.json", "-o", "json"]).exits(1).json();
        assert_eq!(server.post("", &body), (422, report));
    }
    assert_eq!(kept(&project), [""; 0]);
}

#[test]
fn bodies_are_limited_and_web_pages_are_turned_away() {
    let project = Project::new();
    let server = Server::start(&project, &["--max-body", "2KiB"]);
    assert_eq!(server.post("", &foreign("large", 9, 9)).0, 413);
    assert_eq!(server.post("Origin: https://page.test\r\n", &foreign("small", 1, 1)).0, 403);
    assert_eq!(server.post("", &foreign("small", 1, 1)).0, 201);
}

#[test]
fn a_token_is_required_once_it_is_set() {
    let project = Project::new().env("GAUNTLET_SERVE_TOKEN", "open sesame");
    let server = Server::start(&project, &[]);
    for (header, status) in
        [("", 401), ("Authorization: Bearer open\r\n", 401), ("authorization: bearer open sesame\r\n", 201)]
    {
        assert_eq!(server.post(header, &foreign("run", 1, 1)).0, status, "{header}");
    }
}

#[test]
fn any_address_but_loopback_needs_a_token() {
    // The folder cannot be made, so without the guard it would still stop before it listens.
    let project = Project::new().file("taken", "").env("GAUNTLET_SERVE_TOKEN", " ");
    project.run(&["serve", "--listen", "0.0.0.0:0", "--dir", "taken"]).exits(2).stderr_has("no token is set");
}

#[test]
fn stalled_uploads_hold_nobody_up_and_a_kill_leaves_nothing() {
    let project = Project::new().file("kept/.tmp-killed/ledger.jsonl", "");
    let server = Server::start(&project, &[]);
    let stall = |_| {
        let mut stream = TcpStream::connect(&server.address).unwrap();
        let head = "POST /v1/gauntlet/results HTTP/1.1\r\nHost: gauntlet\r\nContent-Length: 30000000\r\n\r\n{";
        stream.write_all(head.as_bytes()).unwrap();
        stream
    };
    let stalled: Vec<_> = (0..20).map(stall).collect();
    let open = || fs::read_dir(format!("/proc/{}/fd", server.process.0.id())).unwrap().count();
    eventually("the server has begun to take them", || open() > 2 * stalled.len());
    assert_eq!(server.post("", &foreign("run", 1, 1)).0, 201);
    for mut stream in &stalled {
        stream.set_nonblocking(true).unwrap();
        assert_eq!(stream.read(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock, "it is still waited for");
    }
    drop(server);
    assert_eq!(kept(&project), ["run"]);
}

#[test]
fn refusing_a_body_takes_little_more_memory_than_the_body() {
    const BYTES: usize = 4 << 20;
    let many = |piece: &str| vec![piece; BYTES / (piece.len() + 1)].join(",");
    let project = Project::new();
    let server = Server::start(&project, &[]);
    let peak = || {
        let status = fs::read_to_string(format!("/proc/{}/status", server.process.0.id())).unwrap();
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse::<usize>().unwrap() << 10
    };
    assert_eq!(server.post("", &foreign("warm", 1, 1)).0, 201);
    let idle = peak();
    let entry = format!(r#"{{"x":[{}]}}"#, [r#"{"a":0}"#; 500].join(","));
    for list in [many(r#"{"a":0}"#), many(&entry)] {
        assert_eq!(server.post("", &format!(r#"{{"ledger":[{list}]}}"#)).0, 422);
        assert!(peak() - idle < 8 * BYTES, "{} bytes", peak() - idle);
    }
}
