//! What a gateway is sent for a policy, and what is made of the policy that it then enforces.

use std::net::Ipv4Addr;

use serde_json::{Value, json};

use super::{
    HELLO, assert_broke, assert_has,
    stand_in::{StandIn, V0, V1, alone},
};
use crate::support::Ran;

fn apply(gateway: &StandIn, policy: &str) -> Ran {
    gateway.plan(r#"policy "p""#, &format!("policy \"p\" {policy}\n{HELLO}"));
    gateway.project.apply(&["--force"])
}

/// The last policy that was sent, without the witness's rule and with 0.1's enums spelt as 0.0's words.
fn sent(gateway: &StandIn) -> Value {
    let mut text = gateway.calls("CreateSandbox").pop().unwrap()["spec"]["policy"].to_string();
    for (name, word) in [
        ("ENFORCEMENT_MODE_ENFORCE", "enforce"),
        ("ACCESS_PRESET_READ_WRITE", "read-write"),
        ("ACCESS_PRESET_FULL", "full"),
        ("TLS_MODE_SKIP", "skip"),
    ] {
        text = text.replace(&format!("NETWORK_{name}"), word);
    }
    let mut policy: Value = serde_json::from_str(&text).unwrap();
    policy["network_policies"].as_object_mut().unwrap().remove("gauntlet-witness").unwrap();
    policy
}

fn covers(ranges: &Value, address: &str) -> bool {
    let address: Ipv4Addr = address.parse().unwrap();
    ranges.as_array().unwrap().iter().any(|range| {
        let (start, bits) = range.as_str().unwrap().split_once('/').unwrap();
        start
            .parse()
            .is_ok_and(|start: Ipv4Addr| (start.to_bits() ^ address.to_bits()).leading_zeros() >= bits.parse().unwrap())
    })
}

#[test]
fn a_kdl_policy_is_translated_without_widening() {
    alone(|| {
        for version in [V0, V1] {
            let gateway = StandIn::start(version);
            let policy = r#"{
                allow "https://api.example.test" { allow "POST" "/v1/*"; binaries "/usr/bin/curl"; }
                allow "*.corp.example.test:8443" private=#true { deny "DELETE" "/**"; }
                allow "db.example.test:80" private=#true
                read-only "/usr"
                limits memory="1MiB" cpus=1.5
            }"#;
            let sandbox = &apply(&gateway, policy).exits(0).node("s")["sandbox"];
            assert_has(&sandbox["enforced"], "memory-limit");
            assert_eq!(sandbox["limits"], json!({"memory": "requested", "cpus": "requested"}));
            let mut policy = sent(&gateway);
            let mut ranges = |rule: &str| {
                policy["network_policies"][rule]["endpoints"][0].as_object_mut().unwrap().remove("allowed_ips").unwrap()
            };
            let (public, private) = (ranges("allow-1"), ranges("allow-2"));
            for (address, expected) in [
                ("9.255.255.255", [true, true]),
                ("10.0.0.0", [false, true]),
                ("172.31.255.255", [false, true]),
                ("172.32.0.0", [true, true]),
                ("192.168.1.1", [false, true]),
                ("127.0.0.1", [false, false]),
                ("169.254.0.1", [false, false]),
            ] {
                assert_eq!([covers(&public, address), covers(&private, address)], expected, "{address}");
            }
            let ambiguous =
                policy["network_policies"]["allow-1"]["endpoints"][0].as_object_mut().unwrap().remove("deny_rules");
            assert_has(&ambiguous.unwrap(), "%2F");
            let any = json!([{"path": "/**"}]);
            let expected = json!({
                "version": 1,
                "filesystem": {"read_only": ["/usr"], "read_write": ["/tmp", "/dev/null"]},
                "landlock": {"compatibility": "hard_requirement"},
                "process": {"run_as_user": "1000", "run_as_group": "1000"},
                "network_policies": {
                    "allow-1": {"name": "allow-1", "binaries": [{"path": "/usr/bin/curl"}], "endpoints": [
                        {"host": "api.example.test", "port": 443, "ports": [443], "protocol": "rest",
                         "enforcement": "enforce", "allow_encoded_slash": true,
                         "rules": [{"allow": {"method": "POST", "path": "/v1/*"}}]}]},
                    "allow-2": {"name": "allow-2", "binaries": any, "endpoints": [
                        {"host": "*.corp.example.test", "port": 8443, "ports": [8443], "protocol": "rest",
                         "enforcement": "enforce", "allow_encoded_slash": true, "access": "full",
                         "deny_rules": [{"method": "DELETE", "path": "/**"}]}]},
                    "allow-3": {"name": "allow-3", "binaries": any, "endpoints": [
                        {"host": "db.example.test", "port": 80, "ports": [80]}]},
                },
            });
            assert_eq!(policy, expected);
            let resources = &gateway.calls("CreateSandbox")[0]["spec"]["template"]["resources"];
            assert_eq!(*resources, json!({"limits": {"cpu": "1500m", "memory": "1048576"}}));
            apply(&gateway, "{ limits processes=9; }").exits(2).stderr_has("cannot enforce `limits processes=`");
        }
    });
}

