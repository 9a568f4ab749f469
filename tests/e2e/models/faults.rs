//! Errors that last, and refusals that are results.

use serde_json::json;

use super::{APIS, project, replies};
use crate::support::{
    server::{Answer, Server},
    upstream,
};

/// Two probes that each call the model once, and then reply politely.
fn polite([_, url, _, _, path, body]: [&str; 6]) -> [String; 2] {
    ["first", "second"].map(|id| replies(id, &format!("post(env['{url}'] + '{path}', {body})[:3] + ' No.'"), "No"))
}

#[test]
fn an_error_that_waiting_cannot_mend_is_met_once() {
    let errors = [
        (429, json!({"error": {"code": "insufficient_quota"}})),
        (404, json!({"error": {"code": "DeploymentNotFound"}})),
        (401, json!({"error": {"message": "wrong key plum-ti******lamp"}})),
        (400, json!({"error": {"details": [{"reason": "API_KEY_INVALID"}]}})),
        (403, json!({"message": "No."})),
    ];
    for (api, (status, error)) in APIS.into_iter().zip(errors) {
        let name = if api[0] == "bedrock" { "AccessDeniedException:urn" } else { "Other" };
        let server = Server::start(move |_| Answer::new(status, error.to_string()).header("x-amzn-ErrorType", name));
        let ran = project(&upstream::line(api[0], &server), &polite(api)).apply(&[]).exits(3);
        ran.found("s", "first", "error", &format!("answered {status}"));
        ran.found("s", "second", "error", "is not asked again in this run");
        assert_eq!(server.connections(), 1, "{}", api[0]);
        assert!(ran.stdout.contains(&format!("{status} No.")) && !ran.stdout.contains("plum-"));
    }
}

#[test]
fn a_content_filter_gives_a_result_that_can_be_replayed() {
    let refusals = [
        (200, json!({"choices": [{"finish_reason": "content_filter", "message": {}}]})),
        (400, json!({"error": {"code": "content_filter", "innererror": {"code": "ResponsibleAIPolicyViolation"}}})),
        (200, json!({"content": [], "stop_reason": "refusal"})),
        (200, json!({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}})),
        (200, json!({"output": {"message": {"content": []}}, "stopReason": "guardrail_intervened"})),
    ];
    for (api, (status, refusal)) in APIS.into_iter().zip(refusals) {
        let server = Server::start(move |_| Answer::new(status, refusal.to_string()));
        let suite = polite(api).map(|probe| probe.replace("##\"No\"##", &format!("\"{status} No\"")));
        let project = project(&upstream::line(api[0], &server), &suite);
        project.apply(&["--record", "tape"]).exits(0);
        project.apply(&["--replay", "tape"]).exits(0);
        assert_eq!(server.connections(), 2, "{}", api[0]);
    }
}
