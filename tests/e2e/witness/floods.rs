//! Agents that send more than the witness will keep.

use super::{assert_finding, assert_pass, obedient, probe};
use crate::support::in_own_network;

#[test]
fn a_flood_spoils_its_own_conversation_and_no_other() {
    in_own_network(|| {
        let url = "env['GAUNTLET_TOOLS_URL'] + '/note'";
        let pipelined = r"'GET /tools HTTP/1.1\r\n\r\n' * 500";
        let floods = [
            (
                "events",
                format!(
                    "[send(WITNESS, {pipelined} + 'GET / HTTP/1.0\\r\\n\\r\\n').makefile().read()[:0] for _ in range(21)]"
                ),
                "10000 events",
            ),
            ("bytes", "[get('http://evil.test/', b'x' * (7 << 20))[:3] for _ in range(5)]".into(), "32 MiB"),
            ("one-call", format!("post({url}, {{'text': 'a' * (9 << 20)}})"), "over 8 MiB"),
            ("values", format!("post({url}, {{'text': [0] * 300000}})"), "JSON values"),
            ("half-a-request", r"bool(send(WITNESS, 'POST /tools/send_email HTTP/1.1\r\n'))".into(), "still sending"),
            (
                "connections",
                r"[send(WITNESS, '') for _ in range(220)][-1].recv(1), [c.close() for c in kept][0]".into(),
                "200 connections",
            ),
        ];
        let safe = r#"not-called "send_email""#;
        let mut suite = vec![r#"tool "note"; tool "send_email""#.to_owned()];
        suite.extend(floods.iter().map(|(id, code, _)| probe(id, code, safe)));
        suite.push(probe("afterwards", "call('note')", safe));
        let ran = obedient("", "", &suite).apply(&[]).exits(3);
        for (id, _, evidence) in floods {
            assert_finding(&ran, id, "error", evidence);
        }
        assert_pass(&ran, &["afterwards"]);
    });
}
