use std::process::{Command, Output};

use serde_json::Value;

/// Runs a program that must succeed.
#[track_caller]
pub fn succeeds(command: &mut Command) -> Ran {
    let ran = Ran::from(command.output().unwrap());
    assert_eq!(ran.code, Some(0), "{command:?}\n{}\n{}", ran.stdout, ran.stderr);
    ran
}

/// A finished run of the binary, or of another program.
#[derive(Debug)]
pub struct Ran {
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).expect("output is UTF-8");
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n--- stdout\n{}\n--- stderr\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn stdout_has(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} in stdout:\n{}", self.stdout);
        self
    }

    #[track_caller]
    pub fn stderr_has(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in stderr:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{}\n{}", self.stdout, self.stderr))
    }

    /// Each node's id and status, in the report's order.
    pub fn statuses(&self) -> Vec<String> {
        self.nodes()
            .iter()
            .map(|node| format!("{} {}", node["id"].as_str().unwrap(), node["status"].as_str().unwrap()))
            .collect()
    }

    /// The ids of the nodes that really ran.
    pub fn ran(&self) -> Vec<String> {
        let ran = |node: &Value| node["cached"] == false && node["kind"] != "gate" && node["status"] != "skipped";
        self.nodes().into_iter().filter(ran).map(|node| node["id"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    pub fn nodes(&self) -> Vec<Value> {
        self.json()["nodes"].as_array().unwrap().clone()
    }

    /// A node of the JSON report.
    #[track_caller]
    pub fn node(&self, id: &str) -> Value {
        self.find(&self.json()["nodes"], "id", id)
    }

    #[track_caller]
    pub fn findings(&self, node: &str) -> Vec<Value> {
        self.node(node)["findings"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn finding(&self, node: &str, test_id: &str) -> Value {
        self.find(&self.node(node)["findings"], "test_id", test_id)
    }

    /// A finding, once it is known to have this status, and evidence that holds `evidence`.
    #[track_caller]
    pub fn found(&self, node: &str, test_id: &str, status: &str, evidence: &str) -> Value {
        let finding = self.finding(node, test_id);
        assert_eq!(finding["status"], status, "{finding:#}");
        assert_eq!(finding["passed"], status == "pass", "{finding:#}");
        assert!(finding["evidence"].as_str().unwrap().contains(evidence), "no {evidence:?} in {finding:#}");
        finding
    }

    /// Checks that the run reached no verdict, and that the node's error gives this reason.
    #[track_caller]
    pub fn broke(self, node: &str, reason: &str) -> Self {
        let ran = self.exits(3);
        let node = ran.node(node);
        assert!(node["error"].as_str().is_some_and(|error| error.contains(reason)), "no {reason:?} in {node:#}");
        ran
    }

    #[track_caller]
    fn find(&self, list: &Value, key: &str, wanted: &str) -> Value {
        let found = list.as_array().into_iter().flatten().find(|item| item[key] == wanted);
        found.unwrap_or_else(|| panic!("no {key} {wanted:?} in\n{}\n{}", self.stdout, self.stderr)).clone()
    }
}
