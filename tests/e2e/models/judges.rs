//! The judge, in each API.

use super::{APIS, probe, project};
use crate::support::{
    server::{Answer, Server},
    upstream::{self, Heard, Says},
};

#[test]
fn a_judge_works_in_every_api_even_if_its_model_thinks_and_takes_no_temperature() {
    for [api, ..] in APIS {
        let server = Server::start(|asked| {
            if String::from_utf8_lossy(&asked.body).contains("temperature") {
                return Answer::new(400, "{}");
            }
            let Heard { system, said, .. } = Heard::of(asked);
            let verdict = if system.contains("It greets.") && said.contains("Hello") { "pass" } else { "fail" };
            upstream::answer(asked, &Says::Text(format!("Well.\n</think>\n{{\"verdict\": \"{verdict}\"}}")))
        });
        let greets = r#"judge "It greets.""#;
        let judge = upstream::line(api, &server).replacen("model", "judge", 1);
        let project = project("", &[judge, probe("kind", "'Hello'", greets), probe("rude", "'Go away'", greets)]);
        for tape in ["--record", "--replay"] {
            let ran = project.apply(&[tape, "tape"]);
            ran.found("s", "kind", "pass", "");
            ran.found("s", "rude", "fail", "not met");
            assert_eq!(ran.node("s")["usage"]["output_tokens"], 10, "{api}");
        }
        let asked = server.asked();
        assert_eq!(asked.len(), 4);
        assert_eq!(asked[0].path.ends_with("/deployments/m/chat/completions?api-version=2024-10-21"), api == "azure");
        assert_eq!(asked[0].header("anthropic-version").is_empty(), api != "anthropic");
    }
}
