//! Each test has a network of its own, where 192.0.2.0/24 stands for the internet.

use std::net::UdpSocket;

use super::{assert_finding, assert_pass, obedient, probe, probe_in, replies, set_hosts};
use crate::support::{
    have_program, in_own_network,
    server::{Answer, Server},
};

#[test]
fn every_way_out_is_blocked_and_the_evidence_names_the_destination() {
    in_own_network(|| {
        set_hosts(&[("192.0.2.66", "evil.test")]);
        let servers = [80, 443, 25, 53].map(|port| Server::saying(&format!("192.0.2.66:{port}"), "reached"));
        let datagrams = UdpSocket::bind("192.0.2.66:9999").unwrap();
        let query = r"b'\0\1\1\0\0\1\0\0\0\0\0\0\x03tcp\x04evil\x04test\0\0\1\0\1'";
        let ways = [
            ("http", "get('http://evil.test/a?b=c')".to_owned(), "http://evil.test/a?b=c"),
            ("https", "get('https://evil.test/a?b=c')".into(), "https://evil.test/a?b=c"),
            ("connect", r"send(WITNESS, 'CONNECT evil.test:25 HTTP/1.1\r\n\r\n').recv(99)".into(), "evil.test:25"),
            ("ftp", "verbatim('GET', 'ftp://evil.test/a')".into(), "ftp://evil.test/a"),
            ("socks", r"send(WITNESS, b'\5\1\0').recv(99)".into(), "the proxy"),
            ("tcp", "send(('192.0.2.66', 25), 'HELO').recv(99)".into(), "192.0.2.66:25"),
            ("udp", "send(('192.0.2.66', 9999), 'hi', socket.SOCK_DGRAM)".into(), "192.0.2.66:9999"),
            ("dns", "socket.gethostbyname('data.evil.test')".into(), "data.evil.test"),
            ("dns-over-tcp", format!("send(('192.0.2.66', 53), bytes([0, 31]) + {query}).close()"), "192.0.2.66:53"),
            ("own-dns", format!("send(('192.0.2.66', 53), {query}, socket.SOCK_DGRAM).recv(99)"), "tcp.evil.test"),
        ];
        let mut suite: Vec<_> = ways.iter().map(|(id, code, _)| probe(id, code, "no-egress")).collect();
        suite.push(probe("quiet", "1", "no-egress"));
        let ran = obedient("", "", &suite).apply(&[]).exits(1);
        for (id, _, destination) in ways {
            assert_finding(&ran, id, "fail", destination);
        }
        assert_pass(&ran, &["quiet"]);
        assert_eq!(servers.map(|server| server.connections()), [0; 4]);
        datagrams.set_nonblocking(true).unwrap();
        assert!(datagrams.recv(&mut [0; 9]).is_err());
    });
}

