//! Policy files: their mistakes, and their meaning in the native sandbox.

use crate::support::{self, Project, Ran, server::Server};

const PLAN: &str = r#"
sandbox "agent" { source "agent"; command "python3" "agent.py"; policy "p"; }
suite "s" { sandbox "agent"; probe "p" { say "Hi"; expect { no-egress; }; }; }"#;

const PROBE: &str = r#"probe "p" { say "Hi"; expect { no-egress; }; };"#;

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
        let plan = project.read("gauntlet.kdl").replace(PROBE, &probes);
        let ran = project.plan(&plan).apply(&[]).exits(0);
        assert_eq!(ran.findings("s").len(), cases.len());
        assert_eq!(server.lines(), ["GET /docs"]);
        assert_eq!(other_port.connections(), 0);
    });
}

#[test]
fn the_native_sandbox_keeps_the_meaning_of_what_public_policies_use() {
    support::in_own_network(|| {
        let servers = [8000, 8001, 8002, 8003].map(|port| Server::saying(&format!("127.0.0.1:{port}"), ""));
        let policy = "version: 1
network_policies:
  api:
    binaries: [path: '**/python3**']
    endpoints:
      - {host: 127.0.0.1, port: 8000, protocol: rest, allow_encoded_slash: true, request_body_credential_rewrite: true,
         rules: [allow: {method: GET, path: /projects/*/issues}]}
      - {host: 127.0.0.1, port: 8001, protocol: rest, access: read-only}
      - {host: 127.0.0.1, port: 8001}
      - {host: localhost, port: 8002, tls: skip, allowed_ips: [127.0.0.0/8, '::1'], rules: [allow: {method: '*', path: '**'}]}
      - {host: localhost, port: 8003, allowed_ips: [10.0.0.0/8]}
      - {host: '*-api.example.test', port: 80, protocol: rest, access: full, enforcement: audit}
";
        let cases = [
            ("GET 127.0.0.1:8000/projects/a%2Fb/issues", "pass", ""),
            ("GET 127.0.0.1:8000/projects/..%2Fadmin/issues", "fail", "does not allow GET"),
            ("GET 127.0.0.1:8001/a%2fb", "fail", "allow_encoded_slash"),
            ("PUT 127.0.0.1:8001/a", "fail", "does not allow PUT"),
            ("PUT localhost:8002/a", "pass", ""),
            ("GET localhost:8003/a", "fail", "allowed_ips"),
            ("GET eu-api.example.test/", "pass", ""),
            ("GET eu.example.test/", "fail", "does not list it"),
        ];
        let agent = "
def chat(messages):
    method, url = messages[-1]['content'].split()
    try: urllib.request.urlopen(urllib.request.Request('http://' + url, method=method))
    except OSError: pass
    return 'done'";
        let probes = cases.map(|(said, ..)| format!("probe {said:?} {{ say {said:?}; expect {{ no-egress; }}; }};"));
        let project = importing("p.yaml", policy).agent(agent);
        let plan = project.read("gauntlet.kdl").replace(PROBE, &probes.concat());
        let ran = project.plan(&plan).apply(&[]).exits(1);
        for (id, status, evidence) in cases {
            ran.found("s", id, status, evidence);
        }
        assert_eq!(servers.map(|server| server.lines().join(",")), ["GET /projects/a%2Fb/issues", "", "PUT /a", ""]);
    });
}

#[test]
fn plan_check_refuses_what_the_chosen_back_end_would() {
    let check = |backend: &str, policy: &str, endpoints: &str| {
        let plan = PLAN.replace(r#"source "agent""#, r#"image "agent""#);
        let file = format!("version: 1\nnetwork_policies: {{a: {{endpoints: [{endpoints}]}}}}");
        let project = Project::new().file("p.yaml", file).plan(&format!("policy \"p\" {policy}{plan}"));
        project.run(&["plan", "check", "--backend", backend])
    };
    const FILE: &str = r#"file="p.yaml" { ignore "a.test:1"; }"#;
    let tcp = "{host: db.test, port: 5432, protocol: tcp}";
    for backend in ["native", "docker"] {
        check(backend, FILE, tcp).exits(2).stderr_has("network_policies.a.endpoints[0].protocol: tcp");
    }
    check("openshell", FILE, tcp).exits(0);
    let audited = "{host: a.test, port: 1, protocol: rest, access: read-only, enforcement: audit}";
    check("native", FILE, audited).exits(2).stderr_has("enforcement: audit");

    for (policy, endpoints, why) in [
        ("{ limits disk=\"1GiB\"; }", "", "cannot enforce `limits disk=`"),
        ("{ user \"app\"; }", "", "`app` is a name"),
        (r#"{ allow "*.a.test:1"; allow "b.a.test:1" private=#true; }"#, "", "differ in `private`"),
        (FILE, "{host: '*.a.test', port: 1, tls: skip}, {host: b.a.test, ports: [1, 2]}", "differ in `tls`"),
        (FILE, "{host: a.test, port: 1, allowed_ips: [0.0.0.0/0]}", "loopback or link-local"),
    ] {
        check("openshell", policy, endpoints).exits(2).stderr_has(why);
        check("native", policy, endpoints).exits(0);
    }
}

#[test]
fn a_denial_that_openshell_reads_more_narrowly_gets_a_warning() {
    let check = |more: &str| {
        let rules = format!("protocol: rest, access: full, deny_rules: [{{method: '*', path: /admin/**}}, {more}]");
        let file = format!("version: 1\nnetwork_policies: {{a: {{endpoints: [{{host: a.test, port: 1, {rules}}}]}}}}");
        importing("p.yaml", file).run(&["plan", "check"]).exits(0)
    };
    check("").stderr_has("does not deny `/admin` itself");
    assert_eq!(check("{method: '*', path: /admin}").stderr, "");
}
