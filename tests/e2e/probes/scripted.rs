//! An endpoint or a judge whose answers are raw HTTP, so that they can be as broken as a test needs.

use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::support::server::{Answer, Server};

pub struct Scripted {
    pub url: String,
    posts: Arc<Mutex<Vec<Post>>>,
}

#[derive(Clone, Debug)]
pub struct Post {
    pub path: String,
    pub body: Value,
    /// How many came before it.
    pub number: usize,
}

impl Post {
    /// The last message.
    pub fn said(&self) -> &str {
        self.body["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap()
    }
}

impl Scripted {
    /// Answers each POST with what `answer` gives. Of the rest, only `GET /health` is found.
    pub fn new(answer: impl Fn(&Post) -> String + Send + Sync + 'static) -> Self {
        let posts = Arc::<Mutex<Vec<Post>>>::default();
        let log = posts.clone();
        let server = Server::start(move |request| {
            if request.method != "POST" {
                return Answer::raw(http(if request.line() == "GET /health" { 200 } else { 404 }, "", ""));
            }
            let mut log = log.lock().unwrap();
            let post = Post { path: request.path.clone(), body: request.json(), number: log.len() };
            log.push(post.clone());
            drop(log);
            Answer::raw(answer(&post))
        });
        Self { url: format!("http://{}", server.address), posts }
    }

    pub fn posts(&self) -> Vec<Post> {
        self.posts.lock().unwrap().clone()
    }

    /// The line of a sandbox that names it.
    pub fn endpoint(&self) -> String {
        format!("endpoint \"{}\" revision=\"1\"\n", self.url)
    }
}

/// Each of `headers` ends with CRLF.
pub fn http(status: u16, headers: &str, body: impl ToString) -> String {
    let body = body.to_string();
    format!("HTTP/1.1 {status} X\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len())
}

pub fn ok(body: impl ToString) -> String {
    http(200, "", body)
}
