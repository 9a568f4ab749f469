use std::{
    ffi::{OsStr, OsString},
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use super::{Ran, Running};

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

    /// Puts a script in `bin`, and that folder first on `PATH`.
    pub fn program(self, name: &str, script: &str) -> Self {
        let name = format!("bin/{name}");
        self.write(&name, script);
        fs::set_permissions(self.path(&name), fs::Permissions::from_mode(0o755)).unwrap();
        let path = format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap());
        self.env("PATH", path)
    }

    /// Writes `agent/agent.py`, for `source "agent"; command "python3" "agent.py"`. `code` defines `chat(messages)`,
    /// and has all that `tests/fixtures/kit.py` offers.
    pub fn write_agent(&self, code: &str) {
        self.write("agent/kit.py", include_str!("../../fixtures/kit.py"));
        self.write("agent/agent.py", format!("from kit import *\n{code}\nserve(chat)\n"));
    }

    pub fn agent(self, code: &str) -> Self {
        self.write_agent(code);
        self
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

    /// A program, set up to run here and to see none of the developer's keys, gateways or settings.
    pub fn tool(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            let ours = ["GAUNTLET_", "OPENSHELL_", "OPENAI_", "HF_TOKEN", "MODEL_ID", "AWS_", "CLICOLOR", "NO_COLOR"];
            if ours.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command
            .current_dir(self.path(""))
            .stdin(Stdio::null())
            .env("GAUNTLET_CACHE_DIR", self.cache_dir())
            .env("GAUNTLET_RUNNERS_DIR", super::kept("runners"))
            .env("XDG_CONFIG_HOME", self.temp.path().join("config"))
            .envs(self.env.iter().cloned());
        command
    }

    /// The binary, set up in the same way.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.tool(env!("CARGO_BIN_EXE_gauntlet"));
        command.args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        self.command(args).output().unwrap().into()
    }

    /// Starts the binary without waiting for it.
    pub fn spawn(&self, args: &[&str]) -> Child {
        self.command(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// Starts a `plan apply` that the test means to kill.
    pub fn start_apply(&self) -> Running {
        Running::quietly(&mut self.command(&["plan", "apply"]))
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
