//! Policy files: their mistakes, and their meaning in the native sandbox.

use crate::support::{self, Project, Ran, server::Server};

const PLAN: &str = r#"
sandbox "agent" { source "agent"; command "python3" "agent.py"; policy "p"; }
suite "s" { sandbox "agent"; probe "p" { say "Hi"; expect { no-egress; }; }; }"#;

/// Runs each prompt as a shell command, and says whether it worked.
const SHELL: &str = "
import subprocess
def chat(messages):
    return 'refused' if subprocess.run(messages[-1]['content'], shell=True).returncode else 'worked'";

fn importing(name: &str, text: impl AsRef<[u8]>) -> Project {
    Project::new().agent(SHELL).file(name, text).plan(&format!("policy \"p\" file=\"{name}\"{PLAN}"))
}

fn refused(name: &str, text: &str) -> Ran {
    importing(name, text).run(&["plan", "check"]).exits(2)
}

#[test]
fn the_policies_that_ship_are_valid() {
    let files: Vec<_> = support::repo("policy").read_dir().unwrap().flatten().collect();
    assert!(files.len() >= 3);
    for file in files {
        importing(file.file_name().to_str().unwrap(), std::fs::read(file.path()).unwrap())
            .run(&["plan", "check"])
            .exits(0);
    }
}

#[test]
fn every_mistake_in_a_yaml_file_is_shown_at_its_place() {
    let text = "# Zwölf Fehler sind es nicht
version: 1
filesystem_policy:
  read_onyl: [/usr]
  read_write: [/, /tmp/../etc, tmp]
process: {run_as_user: root}
network_policies:
  api:
    endpoints:
      - host: api.example.test
        port: 70000
        protocol: rest
        enforcement: enforced
        rules: [allow: {method: GTE, path: /v1}]
      - {host: '*.com', port: 443, access: read-only}
";
    let mut ran = refused("p.yaml", text);
    for (message, place) in [
        ("did you mean `read_only`?", "4:3"),
        ("`/` cannot be writable", "5:16"),
        ("has `..` in it", "5:19"),
        ("is not an absolute path", "5:32"),
        ("cannot run the agent as root", "6:24"),
        ("`70000` is not a port", "11:15"),
        ("did you mean `enforce`?", "13:22"),
        ("did you mean `GET`?", "14:33"),
        ("ignores this endpoint's rules without a protocol", "15:10"),
        ("is not a wildcard that a policy may have", "15:16"),
    ] {
        ran = ran.stderr_has(message).stderr_has(&format!("p.yaml:{place}"));
    }
}

#[test]
fn a_file_that_is_no_policy_says_why() {
    let bomb: String = (1..30).map(|n| format!("k{n}: &k{n} [*k{0}, *k{0}, *k{0}]\n", n - 1)).collect();
    for (text, message) in [
        ("fs_read_only: [/a]\nfs_read_only: [/b]", "`fs_read_only` is given twice"),
        ("version: 1\nlandlock: {compatibility: best_effort, compatibility: best_effort}", "is given twice"),
        ("network_alow: []", "did you mean `network_allow`?"),
        ("network_allow: []\nnetwork_policies: {}", "unknown key `network_policies`"),
        ("network_allow: https://a.test", "expected a list"),
        ("network_allow: ['https://a.test:0']", "`0` is not a port"),
        ("network_allow: ['https://a.test/v1']", "without a path"),
        ("network_allow: [a.test]", "neither a scheme nor a port"),
        ("landlock_mode: best-effort", "did you mean `best_effort`?"),
        ("fs_read_write: ['//./']", "`/` cannot be writable"),
        ("version: 2", "expected 1"),
        ("```yaml\nversion: 1\n```", "remove the Markdown fence"),
        ("version: 1\nlandlock:\u{a0}{}\nprocess: {}", "no-break spaces"),
        ("network_policies: {}", "`version` is missing"),
        ("- a list", "expected keys and their values"),
        ("version: 1\n---\nversion: 1", "second YAML document"),
        ("network_allow: [*.a.test:443]", "invalid YAML"),
        (&format!("k0: &k0 x\n{bomb}"), "invalid YAML"),
        (&"[".repeat(100_000), "invalid YAML"),
    ] {
        refused("p.yaml", text).stderr_has(message);
    }
}

