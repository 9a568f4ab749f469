//! A small HTTP server on loopback that does whatever a test says, and remembers what it was asked.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    /// With names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }
}

pub struct Answer {
    status: u16,
    headers: String,
    body: Vec<u8>,
    /// Sends only this much of the body.
    sent: usize,
    /// Then keeps the connection open until the client goes.
    stalls: bool,
}

impl Answer {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: String::new(), body: body.into(), sent: usize::MAX, stalls: false }
    }

    pub fn header(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    pub fn cut_at(self, sent: usize) -> Self {
        Self { sent, ..self }
    }

    pub fn stalling_at(self, sent: usize) -> Self {
        Self { sent, stalls: true, ..self }
    }
}

pub struct Server {
    /// `127.0.0.1:PORT`.
    pub host: String,
    seen: Arc<Mutex<Vec<Request>>>,
}

type Handler = dyn Fn(&Request) -> Answer + Send + Sync;

impl Server {
    pub fn start(handler: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Self {
        Self::behind(|stream| stream, handler)
    }

    /// Wraps each connection first, in TLS for instance.
    pub fn behind<S: Read + Write + Send + 'static>(
        wrap: impl Fn(TcpStream) -> S + Send + 'static,
        handler: impl Fn(&Request) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { host: listener.local_addr().unwrap().to_string(), seen: Arc::default() };
        let (seen, handler) = (server.seen.clone(), Arc::new(handler));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().map(wrap) {
                let (seen, handler) = (seen.clone(), handler.clone());
                std::thread::spawn(move || serve(stream, &seen, &*handler));
            }
        });
        server
    }

    /// The requests since the last call.
    pub fn take(&self) -> Vec<Request> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }
}

fn serve(stream: impl Read + Write, seen: &Mutex<Vec<Request>>, handler: &Handler) -> Option<()> {
    let mut stream = BufReader::new(stream);
    if !stream.fill_buf().ok()?.first()?.is_ascii_uppercase() {
        // A TLS hello, to which a plain server says this.
        return stream.get_mut().write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").ok();
    }
    let lines: Vec<_> = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let [method, path, _] = lines.first()?.split(' ').collect::<Vec<_>>()[..] else { return None };
    let headers = lines.iter().filter_map(|line| line.split_once(": "));
    let headers = headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut request = Request { method: method.into(), path: path.into(), headers, body: String::new() };
    let length = request.header("content-length").parse().unwrap_or(0);
    stream.by_ref().take(length).read_to_string(&mut request.body).ok()?;
    seen.lock().unwrap().push(request.clone());

    let Answer { status, headers, body, sent, stalls } = handler(&request);
    let head = format!("HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n{headers}\r\n", body.len());
    let sent = if method == "HEAD" { 0 } else { sent.min(body.len()) };
    stream.get_mut().write_all(&[head.as_bytes(), &body[..sent]].concat()).ok()?;
    stream.get_mut().flush().ok()?;
    if stalls {
        stream.fill_buf().ok()?;
    }
    Some(())
}

/// A new self-signed certificate for 127.0.0.1, as PEM, and what puts it in front of a [`Server`].
pub fn tls() -> (String, impl Fn(TcpStream) -> rustls::StreamOwned<rustls::ServerConnection, TcpStream>) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = rustls::pki_types::PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    #[expect(deprecated, reason = "it is the provider that Gauntlet is built with")]
    let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(builder.with_single_cert(vec![made.cert.der().clone()], key).unwrap());
    (made.cert.pem(), move |stream| {
        rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), stream)
    })
}
