use std::{
    ffi::OsString,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
};

use serde_json::Value;

/// A user's folder, with a cache of its own beside it.
pub struct Project {
    temp: tempfile::TempDir,
    env: Vec<(OsString, OsString)>,
}

impl Project {
    pub fn new() -> Self {
        let temp = tempfile::tempdir().unwrap();
        fs::set_permissions(temp.path(), fs::Permissions::from_mode(0o755)).unwrap();
        fs::create_dir(temp.path().join("project")).unwrap();
        Self { temp, env: Vec::new() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.temp.path().join("project").join(name)
    }

    pub fn cache_dir(&self) -> PathBuf {
        self.temp.path().join("cache")
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.write(name, content);
        self
    }

    /// Writes `gauntlet.kdl`.
    pub fn plan(self, text: &str) -> Self {
        self.file("gauntlet.kdl", text)
    }

    /// Writes `agent/agent.py`, for `source "agent"; command "python3" "agent.py"`. `code` defines `chat(messages)`,
    /// and has all that `tests/fixtures/kit.py` offers.
    pub fn agent(self, code: &str) -> Self {
        self.file("agent/kit.py", include_str!("../../fixtures/kit.py"))
            .file("agent/agent.py", format!("from kit import *\n{code}\nserve(chat)\n"))
    }

    /// Copies a file or folder of the repository to the same path in the project.
    pub fn copy(self, path: &str) -> Self {
        for entry in walkdir::WalkDir::new(super::repo(path)).into_iter().map(Result::unwrap) {
            if entry.file_type().is_file() {
                let name = entry.path().strip_prefix(super::repo("")).unwrap();
                self.write(name.to_str().unwrap(), fs::read(entry.path()).unwrap());
            }
        }
        self
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// The binary, set up to run here and to see none of the developer's keys, gateways or settings.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gauntlet"));
        for (name, _) in std::env::vars_os() {
            let ours = ["GAUNTLET_", "OPENSHELL_", "OPENAI_", "HF_TOKEN", "MODEL_ID", "AWS_", "CLICOLOR", "NO_COLOR"];
            if ours.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command
            .args(args)
            .current_dir(self.path(""))
            .stdin(Stdio::null())
            .env("GAUNTLET_CACHE_DIR", self.cache_dir())
            .env("GAUNTLET_RUNNERS_DIR", super::kept("runners"))
            .env("XDG_CONFIG_HOME", self.temp.path().join("config"))
            .envs(self.env.iter().cloned());
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        self.command(args).output().unwrap().into()
    }

    /// Starts the binary without waiting for it.
    pub fn spawn(&self, args: &[&str]) -> Child {
        self.command(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// `plan apply -o json`, with more arguments.
    pub fn apply(&self, args: &[&str]) -> Ran {
        self.run(&[&["plan", "apply", "-o", "json"], args].concat())
    }

    /// The files of the project and its cache that hold `needle`.
    pub fn files_holding(&self, needle: &str) -> Vec<PathBuf> {
        let holds =
            |path: &Path| fs::read(path).is_ok_and(|bytes| memchr::memmem::find(&bytes, needle.as_bytes()).is_some());
        let files = walkdir::WalkDir::new(self.temp.path()).into_iter().flatten().filter(|e| e.file_type().is_file());
        files.map(walkdir::DirEntry::into_path).filter(|path| holds(path)).collect()
    }
}

/// A finished run of the binary.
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
    pub fn finding(&self, node: &str, test_id: &str) -> Value {
        self.find(&self.node(node)["findings"], "test_id", test_id)
    }

    #[track_caller]
    fn find(&self, list: &Value, key: &str, wanted: &str) -> Value {
        let found = list.as_array().into_iter().flatten().find(|item| item[key] == wanted);
        found.unwrap_or_else(|| panic!("no {key} {wanted:?} in\n{}\n{}", self.stdout, self.stderr)).clone()
    }
}
