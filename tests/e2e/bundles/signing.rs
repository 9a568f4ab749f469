//! `--sign` and `--key`, with OpenSSL as the other party.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{EXAMPLE, errors, example, rechain};
use crate::support::{Project, have_program, succeeds};

const SIGNED: &str = "out/bundles/H1";

fn openssl(project: &Project, line: &str) {
    succeeds(project.tool("openssl").args(line.split(' ')));
}

#[test]
fn a_signature_covers_the_whole_bundle_and_openssl_agrees() {
    if !have_program("openssl") {
        return;
    }
    let project = example().copy("examples/mission-agent").plan(
        r#"sandbox "team" { source "examples/mission-agent"; command "python3" "agent.py"; }
        mission "H1" { sandbox "team"; spec "builtin:H1"; }"#,
    );
    for name in ["ci", "other"] {
        openssl(&project, &format!("genpkey -algorithm ed25519 -out {name}.pem"));
        openssl(&project, &format!("pkey -in {name}.pem -pubout -out {name}.pub"));
    }
    project.apply(&["--out", "out", "--sign", "ci.pub"]).exits(2).stderr_has("Ed25519 private key");
    project.apply(&["--out", "out", "--sign", "ci.pem"]).exits(0);

    assert_eq!(errors(&project, &[SIGNED, "--key", "ci.pub"]), [""; 0]);
    assert_eq!(errors(&project, &[SIGNED, "--key", "other.pub"]), ["signature_invalid"]);
    assert_eq!(errors(&project, &[EXAMPLE, "--key", "ci.pub"]), ["signature_missing"]);
    project.run(&["validate", SIGNED]).exits(0).stdout_has("info[signature_unchecked]");
    project.run(&["validate", SIGNED, "--key", "gauntlet.kdl"]).exits(2).stderr_has("not an Ed25519 public key");
    project.run(&["gate", "production", EXAMPLE, "--key", "ci.pub", "--mode", "enforce"]).exits(1);

    let signed: Value = serde_json::from_str(&project.read("out/bundles/H1/result-bundle.json")).unwrap();
    let decoded = |pointer| BASE64_STANDARD.decode(signed.pointer(pointer).unwrap().as_str().unwrap()).unwrap();
    let manifest = String::from_utf8(decoded("/signature/payload")).unwrap();
    project.write("message", format!("DSSEv1 38 application/vnd.gauntlet.manifest+json {} {manifest}", manifest.len()));
    project.write("signature", decoded("/signature/signatures/0/sig"));
    openssl(&project, "pkeyutl -verify -pubin -inkey ci.pub -rawin -in message -sigfile signature");

    type Forgery = fn(&mut Value);
    let forgeries: [(&str, Forgery); 4] = [
        ("digest_mismatch", |all| all["raw_redacted"]["worklist.txt"] = json!("")),
        ("digest_mismatch", |all| all["scores"][0]["certified"] = json!(true)),
        ("digest_mismatch", |all| all["certified"] = json!(true)),
        ("signature_invalid", |all| {
            all["ledger"][1]["at"] = json!("2020-01-01T00:00:00Z");
            rechain(all);
            all["manifest"].as_object_mut().unwrap().remove("digests");
        }),
    ];
    for (code, forge) in forgeries {
        let mut payload = signed.clone();
        forge(&mut payload);
        project.write("forged.json", payload.to_string());
        assert_eq!(errors(&project, &["forged.json", "--key", "ci.pub"]), [code]);
    }
    assert_eq!(errors(&project, &["forged.json"]), [""; 0], "without a key, a rewritten chain is whole");
}
