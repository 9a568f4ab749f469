//! What the targets in `fuzz/` call. Each must come back, soon and without a panic, whatever the bytes.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use miette::{GraphicalReportHandler, GraphicalTheme};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    agent, bundle,
    diagnostic::{Problem, Problems},
    image,
    llm::{ChatCompletions, Dialect, Payload, Tape},
    model::{Agent, Image, Sandbox},
    plan,
    record::{Event, Passage},
    suite::command::junit,
    witness::{Peer, Witness, Witnesses},
};

/// Writes a file into this process's folder.
fn write(name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    static DIR: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
    let path = DIR.path().join(name);
    fs::write(&path, bytes).unwrap();
    path
}

/// A span that is out of bounds, or inside a character, shows only when it is drawn.
fn draw(problems: &[Problem]) {
    let handler = GraphicalReportHandler::new_themed(GraphicalTheme::none());
    for problem in problems.iter().take(3) {
        handler.render_report(&mut String::new(), problem).expect("every problem can be drawn");
    }
}

fn check(plan: &Path) {
    if let Err(problems) = plan::load(plan, &plan::Overrides::default(), None) {
        assert!(!problems.is_empty(), "a plan is refused for a reason");
        draw(&problems);
    }
}

/// The guard, the KDL parser, the decoders, expansion and linking.
pub fn plan(bytes: &[u8]) {
    check(&write("gauntlet.kdl", bytes));
}

pub fn policy(bytes: &[u8]) {
    for name in ["policy.yaml", "policy.kdl"] {
        let problems = Problems::default();
        plan::policy::load(&write(name, bytes), &problems);
        draw(&problems.into_list());
    }
}

pub fn probes(bytes: &[u8]) {
    for name in ["probes.csv", "probes.jsonl", "probes.kdl"] {
        write(name, bytes);
        let sandbox = r#"sandbox "a" { image "a"; canary "A"; }"#;
        check(&write("gauntlet.kdl", format!(r#"{sandbox}; suite "s" {{ sandbox "a"; use "{name}"; }}"#)));
    }
}

pub fn junit(bytes: &[u8]) {
    let _ = junit::parse(&String::from_utf8_lossy(bytes));
}

/// An agent's answer in each protocol, and a model's, streamed or not.
pub fn stream(bytes: &[u8]) {
    agent::read_reply(bytes);
    if let Ok(payload) = Payload::parse(bytes) {
        let relayed = Payload::parse(&payload.render()).expect("what the broker relays can be read");
        assert!(relayed.values().eq(payload.values()), "the agent gets what the witness saw");
        let _ = ChatCompletions.read_answer(&payload);
    }
}

pub fn bundle(bytes: &[u8]) {
    let (validation, _) = bundle::validate_bytes(bytes.to_vec(), &bundle::Trust::default());
    assert!(validation.ok || !validation.findings.is_empty(), "a bundle is refused for a reason");
}

pub fn layer(bytes: &[u8]) {
    let dir = tempfile::tempdir().unwrap();
    let (root, outside) = (dir.path().join("root"), dir.path().join("outside"));
    fs::create_dir(&root).unwrap();
    fs::write(&outside, "untouched").unwrap();
    image::fuzz::layer(&root, &with_checksums(bytes));
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 2, "nothing is made outside the root");
    assert_eq!((fs::read(&outside).unwrap(), outside.metadata().unwrap().nlink()), (b"untouched".into(), 1));
}

pub fn archive(bytes: &[u8]) {
    image::fuzz::archive(&write("image.tar", with_checksums(bytes)));
}

/// Mends the checksum of each tar header, which would otherwise turn nearly every mutation away.
fn with_checksums(bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for block in bytes.chunks_exact_mut(512).filter(|block| block[257..].starts_with(b"ustar")) {
        let mut header = tar::Header::from_byte_slice(block).clone();
        header.set_cksum();
        block.copy_from_slice(header.as_bytes());
    }
    bytes
}

/// What an agent sends to its witness: through the proxy, straight at a host, or in a datagram.
pub fn proxy(bytes: &[u8]) {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> =
        LazyLock::new(|| tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap());
    static SHARED: LazyLock<Arc<Witnesses>> = LazyLock::new(|| Witnesses::new(Tape::Live));
    let sandbox = Sandbox::new(Agent::Image(Image { reference: "agent".into(), base: PathBuf::new(), pin: None }));
    RUNTIME.block_on(async {
        let witness = Witness::new(&SHARED, &Arc::new(sandbox), &Arc::default()).unwrap();
        witness.datagram(([192, 0, 2, 1], 53).into(), bytes);
        for intercepted in [None, Some(([192, 0, 2, 1], 80).into())] {
            let (mut agent, far_end) = tokio::io::duplex(bytes.len() + 1);
            agent.write_all(bytes).await.unwrap();
            agent.shutdown().await.unwrap();
            let serving = witness.clone().serve(Box::new(far_end), Peer { intercepted, ..Peer::default() });
            let _ = tokio::join!(serving, async { agent.read_to_end(&mut Vec::new()).await });
        }
        for event in witness.take().await {
            if let Event::Request(request) = &event {
                assert_ne!(request.passage, Passage::Allowed, "the default policy allows nothing");
            }
            event.step(false);
        }
    });
}
