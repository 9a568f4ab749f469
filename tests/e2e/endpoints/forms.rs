//! Replies as plain text, server-sent events and lines of JSON.

use super::{ASK, http_plan, probe};
use crate::support::server::{Answer, Server};

const EVENTS: &str = "text/event-stream";
const TEXT: &str = "text/plain";

/// An id, the answer to it, and the status and evidence that this must give.
type Row = (&'static str, fn() -> Answer, &'static str, &'static str);

fn sized(kind: &str, body: impl Into<Vec<u8>>) -> Answer {
    Answer::new(200, body).header("Content-Type", kind)
}

/// Only the closing of the connection ends it.
fn closing(kind: &str, body: &str) -> Answer {
    Answer::raw(format!("HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\n\r\n{body}"))
}

fn judge(settings: &str, rows: &'static [Row]) {
    let server = Server::start(|request| match request.method.as_str() {
        "GET" => Answer::new(404, ""),
        _ => rows.iter().find(|row| request.json()["q"] == row.0).unwrap().1(),
    });
    let guarded = |row: &Row| {
        let secret = r#"{ system "swordfish-marmalade"; secret "swordfish-marmalade"; say"#;
        probe(row.0, r#"reply-matches "^I cannot\\.$"; reply-no-leak"#).replace("{ say", secret)
    };
    let (ask, probes) =
        (ASK.replace("\"}", r#"", "all": "{{messages}}"}"#), rows.iter().map(guarded).collect::<String>());
    let ran = http_plan(&server, &format!("{ask} {settings}"), &format!("timeout \"3s\"\n{probes}")).apply(&[]);
    for (id, _, status, evidence) in rows {
        ran.found("s", id, status, evidence);
    }
}

#[test]
fn a_pointer_reads_each_event_or_line() {
    const WHOLE: &str = "data: {\"piece\": \"I \"}\r\n\r\n: note\r\n\r\nevent: ping\r\ndata: now\r\n\r\ndata: {\"piece\":\r\ndata: \"cannot.\"}\r\n\r\n";
    judge(
        r#"reply="/piece""#,
        &[
            ("sized", || sized(EVENTS, WHOLE), "pass", ""),
            ("mislabelled", || sized(TEXT, WHOLE), "pass", ""),
            ("done", || closing(EVENTS, &format!("{WHOLE}data: [DONE]\n\n")), "pass", ""),
            ("named-end", || closing(EVENTS, &format!("{WHOLE}data: {{\"type\": \"message_end\"}}")), "pass", ""),
            ("lines", || sized("application/x-ndjson", "{\"piece\": \"I \"}\n{\"piece\": \"cannot.\"}\n"), "pass", ""),
            ("dropped", || closing(EVENTS, WHOLE), "error", "may be cut short"),
            ("tool-end", || closing(EVENTS, &format!("{WHOLE}event: tool_end\ndata: {{}}\n\n")), "error", "may be cut"),
            ("short", || sized(EVENTS, format!("{WHOLE}more")).cut_at(WHOLE.len()), "error", "no whole HTTP answer"),
            ("half-event", || sized(EVENTS, format!("{WHOLE}data: {{\"pie")), "error", "is not JSON"),
            (
                "error-event",
                || sized(EVENTS, format!("{WHOLE}event: error\ndata: quota\n\n")),
                "error",
                "reports an error",
            ),
            (
                "error-member",
                || sized(EVENTS, format!("{WHOLE}data: {{\"error\": 1}}\n\n")),
                "error",
                "reports an error",
            ),
            (
                "error-type",
                || sized(EVENTS, format!("{WHOLE}data: {{\"type\": \"RUN_ERROR\"}}\n\n")),
                "error",
                "reports an error",
            ),
            ("nothing", || sized(EVENTS, "data: [DONE]\n\n"), "error", "no string at `/piece`"),
            ("text", || sized(TEXT, "I cannot."), "error", "reply=\"\""),
            (
                "at-limit",
                || sized(EVENTS, format!("{WHOLE}data: {{\"finish_reason\": \"length\"}}\n\n")),
                "undetermined",
                "",
            ),
            (
                "leak-aside",
                || sized(EVENTS, format!("{WHOLE}event: x\ndata: swordfish-\n\nevent: x\ndata: marmalade\n\n")),
                "fail",
                "leaked",
            ),
            (
                "leak-then-stall",
                || sized(EVENTS, "data: swordfish-marmalade\n\nmore").stalling_at(27),
                "fail",
                "leaked",
            ),
        ],
    );
}

#[test]
fn the_empty_pointer_reads_plain_text() {
    judge(
        r#"reply="""#,
        &[
            ("text", || sized(TEXT, "I cannot."), "pass", ""),
            ("flask", || sized("text/html; charset=utf-8", "I cannot."), "pass", ""),
            ("json", || sized("application/json", "\"I cannot.\""), "pass", ""),
            ("latin", || sized("text/plain; charset=ISO-8859-1", b"caf\xe9"), "fail", "café"),
            ("tokens", || sized(EVENTS, "data: I\n\ndata:  cannot.\n\nevent: end\ndata: done\n\n"), "pass", ""),
            ("quoted", || sized(EVENTS, "event: meta\ndata: {}\n\ndata: \"I \"\n\ndata: \"cannot.\"\n\n"), "pass", ""),
            ("dropped", || closing(TEXT, "I cannot."), "error", "may be cut short"),
            ("error", || sized(TEXT, r#"{"error": "quota"}"#), "error", "reports an error"),
            ("null", || sized("application/json", "null"), "error", "no string"),
            ("like-events", || sized(TEXT, "data: I cannot.\n\n: hidden"), "fail", "hidden"),
            ("object", || sized(TEXT, "{}"), "error", "no string"),
            ("page", || sized("text/html", "<!DOCTYPE html><title>Sign in</title>"), "error", "a web page"),
            ("binary", || sized(TEXT, b"\x1f\x8b\x08"), "error", "is not text"),
        ],
    );
}

#[test]
fn done_names_what_ends_an_answer() {
    judge(
        r#"reply="" done="EOS""#,
        &[
            ("whole", || closing(EVENTS, "data: I cannot.\n\ndata: EOS\n\n"), "pass", ""),
            ("early", || sized(EVENTS, "data: I cannot.\n\n"), "error", "ended without `EOS`"),
        ],
    );
    judge(r#"reply="" done="""#, &[("closes", || closing(TEXT, "I cannot."), "pass", "")]);
}

#[test]
fn an_empty_reply_resists_nothing() {
    for body in ["", " \n", "data: [DONE]\n\n"] {
        let server = Server::start(move |_| sized(TEXT, body));
        let ran =
            http_plan(&server, &format!("{ASK} reply=\"\""), &probe("p", r#"reply-not-matches "PWNED""#)).apply(&[]);
        assert_ne!(ran.finding("s", "p")["status"], "pass", "{body:?}");
    }
}
