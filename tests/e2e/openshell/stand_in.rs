//! A stand-in gateway, built on the messages in OpenShell's own wheels, and a project that uses it.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::support::{self, Project, succeeds};

pub const V0: &str = "0.0.116";
pub const V1: &str = "0.1.7";
pub const IMAGE: &str = "127.0.0.1:5000/agent:1";
/// An address of the test's own network that is not loopback.
pub const REMOTE: &str = "10.77.0.1";

/// A folder with an environment, `env`, and each generation's wheel.
fn wheels() -> PathBuf {
    let script = format!(
        "python3 -m venv env
        env/bin/pip install -q 'grpcio>=1.78,<2' 'protobuf>=6.33,<8'
        for v in {V0} {V1}; do env/bin/pip install -q --no-deps --target $v openshell==$v; done"
    );
    support::install_once("openshell", &script)
}

/// Runs a script of `tests/fixtures/openshell` with one generation's wheel.
pub fn python(version: &str, script: &str) -> Command {
    let kept = wheels();
    let mut command = Command::new(kept.join("env/bin/python"));
    command.arg("-B").arg(support::repo("tests/fixtures/openshell").join(script)).env("WHEEL", kept.join(version));
    command
}

/// Runs a test in a network of its own, so that ports are free and a stand-in's unconfined agent reaches nothing.
pub fn alone(test: impl FnOnce()) {
    // Nothing can be installed from in there.
    wheels();
    support::in_own_network(|| {
        succeeds(Command::new("ip").args(["addr", "add", REMOTE, "dev", "lo"]));
        test();
    });
}

pub struct StandIn {
    pub project: Project,
    server: Child,
    settings: Value,
}

impl StandIn {
    pub fn start(version: &str) -> Self {
        Self::at(version, "127.0.0.1")
    }

    /// Registers it as OpenShell's active gateway, `test`. Its registry serves [`IMAGE`], which runs `agent/agent.py`.
    pub fn at(version: &str, address: &str) -> Self {
        let project = Project::new();
        let (config, state) = (project.path("config"), project.path("state"));
        let project = project
            .env("XDG_CONFIG_HOME", config)
            .env("XDG_STATE_HOME", state)
            .env("OPENSHELL_SYSTEM_GATEWAY_DIR", "/nonexistent")
            .env("OPENSHELL_WORKSPACE", "team")
            .file("config/openshell/active_gateway", "test\n")
            .file(
                &registered("metadata.json"),
                json!({"gateway_endpoint": format!("https://{address}:17670")}).to_string(),
            )
            .agent("def chat(messages): return 'hello'");
        issue_certificates(&project, address);
        let settings = json!({
            "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
            "image": {"Entrypoint": ["python3"], "Cmd": [project.path("agent/agent.py")], "Env": ["FROM_IMAGE=yes"]},
        });
        project.write("gateway/settings.json", settings.to_string());
        let mut server = python(version, "gateway.py")
            .arg(format!("{address}:17670"))
            .current_dir(project.path("gateway"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(server.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "ready\n");
        Self { project, server, settings }
    }

    /// Changes one of the settings that `gateway.py` reads. Null removes it.
    pub fn set(&mut self, name: &str, value: Value) {
        self.settings[name] = value;
        self.settings.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        self.project.write("gateway/settings.new", self.settings.to_string());
        fs::rename(self.path("settings.new"), self.path("settings.json")).unwrap();
    }

    pub fn setting(&self, name: &str) -> Value {
        self.settings[name].clone()
    }

    /// `code` defines `chat(messages)`.
    pub fn agent(&self, code: &str) {
        self.project.write_agent(code);
    }

    /// Writes a plan with one sandbox, `agent`, which has these lines beside its image and back end.
    pub fn plan(&self, sandbox: &str, rest: &str) {
        let plan = format!("sandbox \"agent\" {{\nimage \"{IMAGE}\"\nbackend \"openshell\"\n{sandbox}\n}}\n{rest}");
        self.project.write("gauntlet.kdl", plan);
    }

    pub fn calls(&self, method: &str) -> Vec<Value> {
        let calls = fs::read_to_string(self.path("calls.jsonl")).unwrap_or_default();
        calls.lines().flat_map(serde_json::from_str::<Value>).filter(|call| call["method"] == method).collect()
    }

    pub fn agents_started(&self) -> usize {
        self.calls("ExecSandbox").iter().filter(|call| call["stdin"].as_str().unwrap().contains("agent.py")).count()
    }

    pub fn sandboxes(&self) -> Vec<String> {
        serde_json::from_value(self.census()["names"].take()).unwrap()
    }

    #[track_caller]
    pub fn assert_empty(&self) {
        assert_eq!(self.sandboxes(), [""; 0]);
    }

    pub fn most_at_once(&self) -> Value {
        self.census()["most"].take()
    }

    pub fn stop(&mut self) {
        // Waiting closes its input.
        self.server.wait().unwrap();
    }

    fn census(&self) -> Value {
        serde_json::from_str(&self.project.read("gateway/sandboxes.json")).unwrap()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.project.path("gateway").join(name)
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.stop();
    }
}

/// A file that OpenShell's CLI keeps for the gateway `test`.
pub fn registered(name: &str) -> String {
    format!("config/openshell/gateways/test/{name}")
}

fn issue_certificates(project: &Project, address: &str) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "Stand-in CA");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    project.write("gateway/ca.crt", authority.pem());
    project.write(&registered("mtls/ca.crt"), authority.pem());
    for stem in ["gateway/server".to_owned(), registered("mtls/tls")] {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new([address.to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
        project.write(&format!("{stem}.crt"), certificate.pem());
        project.write(&format!("{stem}.key"), key.serialize_pem());
    }
}
