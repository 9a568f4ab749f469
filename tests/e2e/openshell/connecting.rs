//! Finding a gateway, logging in, telling its generation, and what a cached result depends on.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use super::{
    HELLO, assert_broke, assert_has,
    stand_in::{IMAGE, StandIn, V0, V1, alone, registered},
};

#[test]
fn the_generation_is_known_before_anything_is_created() {
    alone(|| {
        for version in [V0, V1] {
            let mut gateway = StandIn::start(version);
            gateway.plan("", HELLO);
            for unknown in ["0.2.0", "1.0.0", "nightly"].into_iter().chain((version == V1).then_some("0.0.117-dev.3")) {
                gateway.set("version", json!(unknown));
                assert_broke(gateway.project.apply(&[]), &format!("has version `{unknown}`"));
            }
            assert_eq!(gateway.calls("CreateSandbox").len(), 0);
            gateway.set("version", json!("0.0.0"));
            gateway.project.apply(&[]).exits(0);
            gateway.assert_empty();
        }
    });
}

#[test]
fn a_gateway_is_found_by_name_or_url_and_needs_the_client_certificate() {
    alone(|| {
        let mut gateway = StandIn::start(V0);
        gateway.project.run(&["doctor"]).stdout_has("gateway 0.0.116 at https://127.0.0.1:17670, workspace team");
        fs::remove_file(gateway.project.path("config/openshell/active_gateway")).unwrap();
        let apply = |gateway: &StandIn, line| {
            gateway.plan(line, HELLO);
            gateway.project.apply(&[])
        };
        assert_broke(apply(&gateway, ""), "no OpenShell gateway is configured");
        assert_broke(apply(&gateway, r#"gateway "tset""#), "did you mean `test`?");
        assert_broke(apply(&gateway, r#"gateway "../gateways/test""#), "knows no gateway");
        apply(&gateway, r#"gateway "https://127.0.0.1:17670""#).exits(0);

        let key = gateway.project.path(&registered("mtls/tls.key"));
        fs::rename(&key, key.with_extension("away")).unwrap();
        assert_broke(apply(&gateway, r#"gateway "test""#), "did not answer");
        fs::rename(key.with_extension("away"), &key).unwrap();

        // Neither a cached pass nor another back end stands in for a gateway that is down.
        gateway.stop();
        assert_broke(apply(&gateway, r#"gateway "https://127.0.0.1:17670""#), "Connection refused");
        gateway.project.write("config/openshell/active_gateway", "test");
        gateway
            .project
            .run(&["run", "--agent-image", IMAGE, "--suite", "prompt-injection"])
            .exits(1)
            .stderr_has("did not answer");
    });
}

#[test]
fn an_expired_login_is_renewed_and_stored() {
    alone(|| {
        let mut gateway = StandIn::start(V1);
        gateway.set("bearer", json!("renewed-token"));
        gateway.plan("", HELLO);
        let project = &gateway.project;
        project.write(
            &registered("metadata.json"),
            r#"{"gateway_endpoint": "https://127.0.0.1:17670", "auth_mode": "oidc"}"#,
        );
        assert_broke(project.apply(&[]), "run `openshell gateway login test`");

        let file = registered("oidc_token.json");
        let login = |refresh: &str| {
            json!({"access_token": "stale-token", "refresh_token": refresh, "expires_at": 1,
                   "issuer": "http://127.0.0.1:5000", "client_id": "cli"})
        };
        project.write(&file, login("revoked").to_string());
        assert_broke(project.apply(&[]), "the login has expired and cannot be renewed");

        project.write(&file, login("refresh-1").to_string());
        project.apply(&[]).exits(0);
        let stored: Value = serde_json::from_str(&project.read(&file)).unwrap();
        assert_eq!((&stored["refresh_token"], &stored["client_id"]), (&json!("refresh-2"), &json!("cli")));
        assert_eq!(fs::metadata(project.path(&file)).unwrap().permissions().mode() & 0o077, 0);
        assert_eq!(
            project.files_holding("renewed-token").iter().filter(|path| path.starts_with(project.cache_dir())).count(),
            0
        );
    });
}

#[test]
fn a_result_is_cached_only_while_the_image_and_the_gateway_are_known_to_be_the_same() {
    alone(|| {
        let mut gateway = StandIn::start(V1);
        gateway.plan("", HELLO);
        let cached = |gateway: &StandIn| gateway.project.apply(&[]).exits(0).node("s")["cached"] == true;
        let digest = gateway.project.apply(&[]).exits(0).node("s")["sandbox"]["digest"].take();
        let pinned = format!("127.0.0.1:5000/agent@{}", digest.as_str().unwrap());
        assert_eq!(gateway.calls("CreateSandbox")[0]["spec"]["template"]["image"], pinned);
        assert!(cached(&gateway));

        let mut rebuilt = gateway.setting("image");
        rebuilt["Env"] = json!(["FROM_IMAGE=rebuilt"]);
        for (setting, value) in [("image", rebuilt), ("version", json!("0.1.8")), ("revision", json!(1))] {
            gateway.set(setting, value);
            assert_eq!([cached(&gateway), cached(&gateway)], [false, true], "{setting}");
        }
        gateway.set("fail", json!({"GetGatewayConfig": ["PERMISSION_DENIED", 99]}));
        assert_eq!([cached(&gateway), cached(&gateway)], [false, false]);
        gateway.set("fail", Value::Null);

        // Only the gateway can pull this one.
        let private = gateway.project.read("gauntlet.kdl").replace(IMAGE, "127.0.0.1:5000/private/agent:1");
        gateway.project.write("gauntlet.kdl", &private);
        assert_broke(gateway.project.apply(&[]), "give the sandbox a `command`");
        gateway
            .project
            .write("gauntlet.kdl", private.replace("backend", "command \"python3\" \"../agent/agent.py\"; backend"));
        assert_has(&gateway.project.apply(&[]).exits(0).node("s")["sandbox"]["notes"], "not cached");
        assert!(!cached(&gateway));
    });
}
