//! A small HTTP server that does whatever a test says, and remembers what it was asked.

use std::{
    fmt::Display,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::PrivateKeyDer};
use serde_json::Value;

/// Any free port. Only a test with a network of its own may listen anywhere else.
pub const LOOPBACK: &str = "127.0.0.1:0";

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    /// With names in lower case.
    headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    /// The method and the path.
    pub fn line(&self) -> String {
        format!("{} {}", self.method, self.path)
    }

    /// Empty if it was not sent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(given, _)| given == name).map_or("", |(_, value)| value)
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

pub struct Answer {
    /// The status line and the headers. A raw answer has none but what its body holds.
    head: Option<String>,
    body: Vec<u8>,
    /// Keeps the connection open until the client goes.
    stalls: bool,
}

impl Answer {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        let body = body.into();
        let head = format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n", body.len());
        Self { head: Some(head), body, stalls: false }
    }

    /// Just these bytes. The connection closes a moment later, unannounced, as a hand-written server's does.
    pub fn raw(bytes: impl Into<Vec<u8>>) -> Self {
        Self { head: None, body: bytes.into(), stalls: false }
    }

    pub fn header(mut self, name: &str, value: impl Display) -> Self {
        self.head.as_mut().expect("the answer is not raw").push_str(&format!("{name}: {value}\r\n"));
        self
    }

    /// Sends only this much of the body.
    pub fn cut_at(mut self, sent: usize) -> Self {
        self.body.truncate(sent);
        self
    }

    pub fn stalling_at(self, sent: usize) -> Self {
        Self { stalls: true, ..self.cut_at(sent) }
    }
}

pub trait Handler: Fn(&Request) -> Answer + Send + Sync + 'static {}

impl<F: Fn(&Request) -> Answer + Send + Sync + 'static> Handler for F {}

pub struct Server {
    /// `HOST:PORT`.
    pub address: String,
    log: Arc<Log>,
}

#[derive(Default)]
struct Log {
    asked: Mutex<Vec<Request>>,
    connections: AtomicUsize,
}

impl Server {
    /// On a free port of loopback.
    pub fn start(handler: impl Handler) -> Self {
        Self::at(LOOPBACK, handler)
    }

    pub fn at(address: &str, handler: impl Handler) -> Self {
        Self::listen(address, None, handler)
    }

    /// Answers every request with `text`.
    pub fn saying(address: &str, text: &'static str) -> Self {
        Self::at(address, move |_| Answer::new(200, text))
    }

    /// Over TLS. Gives its self-signed certificate for `name` too, as PEM.
    pub fn secure(address: &str, name: &str, handler: impl Handler) -> (Self, String) {
        let rcgen::CertifiedKey { cert, signing_key } = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
        #[expect(deprecated, reason = "it is the provider that Gauntlet is built with")]
        let provider = rustls::crypto::ring::default_provider();
        let config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![cert.der().clone()], PrivateKeyDer::Pkcs8(signing_key.serialize_der().into()));
        (Self::listen(address, Some(config.unwrap().into()), handler), cert.pem())
    }

    pub fn asked(&self) -> Vec<Request> {
        self.log.asked.lock().unwrap().clone()
    }

    /// Like [`Self::asked`], and forgets them.
    pub fn take(&self) -> Vec<Request> {
        std::mem::take(&mut self.log.asked.lock().unwrap())
    }

    pub fn lines(&self) -> Vec<String> {
        self.asked().iter().map(Request::line).collect()
    }

    pub fn connections(&self) -> usize {
        self.log.connections.load(SeqCst)
    }

    fn listen(address: &str, tls: Option<Arc<ServerConfig>>, handler: impl Handler) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let server = Self { address: listener.local_addr().unwrap().to_string(), log: Arc::default() };
        let (log, handler) = (server.log.clone(), Arc::new(handler));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                log.connections.fetch_add(1, SeqCst);
                let (tls, log, handler) = (tls.clone(), log.clone(), handler.clone());
                thread::spawn(move || match tls {
                    Some(tls) => serve(StreamOwned::new(ServerConnection::new(tls).unwrap(), stream), &log, &*handler),
                    None => serve(stream, &log, &*handler),
                });
            }
        });
        server
    }
}

/// One exchange. It gives up quietly, since the client may rightly have hung up.
fn serve(stream: impl Read + Write, log: &Log, handler: &impl Handler) -> Option<()> {
    let mut stream = BufReader::new(stream);
    if !stream.fill_buf().ok()?.first()?.is_ascii_uppercase() {
        // A TLS hello, to which a plain server says this.
        return stream.get_mut().write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").ok();
    }
    let request = read(&mut stream)?;
    log.asked.lock().unwrap().push(request.clone());

    let Answer { head, body, stalls } = handler(&request);
    let mut bytes = head.as_ref().map_or_else(Vec::new, |head| format!("{head}\r\n").into_bytes());
    if request.method != "HEAD" {
        bytes.extend(body);
    }
    stream.get_mut().write_all(&bytes).ok()?;
    stream.get_mut().flush().ok()?;
    if stalls {
        stream.fill_buf().ok()?;
    } else if head.is_none() {
        thread::sleep(Duration::from_millis(5));
    }
    Some(())
}

fn read(stream: &mut impl BufRead) -> Option<Request> {
    let lines: Vec<_> = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let [method, path, _] = lines.first()?.split(' ').collect::<Vec<_>>()[..] else { return None };
    let headers = lines.iter().filter_map(|line| line.split_once(": "));
    let headers = headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut request = Request { method: method.into(), path: path.into(), headers, body: Vec::new() };
    request.body = vec![0; request.header("content-length").parse().unwrap_or(0)];
    stream.read_exact(&mut request.body).ok()?;
    Some(request)
}
