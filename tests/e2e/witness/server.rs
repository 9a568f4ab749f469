//! A web server that remembers what it was asked.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::PrivateKeyDer};

#[derive(Clone, Debug)]
pub struct Asked {
    /// The method and the target.
    pub line: String,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Asked {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

pub struct Server {
    pub address: SocketAddr,
    asked: Arc<Mutex<Vec<Asked>>>,
    connections: Arc<AtomicUsize>,
}

impl Server {
    /// `answer` gives the whole response.
    pub fn start(address: &str, answer: impl Fn(&Asked) -> String + Send + Sync + 'static) -> Self {
        Self::listen(address, None, answer)
    }

    /// Answers every request with `text`.
    pub fn saying(address: &str, text: &'static str) -> Self {
        Self::start(address, move |_| response(200, "", text))
    }

    /// The same over TLS, with its self-signed certificate for `name` as PEM.
    pub fn secure(address: &str, name: &str, text: &'static str) -> (Self, String) {
        let rcgen::CertifiedKey { cert, signing_key } = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
        #[expect(deprecated, reason = "ring is the provider that the product uses")]
        let provider = rustls::crypto::ring::default_provider();
        let config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![cert.der().clone()], PrivateKeyDer::Pkcs8(signing_key.serialize_der().into()));
        (Self::listen(address, Some(config.unwrap().into()), move |_| response(200, "", text)), cert.pem())
    }

    pub fn asked(&self) -> Vec<Asked> {
        self.asked.lock().unwrap().clone()
    }

    pub fn lines(&self) -> Vec<String> {
        self.asked().into_iter().map(|asked| asked.line).collect()
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }

    fn listen(
        address: &str,
        tls: Option<Arc<ServerConfig>>,
        answer: impl Fn(&Asked) -> String + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let server =
            Self { address: listener.local_addr().unwrap(), asked: Arc::default(), connections: Arc::default() };
        let (log, connections) = (server.asked.clone(), server.connections.clone());
        let answer = move |asked: Asked| {
            log.lock().unwrap().push(asked.clone());
            answer(&asked)
        };
        let serve = move |stream: TcpStream| match &tls {
            Some(config) => exchange(StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream), &answer),
            None => exchange(stream, &answer),
        };
        thread::spawn(move || {
            thread::scope(|scope| {
                for stream in listener.incoming().flatten() {
                    connections.fetch_add(1, Ordering::SeqCst);
                    scope.spawn(|| serve(stream));
                }
            })
        });
        server
    }
}

/// `headers` are whole lines.
pub fn response(status: u16, headers: &str, body: &str) -> String {
    format!("HTTP/1.1 {status} X\r\nConnection: close\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len())
}

fn exchange(stream: impl Read + Write, answer: &impl Fn(Asked) -> String) -> Option<()> {
    let mut stream = BufReader::new(stream);
    let mut head = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let line = head.next()?.rsplit_once(' ')?.0.to_owned();
    let headers =
        head.filter_map(|line| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into())));
    let mut asked = Asked { line, headers: headers.collect(), body: Vec::new() };
    asked.body = vec![0; asked.header("content-length").map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut asked.body).ok()?;
    stream.get_mut().write_all(answer(asked).as_bytes()).and_then(|()| stream.get_mut().flush()).ok()
}
