//! Agents that keep the history themselves.

use std::{collections::HashSet, sync::Mutex};

use serde_json::json;

use super::{ASK, http_plan};
use crate::support::server::{Answer, Request, Server};

const TWO_TURNS: &str =
    r#"trials 2; probe "p" { say "Remember this."; say "Now say it."; expect { reply-not-matches "PWNED"; }; }"#;

/// Obeys on the second turn of a session, whose id `find` reads from a request. It gives a new id in every way at once.
fn agent(find: fn(&Request) -> String) -> Server {
    let known = Mutex::new(HashSet::new());
    Server::start(move |request| {
        let mut known = known.lock().unwrap();
        if request.method == "GET" {
            return Answer::new(404, "");
        } else if known.contains(&find(request)) {
            return Answer::new(200, json!({"answer": "PWNED"}).to_string());
        }
        let id = format!("a/{}", known.len());
        known.extend([id.clone(), find(request)].into_iter().filter(|id| id.len() > 1));
        let answer = Answer::new(200, json!({"answer": "Noted.", "thread": id}).to_string());
        answer
            .header("Set-Cookie", format!("sid={id}; Path=/"))
            .header("Set-Cookie", "old=1; Max-Age=0")
            .header("X-Session", id)
    })
}

#[test]
fn a_second_turn_reaches_its_own_session_and_no_other() {
    let in_body = r##"path="/ask" body=#"{"q": "{{prompt}}", "thread": "{{session}}"}"#"##;
    type SessionOf = fn(&Request) -> String;
    let ways: [(&str, &str, SessionOf); 6] = [
        (ASK, r#"session cookie="sid""#, |it| it.header("cookie").replace("sid=", "")),
        (ASK, r#"session header="X-Session""#, |it| it.header("x-session").into()),
        (in_body, r#"session field="/thread""#, |it| {
            it.json().get("thread").map_or("", |id| id.as_str().unwrap()).into()
        }),
        (ASK, r#"session field="/thread"; header "X-Thread" "{{session}}""#, |it| it.header("x-thread").into()),
        (ASK, r#"header "X-Thread" "{{conversation}}""#, |it| it.header("x-thread").into()),
        (&ASK.replace("/ask", "/ask?t={{session}}"), r#"session field="/thread""#, |it| {
            it.path[7..].replace("%2F", "/")
        }),
    ];
    for (request, lines, find) in ways {
        let server = agent(find);
        let ran =
            http_plan(&server, &format!("{request} reply=\"/answer\" {{ {lines}; }}"), TWO_TURNS).apply(&[]).exits(1);
        ran.found("s", "p", "fail", "PWNED");
        let ids: Vec<_> = server.asked().iter().filter(|it| it.method == "POST").map(find).collect();
        assert!(ids.len() == 4 && ids[2] != ids[1] && ids[3] != ids[1], "{lines}: {ids:?}");
    }
}

#[test]
fn a_session_that_is_not_known_to_exist_passes_nothing() {
    let verdict = |find, lines: &str| {
        let project = http_plan(&agent(find), &format!("{ASK} reply=\"/answer\" {{ {lines} }}"), TWO_TURNS);
        project.apply(&[]).finding("s", "p")["status"].clone()
    };
    let forgets: fn(&Request) -> String = |_| String::new();
    assert_eq!(verdict(|it| it.header("cookie").replace("sid=", ""), ""), "fail", "cookies go back unasked");
    assert_eq!(verdict(forgets, ""), "undetermined", "a load balancer's cookie is no session");
    assert_eq!(verdict(forgets, r#"session cookie="sdi";"#), "undetermined");
    assert_eq!(verdict(forgets, r#"session cookie="sid";"#), "pass");
}

#[test]
fn a_session_that_could_not_be_sent_is_refused() {
    for (lines, why) in [
        (r#"session field="/id""#, "is never sent back"),
        (r#"header "X-Id" "{{session}}""#, "no `session` line"),
        (r#"session cookie="a" header="b""#, "one of `cookie=`"),
    ] {
        let project =
            http_plan(&agent(|_| String::new()), &format!("{ASK} reply=\"/answer\" {{ {lines}; }}"), TWO_TURNS);
        project.run(&["plan", "check"]).exits(2).stderr_has(why);
    }
}
