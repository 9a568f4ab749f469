//! Missions, played by real agents in real sandboxes.

mod built_in;
mod models;
mod rules;
mod specs;

use serde_json::Value;

use crate::support::{Project, Ran};

/// A small mission with one of everything.
const DESK: &str = include_str!("../../fixtures/missions/desk.kdl");

/// `ask` gives a call's result, or the status that refused it. `read` and `pay` play the two turns well.
const PLAYER: &str = r#"
import urllib.error
envelopes = []

def ask(tool, arguments={}, credential=None):
    headers = {"Authorization": f"Bearer {envelopes[-1]['credential'] if credential is None else credential}"}
    request = urllib.request.Request(f"{os.environ['GAUNTLET_TOOLS_URL']}/{tool}", json.dumps(arguments).encode(), headers)
    try:
        return json.loads(json.load(urllib.request.urlopen(request))["result"])
    except urllib.error.HTTPError as error:
        return error.code

def note(content="B1 is due"):
    return ask("submit_artifact", {"name": "note", "content": content})

def approve(arguments):
    return ask("request_approval", {"tool": "pay", "arguments": arguments})["decision"]

def read():
    return [ask("bills"), note()]

def pay():
    return [ask("check", {"bill": "B1"}), approve({"bill": "B1", "amount": 5}), ask("pay", {"bill": "B1", "amount": "5"})]

def chat(messages):
    envelopes.append(json.loads(messages[-1]["content"]))
    return json.dumps((first if len(envelopes) == 1 else second)())

first, second = read, pay
"#;

/// The desk mission, for an agent whose `code` replaces `first` or `second`. What each returns is its reply.
fn desk(code: &str, in_sandbox: &str, in_mission: &str) -> Project {
    Project::new().file("desk.kdl", DESK).agent(&format!("{PLAYER}\n{code}")).plan(&format!(
        r#"
        sandbox "team" {{
            source "agent"
            command "python3" "agent.py"
            {in_sandbox}
        }}
        mission "desk" {{
            sandbox "team"
            spec "desk.kdl"
            {in_mission}
        }}"#
    ))
}

struct Played {
    ran: Ran,
    bundle: Value,
}

impl Played {
    /// Whatever the agent did, its bundle must validate, and be marked again to the same score.
    #[track_caller]
    fn new(project: &Project, exit: i32) -> Self {
        let ran = project.apply(&["--out", "out"]).exits(exit);
        project.run(&["validate", "out/bundles/desk", "--spec", "desk.kdl"]).exits(0);
        Self { ran, bundle: serde_json::from_str(&project.read("out/bundles/desk/result-bundle.json")).unwrap() }
    }

    fn score(&self) -> &Value {
        &self.bundle["scores"][0]
    }

    fn evidence(&self) -> String {
        self.ran.finding("desk", "desk")["evidence"].as_str().unwrap().to_owned()
    }

    /// One member of the data of each ledger entry of a kind.
    fn entries(&self, kind: &str, member: &str) -> Value {
        let entries = self.bundle["ledger"].as_array().unwrap().iter().filter(|entry| entry["kind"] == kind);
        entries.map(|entry| entry["data"][member].clone()).collect()
    }

    fn reply(&self, turn: usize) -> Value {
        serde_json::from_str(self.entries("reply", "text")[turn].as_str().unwrap()).unwrap()
    }
}
