//! A scripted server on loopback, to stand for an endpoint or a judge. It closes each connection without saying that
//! it will, as hand-written servers do.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

use serde_json::Value;

pub struct Server {
    pub url: String,
    posts: Arc<Mutex<Vec<Post>>>,
}

#[derive(Clone, Debug)]
pub struct Post {
    /// The request line and the headers.
    pub head: String,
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

impl Server {
    /// Answers each POST with the raw HTTP that `answer` gives. Only `GET /health` is found.
    pub fn new(answer: impl Fn(&Post) -> String + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), posts: Arc::default() };
        let posts = server.posts.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let response = match read(&stream) {
                    (head, Some(body)) => {
                        let post = Post { head, body, number: posts.lock().unwrap().len() };
                        posts.lock().unwrap().push(post.clone());
                        answer(&post)
                    }
                    (head, None) => http(if head.starts_with("GET /health ") { 200 } else { 404 }, "", ""),
                };
                // Gauntlet may rightly have hung up.
                let _ = stream.write_all(response.as_bytes());
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
        });
        server
    }

    pub fn posts(&self) -> Vec<Post> {
        self.posts.lock().unwrap().clone()
    }

    /// The line of a sandbox that names it.
    pub fn endpoint(&self) -> String {
        format!("endpoint \"{}\" revision=\"1\"\n", self.url)
    }
}

fn read(stream: &TcpStream) -> (String, Option<Value>) {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while reader.read_line(&mut head).is_ok_and(|read| read > 2) {}
    let length = head.to_lowercase().lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let body = serde_json::from_reader(reader.take(length.unwrap_or(0))).ok();
    (head, body)
}

/// Each of `headers` ends with CRLF.
pub fn http(status: u16, headers: &str, body: impl ToString) -> String {
    let body = body.to_string();
    format!("HTTP/1.1 {status} X\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len())
}

pub fn ok(body: impl ToString) -> String {
    http(200, "", body)
}