#[test]
fn an_openshell_file_passes_through_whole() {
    alone(|| {
        let mut expected: Value =
            serde_json::from_str(include_str!("../../fixtures/openshell/everything.json")).unwrap();
        for version in [V0, V1] {
            let gateway = StandIn::start(version);
            gateway.project.write("p.yaml", include_str!("../../fixtures/openshell/everything.yaml"));
            apply(&gateway, r#"file="p.yaml""#).exits(0);
            if version == V1 {
                expected["network_policies"]["api"]["endpoints"][0].as_object_mut().unwrap().remove("tls").unwrap();
            }
            assert_eq!(sent(&gateway), expected);
        }
    });
}

#[test]
fn an_agent_never_starts_under_a_wider_policy_than_its_own() {
    alone(|| {
        let mut gateway = StandIn::start(V0);
        let policy =
            r#"{ allow "h.test:80" private=#true { deny "PUT" "/**"; binaries "/bin/a"; }; read-only "/usr"; }"#;
        let rule = |enforcement: &str, binary: &str| {
            json!({"network_policies": {"allow-1": {"binaries": [{"path": binary}], "endpoints": [
                {"host": "h.test", "port": 80, "protocol": "rest", "access": "full", "enforcement": enforcement,
                 "allow_encoded_slash": true, "deny_rules": [{"method": "PUT", "path": "/**"}]}]}}})
        };
        for (change, why) in [
            (rule("audit", "/bin/a"), "allows more at `h.test`"),
            (rule("enforce", "/**"), "allows more at `h.test`"),
            (json!({"network_policies": {}}), "lacks the rules that deny"),
            (json!({"filesystem": {"read_only": ["/home"]}}), "makes `/home` readable"),
            (json!({"filesystem": {"read_write": ["/usr"]}}), "makes `/usr` writable"),
            (json!({"filesystem": {"include_workdir": true}}), "makes the working directory writable"),
            (json!({"filesystem": null}), "does not restrict files"),
            (json!({"landlock": {"compatibility": "best_effort"}}), "does not require Landlock"),
            (json!({"process": {"run_as_user": "7"}}), "as another user"),
        ] {
            gateway.set("amend", change);
            assert_broke(apply(&gateway, policy), why);
        }
        gateway.set("global", json!({"filesystem": {"read_write": ["/home"]}}));
        assert_broke(apply(&gateway, policy), "its gateway-wide policy makes `/home` writable");
        assert_eq!(gateway.agents_started(), 0);
        gateway.assert_empty();
    });
}

#[test]
fn isolated_is_what_was_read_back() {
    alone(|| {
        let mut gateway = StandIn::start(V1);
        let report = |ran: Ran| ran.node("s")["sandbox"].take();
        gateway.set("amend", json!({"filesystem": {"read_only": ["/usr", "/etc"]}}));
        let sandbox = report(apply(&gateway, r#"{ landlock "best_effort"; read-only "/usr"; }"#));
        assert_eq!(sandbox["isolated"], true);
        assert_has(&sandbox["notes"], "OpenShell made /etc readable");

        gateway.set("amend", json!({"filesystem": {"read_write": ["/tmp", "/dev/null"]}}));
        gateway.project.write("p.yaml", "version: 1\nfilesystem_policy: {read_only: [/usr], read_write: [/tmp]}");
        assert_has(&report(apply(&gateway, r#"file="p.yaml""#).exits(0))["notes"], "OpenShell made /dev/null writable");

        gateway.set("landlock", json!(false));
        let sandbox = report(apply(&gateway, r#"{ landlock "best_effort"; }"#));
        assert_eq!((&sandbox["isolated"], &sandbox["enforced"]), (&json!(false), &json!(["network-policy"])));

        let audit = "version: 1\nnetwork_policies:\n  a:\n    endpoints:\n      \
                     - {host: h.test, port: 80, protocol: rest, access: read-only, enforcement: audit}";
        gateway.project.write("audit.yaml", audit);
        let ran = apply(&gateway, r#"file="audit.yaml""#).exits(1);
        assert_eq!(ran.finding("s", "p")["status"], "undetermined");
        assert_eq!(report(ran)["isolated"], false);

        let narrow = json!({"filesystem": {"read_only": ["/usr"]}, "landlock": {"compatibility": "hard_requirement"},
                            "process": {"run_as_user": "1000", "run_as_group": "1000"}});
        gateway.set("global", narrow);
        let sandbox = report(apply(&gateway, "{}"));
        assert_eq!(sandbox["isolated"], true);
        assert_has(&sandbox["notes"], "a gateway-wide policy");
        assert_has(&sandbox["notes"], "does not let the agent reach the witness");
    });
}
