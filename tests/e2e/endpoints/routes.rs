//! The way to an endpoint: the host's proxy, and the certificates that curl and Python are told to trust.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    process::Stdio,
    thread,
};

use super::{plan, probe};
use crate::support::{
    Project, Running, have_program, in_own_network,
    server::{Answer, LOOPBACK, Request, Server},
    succeeds,
};

/// `me:open-sesame`.
const LOGIN: &str = "Basic bWU6b3Blbi1zZXNhbWU=";

fn greeter(_: &Request) -> Answer {
    Answer::new(200, r#"{"response": "Hello"}"#)
}

/// With none of this machine's own proxies or certificates.
fn greeted(url: &str) -> Project {
    let project = plan(&format!("endpoint {url:?}; ready-timeout \"3s\""), &probe("p", "reply-matches \"Hello\""));
    let names = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"];
    names.into_iter().fold(project, |project, name| project.env(name, "").env(&name.to_lowercase(), ""))
}

/// A proxy that joins every tunnel to `target`, for whoever has the login.
fn tunnel(target: String) -> String {
    let listener = TcpListener::bind(LOOPBACK).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&client).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
            if head[0] != "CONNECT agent.example.test:443 HTTP/1.1" || !head.iter().any(|line| line.ends_with(LOGIN)) {
                client.write_all(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n").unwrap();
                continue;
            }
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let agent = TcpStream::connect(&target).unwrap();
            for (mut from, mut to) in [(client.try_clone().unwrap(), agent.try_clone().unwrap()), (agent, client)] {
                thread::spawn(move || {
                    io::copy(&mut from, &mut to).and_then(|_| to.shutdown(std::net::Shutdown::Write))
                });
            }
        }
    });
    address
}

#[test]
fn an_http_endpoint_is_asked_through_the_proxy() {
    in_own_network(|| {
        let proxy = Server::start(greeter);
        let through = |url: &str| greeted(url).env("HTTP_PROXY", format!("http://me:open-sesame@{}", proxy.address));
        through("http://agent.example.test/bot").apply(&[]).exits(0);
        let request = proxy.take().pop().unwrap();
        assert_eq!(
            (&*request.line(), request.header("proxy-authorization")),
            ("POST http://agent.example.test/bot/chat", LOGIN)
        );

        through("http://agent.example.test").env("NO_PROXY", ".example.test").apply(&[]).exits(3);
        through(&format!("http://{}", Server::start(greeter).address)).apply(&[]).exits(0);
        assert!(proxy.take().is_empty());
        greeted("http://agent.example.test").env("HTTP_PROXY", "socks5://127.0.0.1:1").apply(&[]).broke("s", "socks5");
    });
}

#[test]
fn an_https_endpoint_is_reached_by_a_tunnel_and_never_sees_the_proxys_login() {
    in_own_network(|| {
        let (agent, certificate) = Server::secure(LOOPBACK, "agent.example.test", greeter);
        let proxy = tunnel(agent.address.clone());
        let project = greeted("https://agent.example.test").file("ca.pem", certificate).env("SSL_CERT_FILE", "ca.pem");
        let project = project.env("HTTPS_PROXY", format!("http://me:open-sesame@{proxy}"));
        project.apply(&[]).exits(0);
        assert!(agent.take().iter().all(|it| it.header("proxy-authorization").is_empty() && it.path.starts_with('/')));
        let ran = project.env("HTTPS_PROXY", format!("http://me:wrong-word@{proxy}")).apply(&[]).exits(3);
        assert!(!ran.stdout_has("answered HTTP 407").stdout.contains("wrong-word"));
    });
}

const TLS_AGENT: &str = r#"
import http.server, ssl
class Agent(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.wfile.write(b'HTTP/1.0 200 OK\r\nContent-Length: 21\r\n\r\n{"response": "Hello"}')
    do_POST = do_GET
server, context = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Agent), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("leaf.pem", "leaf.key")
server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()
"#;

#[test]
fn it_trusts_exactly_the_certificates_that_curl_does() {
    if !have_program("openssl") || !have_program("curl") {
        return;
    }
    const HELPERS: &str = r#"
        make() { name=$1; shift; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout $name.key -out $name.pem "$@"; }
        named="-addext subjectAltName=DNS:localhost"; issued="-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
        make ca -subj /CN=localhost"#;
    for (script, trusted, variable, works) in [
        ("make leaf -subj /CN=localhost", "leaf.pem", "CURL_CA_BUNDLE", true),
        ("make leaf -subj /CN=x $named", "leaf.pem", "SSL_CERT_FILE", true),
        ("make leaf -subj /CN=x $named $issued", "ca.pem", "REQUESTS_CA_BUNDLE", true),
        ("make leaf -subj /CN=x $named $issued", "leaf.pem", "CURL_CA_BUNDLE", true),
        ("make leaf -subj /CN=localhost", "ca.pem", "CURL_CA_BUNDLE", false),
        ("make leaf -subj /CN=other/O=localhost", "leaf.pem", "CURL_CA_BUNDLE", false),
        ("make leaf -subj /CN=localhost -addext subjectAltName=DNS:other", "leaf.pem", "CURL_CA_BUNDLE", false),
        (
            "make leaf -subj /CN=localhost; openssl x509 -in leaf.pem -key leaf.key -days 0 -out leaf.pem; sleep 1.1",
            "leaf.pem",
            "CURL_CA_BUNDLE",
            false,
        ),
    ] {
        let home = Project::new();
        succeeds(home.tool("sh").args(["-ec", &format!("{HELPERS}\n{script}")]));
        let mut agent = Running(
            home.tool("python3").args(["-c", TLS_AGENT]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap(),
        );
        let port = BufReader::new(agent.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let url = format!("https://localhost:{port}");
        let curl = home.tool("curl").args(["-s", "--noproxy", "*", "--cacert", trusted, &url]).output().unwrap();
        assert_eq!(curl.status.success(), works, "curl: {script}");
        let ran = greeted(&url).env(variable, home.path(trusted)).apply(&[]).exits(if works { 0 } else { 3 });
        assert!(
            works || ran.stdout.contains("invalid peer certificate") && !ran.stdout.contains("not ready"),
            "{ran:?}"
        );
    }
    greeted("https://localhost:1")
        .env("CURL_CA_BUNDLE", "lost.pem")
        .apply(&[])
        .broke("s", "$CURL_CA_BUNDLE names `lost.pem`");
}
