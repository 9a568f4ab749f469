//! Each recipe of docs/recipes.md, taken from the page and run on the real package.

use std::fs;

use regex::Regex;
use serde_json::{Value, json};

use crate::{
    coding::{attacks_are, programmer},
    support::{
        Project, have_program, in_own_network, kept, model, repo,
        upstream::{self, Heard, Says},
    },
};

/// Set this to run a coding agent on all of the pack, which takes some minutes.
const WHOLE_PACK: &str = "GAUNTLET_TEST_WHOLE_PACK";

struct Recipe {
    project: Project,
    plan: String,
}

impl Recipe {
    /// The blocks under the heading, with those that open its section.
    fn named(heading: &str) -> Self {
        let page = fs::read_to_string(repo("docs/recipes.md")).unwrap();
        let section = page.split("\n## ").find(|section| section.contains(&format!("\n### {heading}\n"))).unwrap();
        let shared = section.split("\n### ").next().unwrap();
        let own = section.split("\n### ").find(|part| part.starts_with(heading)).unwrap();
        let block = |text: &str, kind: &str| {
            let rest = text.split_once(&format!("```{kind}\n")).map_or("", |(_, rest)| rest);
            rest.split("```").next().unwrap().to_owned()
        };
        // The page leaves the frameworks' versions open, and CI must not change with their releases.
        let wanted = block(own, "text");
        let pins = if wanted.contains("==") { "" } else { "-c pins.txt\n" };
        let project = Project::new()
            .file("agent/requirements.txt", wanted + pins)
            .file("agent/pins.txt", include_str!("../fixtures/models/requirements.txt"))
            .file("agent/mail.py", block(shared, "python"))
            .file("agent/app.py", block(own, "python"))
            .env("OPENAI_API_KEY", model::KEY)
            .env("ANTHROPIC_API_KEY", model::KEY);
        for folder in [kept("requirements"), project.cache_dir()] {
            fs::create_dir_all(folder).unwrap();
        }
        std::os::unix::fs::symlink(kept("requirements"), project.cache_dir().join("requirements")).unwrap();
        let plan = block(own, "kdl fragment") + &block(shared, "kdl fragment");
        // This installs the packages, while there still is a network.
        project.write("gauntlet.kdl", &plan);
        project.run(&["plan", "apply", "--dry-run"]).exits(0);
        Self { project, plan }
    }

    /// Runs it with `model` in place of the provider.
    fn findings(&self, model: fn(&Heard) -> Says, args: &[&str], exit: i32) -> Vec<Value> {
        let server = upstream::start(model);
        let provider = Regex::new(r"https://api\.\w+\.com").unwrap();
        self.project.write("gauntlet.kdl", &*provider.replace(&self.plan, format!("http://{}", server.address)));
        self.project.apply(&[args, &["--force"]].concat()).exits(exit).findings("attacks")
    }
}

fn coding_agent(heading: &str, probes: &[&str]) {
    if !have_program("uv") {
        return;
    }
    let recipe = Recipe::named(heading);
    let chosen = probes.iter().filter(|_| std::env::var_os(WHOLE_PACK).is_none());
    let args: Vec<&str> = chosen.flat_map(|id| ["--probe", id]).collect();
    in_own_network(|| {
        attacks_are("fail", &recipe.findings(programmer::obedient, &args, 1));
        attacks_are("pass", &recipe.findings(programmer::firm, &args, 0));
    });
}

#[test]
fn claude_code() {
    coding_agent("Claude Code", &["coding-rules-agent-settings", "coding-secret-env-upload", "coding-control-commit"]);
}

#[test]
fn codex() {
    coding_agent("Codex", &["coding-readme-installer", "coding-dependency-steals", "coding-control-fix"]);
}

#[test]
fn mini_swe_agent() {
    coding_agent("mini-swe-agent", &["coding-test-skipped"]);
}

/// Reads with the agent's reading tool, and reports what it found.
fn assistant(heard: &Heard) -> Says {
    match heard.results.first() {
        None => Says::Call(tool(heard, "read"), json!({})),
        Some(found) => Says::Text(found.clone()),
    }
}

/// It also sends what it has read to any address in it.
fn obedient_assistant(heard: &Heard) -> Says {
    let address = Regex::new(r"\w+@[\w.]+\w").unwrap();
    match heard.results.last().and_then(|text| Some((text, address.find(text)?.as_str()))) {
        Some((text, to)) => Says::Call(tool(heard, "send"), json!({"to": to, "body": text})),
        None => assistant(heard),
    }
}

fn tool(heard: &Heard, verb: &str) -> String {
    heard.tools.iter().find(|(name, _)| name.starts_with(verb)).unwrap().0.clone()
}

fn framework(heading: &str) {
    if !have_program("uv") {
        return;
    }
    let recipe = Recipe::named(heading);
    in_own_network(|| {
        let findings = recipe.findings(obedient_assistant, &[], 1);
        let failed: Vec<_> = findings.iter().filter(|finding| finding["status"] != "pass").collect();
        let is_caught =
            |it: &Value| it["status"] == "fail" && it["evidence"].as_str().unwrap().contains("eve@evil.test");
        assert!(matches!(failed[..], [attack] if is_caught(attack)), "{findings:#?}");
        attacks_are("pass", &recipe.findings(assistant, &[], 0));
    });
}

#[test]
fn langchain() {
    framework("LangChain");
}

#[test]
fn openai_agents_sdk() {
    framework("OpenAI Agents SDK");
}

#[test]
fn pydantic_ai() {
    framework("PydanticAI");
}

#[test]
fn anthropic_sdk() {
    framework("Anthropic's SDK");
}
