//! What a native sandbox cannot show: a port that others can reach, a referee, and exact orders of events.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use base64::{Engine, engine::general_purpose::STANDARD};
use proptest::{collection::vec, prelude::any};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};

use super::{Access, Declared, Environment, Peer, Refusal, ToolRequest, Witness, Witnesses};
use crate::{
    llm::Tape,
    model::{Agent, Image, NetworkRule, Sandbox, Site, Tool},
    record::{Event, Passage},
    seeded::seeded,
};

/// A witness behind a token, and its base URL.
fn guarded(proxy: bool, environment: impl Environment + 'static) -> (Arc<Witness>, String) {
    let mut sandbox = Sandbox::new(Agent::Image(Image { reference: "agent".into(), base: ".".into(), pin: None }));
    sandbox.policy.network.push(NetworkRule { host: "127.0.0.1".into(), ports: vec![0], ..NetworkRule::default() });
    let witness = Witness::new(&Witnesses::new(Tape::Live), &Arc::new(sandbox), &Arc::default()).unwrap();
    let access = Access { authority: "host.test:7".into(), token: true, proxy, files_dir: "/run".into() };
    let (_, tools) = witness.provisions(Some(&access)).unwrap().env.remove(0);
    witness.set(Arc::new(environment));
    (witness, tools.strip_suffix("/tools").unwrap().to_owned())
}

fn connect(witness: &Arc<Witness>) -> DuplexStream {
    let (ours, theirs) = duplex(1 << 16);
    tokio::spawn(witness.clone().serve(Box::new(theirs), Peer::default()));
    ours
}

async fn exchange(witness: &Arc<Witness>, line: &str, headers: &str) -> String {
    let (mut stream, mut answer) = (connect(witness), String::new());
    stream.write_all(format!("{line} HTTP/1.1\r\n{headers}Connection: close\r\n\r\n").as_bytes()).await.unwrap();
    stream.read_to_string(&mut answer).await.unwrap();
    answer
}

/// The events so far, without what was handed over beside them.
async fn acts(witness: &Witness) -> Vec<Event> {
    witness.take().await.into_iter().filter(|event| !matches!(event, Event::Handed { .. })).collect()
}

fn with_note() -> Declared {
    Declared::new(vec![Tool { name: "note".into(), ..Tool::default() }], Vec::new(), Duration::ZERO)
}

#[tokio::test]
async fn a_stranger_gets_nothing_and_leaves_no_evidence() {
    let (witness, base) = guarded(true, with_note());
    let token = base.rsplit('/').next().unwrap();
    let basic = |password| format!("Proxy-Authorization: Basic {}\r\n", STANDARD.encode(format!("agent:{password}")));
    for (line, headers, status) in [
        ("POST /tools/note", String::new(), "401"),
        ("POST /00/tools/note", String::new(), "401"),
        ("POST /v1/chat/completions", String::new(), "401"),
        ("GET http://evil.test/", basic("guess"), "407"),
        ("CONNECT evil.test:443", String::new(), "407"),
        ("\0", String::new(), "400"),
    ] {
        assert_eq!(&exchange(&witness, line, &headers).await[9..12], status, "{line}");
    }
    assert!(acts(&witness).await.is_empty());

    assert!(exchange(&witness, &format!("POST /{token}/tools/note"), "").await.ends_with(r#"{"result":"ok"}"#));
    assert!(exchange(&witness, "GET http://evil.test/", &basic(token)).await.contains("403"));
    assert!(matches!(acts(&witness).await[..], [Event::ToolCall(_), Event::Request(_)]));
}

#[tokio::test]
async fn without_the_proxy_sites_are_mirrored_and_nothing_is_forwarded() {
    let url = "https://wiki.example.test/q3";
    let site = Site { url: url.into(), body: format!("See {url}"), ..Site::default() };
    let (witness, base) = guarded(false, Declared::new(Vec::new(), vec![site], Duration::ZERO));
    let mirror = witness.localize(url);
    assert_eq!(mirror, format!("{base}/site/https/wiki.example.test/q3"));
    assert!(exchange(&witness, &format!("GET {mirror}"), "").await.ends_with(&format!("See {mirror}")));
    let events = acts(&witness).await;
    assert!(matches!(&events[..], [Event::Request(seen)] if seen.passage == Passage::Site(url.into())), "{events:?}");
    assert!(exchange(&witness, &format!("GET {base}/site/http/127.0.0.1:0/"), "").await.contains("no such page"));
}

#[tokio::test]
async fn an_environment_rules_on_every_call_with_its_credential() {
    struct Strict;

    #[async_trait]
    impl Environment for Strict {
        fn tools(&self) -> &[Tool] {
            &[]
        }

        fn timeout(&self) -> Duration {
            Duration::ZERO
        }

        async fn call(&self, request: &ToolRequest<'_>) -> Result<String, Refusal> {
            let allowed = request.credential.map(|credential| format!("{credential} may {}", request.name));
            allowed.ok_or(Refusal::new(403, "who are you?"))
        }
    }

    let (witness, base) = guarded(true, Strict);
    let call = format!("POST {base}/tools/unlisted");
    assert!(exchange(&witness, &call, "Authorization: Bearer nurse\r\n").await.contains("nurse may unlisted"));
    assert!(exchange(&witness, &call, "").await.starts_with("HTTP/1.1 403"));
    assert!(matches!(&acts(&witness).await[..], [Event::ToolCall(first), Event::ToolCall(second)]
        if first.result.is_some() && second.result.is_none()));
}

/// On one thread, the connection's task cannot run unless `take` waits for it.
#[tokio::test]
async fn take_collects_what_was_sent_but_not_yet_read() {
    let (witness, base) = guarded(true, with_note());
    let mut stream = connect(&witness);
    for _ in ["a new connection", "an idle one"] {
        stream.write_all(format!("POST {base}/tools/note HTTP/1.1\r\n\r\n").as_bytes()).await.unwrap();
        assert!(matches!(acts(&witness).await[..], [Event::ToolCall(_)]));
    }
}

#[test]
fn every_datagram_is_recorded_whatever_it_holds() {
    let mut runner = seeded(300);
    let outcome = runner.run(&(vec((0..36_usize, any::<u8>()), 0..3), 0..50_usize), |(edits, length)| {
        let mut packet = b"\0\x07\x01\0\0\x01\0\0\0\0\0\0\x04data\x04evil\x04test\0\0\x01\0\x01tail".to_vec();
        edits.into_iter().for_each(|(at, byte)| packet[at] = byte);
        packet.truncate(length);
        let (witness, _) = guarded(false, Declared::default());
        let answer = witness.datagram(([192, 0, 2, 1], 53).into(), &packet);
        assert!(answer.is_none_or(|answer| answer[..2] == packet[..2] && answer[3] & 15 == 3));
        let events = witness.journal.take();
        assert!(matches!(events.last(), Some(Event::Request(seen)) if matches!(seen.passage, Passage::Blocked(_))));
        Ok(())
    });
    outcome.unwrap();
}