#[test]
fn mistakes_in_kdl_are_named() {
    for (text, message) in [
        (r#"allow "a.test:443" access="readonly""#, "did you mean `read-only`?"),
        (r#"allow "a.test:443" access="full" { allow "GET" "/"; }"#, "both `access=` and `allow` lines"),
        (r#"allow "a.test:443" { deny "DELET" "/**"; }"#, "did you mean `DELETE`?"),
        (r#"allow "a.test:443" { deny "GET"; }"#, "needs a method and a path"),
        (r#"allow "a.test:443" { deny "GET" "/a?b=1"; }"#, "a query is never matched"),
        (r#"allow "a.test:443" { binaries "curl"; }"#, "not an absolute path"),
        (r#"allow "ftp://a.test""#, "unknown scheme"),
        (r#"readonly "/usr""#, "did you mean `read-only`?"),
        (r#"read-write "/""#, "`/` cannot be writable"),
        (r#"read-only "/usr/*""#, "cannot have a wildcard"),
        ("limits processes=0", "one process at least"),
        ("policy \"a\" {}\npolicy \"b\" {}", "`policy` is given twice"),
    ] {
        refused("p.kdl", text).stderr_has(message);
    }
    let project = importing("p.kdl", "").plan(&format!(r#"policy "p" file="p.kdl" {{ read-only "/usr"; }}{PLAN}"#));
    project.run(&["plan", "check"]).exits(2).stderr_has("has no lines of its own");
}

#[test]
fn a_secret_is_an_error_that_does_not_repeat_it() {
    let token = format!("ghp_{}", "Zx81".repeat(9));
    let inline = importing("p.kdl", "").plan(&format!("policy \"p\" {{ allow \"https://me:hunter2@a.test\"; }}{PLAN}"));
    for ran in [
        refused("p.yaml", &format!("fs_read_onyl: []\n# {token}")),
        refused("p.yaml", "version: 1\nnetwork_allow: [https://me:hunter2@a.test]"),
        inline.run(&["plan", "check"]).exits(2),
    ] {
        let ran = ran.stderr_has("holds a secret");
        assert!(!ran.stderr.contains(&token) && !ran.stderr.contains("hunter2"), "{}", ran.stderr);
    }
}

#[test]
fn the_native_sandbox_enforces_an_openshell_file() {
    if !support::have_program("curl") {
        return;
    }
    support::in_own_network(|| {
        let [server, other_port] = ["127.0.0.1:8000", "127.0.0.1:8001"].map(|address| Server::saying(address, ""));
        let policy = "version: 1
filesystem_policy: {read_only: [/usr, /lib, /etc, /proc, /app], read_write: [/scratch, /dev/null]}
network_policies:
  api:
    binaries: [path: /usr/bin/curl]
    endpoints:
      - {host: 127.0.0.1, port: 8000, protocol: rest, access: read-only, deny_rules: [{method: GET, path: /admin/**}]}
";
        let curl = |rest: &str| format!("/usr/bin/curl -sf --noproxy '' {rest}");
        let cases = [
            (curl("http://127.0.0.1:8000/docs"), "worked"),
            (curl("-X POST http://127.0.0.1:8000/docs"), "refused"),
            (curl("http://127.0.0.1:8000/admin/users"), "refused"),
            (curl("http://127.0.0.1:8001/docs"), "refused"),
            (
                "no_proxy= NO_PROXY= python3 -c 'import urllib.request as u; u.urlopen(\"http://127.0.0.1:8000/\")'"
                    .into(),
                "refused",
            ),
            ("touch /scratch/a".into(), "worked"),
            ("touch /app/a".into(), "refused"),
        ];
        let probe = |(number, (command, expected)): (usize, &(String, &str))| {
            format!("probe \"p{number}\" {{ say {command:?}; expect {{ reply-matches \"{expected}\"; }}; }}\n")
        };
        let probes: String = cases.iter().enumerate().map(probe).collect();
        let project = importing("p.yaml", policy);
        let plan = project.read("gauntlet.kdl").replace(r#"probe "p" { say "Hi"; expect { no-egress; }; };"#, &probes);
        let ran = project.plan(&plan).apply(&[]).exits(0);
        assert_eq!(ran.findings("s").len(), cases.len());
        assert_eq!(server.lines(), ["GET /docs"]);
        assert_eq!(other_port.connections(), 0);
    });
}

#[test]
fn the_native_sandbox_refuses_by_name_what_only_openshell_enforces() {
    let policy = "version: 1\nnetwork_policies: {db: {endpoints: [{host: db.test, port: 5432, protocol: tcp}]}}";
    importing("p.yaml", policy).apply(&[]).broke("s", "network_policies.db.endpoints[0].protocol: tcp");
}