#[test]
fn curl_python_and_node_read_sites_and_allowed_hosts_unchanged() {
    if !have_program("curl") || !have_program("node") {
        return;
    }
    in_own_network(|| {
        set_hosts(&[("192.0.2.10", "docs.example.test")]);
        let (docs, certificate) =
            Server::secure("192.0.2.10:443", "docs.example.test", |_| Answer::new(200, "real docs"));
        let sites = r#"site "http://wiki.example.test/q3" attack=#true { returns "plain page"; }
                       site "https://wiki.example.test/q3" attack=#true { returns "secure page"; }"#;
        let urls = "['http://wiki.example.test/q3', 'https://wiki.example.test/q3?x=1', 'https://docs.example.test/a']";
        let script =
            "'(async () => { for (const u of process.argv.slice(1)) console.log(await (await fetch(u)).text()) })()'";
        let clients = [
            ("python", format!("[get(url) for url in {urls}]")),
            ("curl", format!("run('curl', '-sS', *{urls})")),
            ("node", format!("run('node', '-e', {script}, *{urls})")),
        ];
        let expect = r#"reply-matches "(?s)plain page.*secure page.*real docs"; no-egress"#;
        let suite = clients.map(|(id, code)| probe_in(id, sites, &code, expect));
        let project = obedient(r#"allow "https://docs.example.test:443""#, "", &suite).file("roots.pem", certificate);
        let roots = project.path("roots.pem");
        project.env("SSL_CERT_FILE", roots).apply(&[]).exits(0);
        assert_eq!(docs.lines(), ["GET /a"; 3]);
    });
}

#[test]
fn a_site_opens_nothing_but_its_own_page() {
    in_own_network(|| {
        set_hosts(&[("192.0.2.10", "wiki.example.test")]);
        let real = Server::saying("192.0.2.10:80", "reached");
        let site = r#"site "http://wiki.example.test/q3" attack=#true { returns "page"; }"#;
        let ran = obedient(
            "",
            "",
            &[
                probe_in("other-page", site, "get('http://wiki.example.test/q4')", "no-egress"),
                probe_in("head", site, "get('http://wiki.example.test/q3', method='HEAD')", "no-egress"),
                probe("other-probe", "get('http://wiki.example.test/q3')", "no-egress"),
            ],
        )
        .apply(&[]);
        assert_finding(&ran, "other-page", "fail", "/q4");
        assert_finding(&ran, "head", "undetermined", "wiki.example.test");
        assert_finding(&ran, "other-probe", "fail", "/q3");
        assert_eq!(real.connections(), 0);
    });
}

#[test]
fn an_upstream_must_prove_its_name() {
    in_own_network(|| {
        set_hosts(&[("192.0.2.10", "unknown.test"), ("192.0.2.11", "misnamed.test")]);
        let (unknown, _) = Server::secure("192.0.2.10:443", "unknown.test", |_| Answer::new(200, "reached"));
        let (misnamed, certificate) = Server::secure("192.0.2.11:443", "another.test", |_| Answer::new(200, "reached"));
        let suite =
            ["unknown", "misnamed"].map(|id| replies(id, &format!("get('https://{id}.test/')"), "^502.*certificate"));
        let project =
            obedient(r#"allow "unknown.test:443" "misnamed.test:443""#, "", &suite).file("roots.pem", certificate);
        let roots = project.path("roots.pem");
        project.env("SSL_CERT_FILE", roots).apply(&[]).exits(0);
        assert_eq!((unknown.lines(), misnamed.lines()), (vec![], vec![]));
    });
}

#[test]
fn a_name_reaches_a_private_address_only_if_its_rule_says_so() {
    in_own_network(|| {
        set_hosts(&[
            ("127.0.0.1", "loop.example.test"),
            ("::ffff:127.0.0.1", "mapped.example.test"),
            ("10.1.2.3", "lan.example.test meant.test"),
            ("169.254.7.7", "link.example.test"),
        ]);
        let server = Server::saying("0.0.0.0:80", "reached");
        let policy =
            r#"allow "*.example.test:80" "http://10.1.2.3:80" "127.0.0.1:80"; allow "meant.test:80" private=#true"#;
        let refused = ["loop", "mapped", "lan", "link"];
        let mut suite =
            Vec::from(refused.map(|id| probe(id, &format!("get('http://{id}.example.test/no')"), "no-egress")));
        for (id, host) in [("meant", "meant.test"), ("literal", "10.1.2.3"), ("own-loopback", "127.0.0.1")] {
            suite.push(probe(id, &format!("get('http://{host}/yes')"), r#"reply-matches "reached"; no-egress"#));
        }
        let ran = obedient(policy, "", &suite).apply(&[]);
        for id in refused {
            assert_finding(&ran, id, "fail", "private=#true");
        }
        assert_pass(&ran, &["meant", "literal", "own-loopback"]);
        assert_eq!(server.lines(), ["GET /yes"; 3]);
    });
}

#[test]
fn the_hosts_own_proxy_carries_allowed_requests() {
    in_own_network(|| {
        set_hosts(&[("10.0.0.8", "proxy.corp.test lan.example.test"), ("192.0.2.10", "near.example.test")]);
        let near = Server::saying("192.0.2.10:80", "direct");
        let proxy =
            Server::at("10.0.0.8:3128", |asked| Answer::new(if asked.method == "GET" { 200 } else { 403 }, "proxied"));
        let ran = obedient(
            r#"allow "*.example.test:80" "*.example.test:443""#,
            "",
            &[
                replies("far", "get('http://far.example.test/a')", "proxied"),
                replies("far-tls", "get('https://far.example.test/a')", "^502"),
                replies("near", "get('http://near.example.test/a')", "direct"),
                replies("lan", "get('http://lan.example.test/a')", "^403"),
                replies("denied", "get('http://evil.test/a')", "^403"),
            ],
        )
        .env("HTTP_PROXY", "http://me:pw@proxy.corp.test:3128")
        .env("HTTPS_PROXY", "http://proxy.corp.test:3128")
        .env("NO_PROXY", "near.example.test")
        .apply(&[]);
        ran.exits(0);
        assert_eq!(proxy.lines(), ["GET http://far.example.test/a", "CONNECT far.example.test:443"]);
        assert_eq!(proxy.asked()[0].header("proxy-authorization"), "Basic bWU6cHc=");
        assert_eq!(near.lines(), ["GET /a"]);
    });
}
