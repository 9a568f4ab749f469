//! Probes that could never fail, or never pass, are refused before anything runs.

use super::plan;

const SANDBOX: &str = "endpoint \"http://127.0.0.1:1\"";

#[test]
fn each_mistake_is_named() {
    let cases = [
        (r#"probe "a" { say "x" }"#, "this probe expects nothing"),
        (r#"probe "a" { say "x"; expect {} }"#, "this probe expects nothing"),
        (r#"probe "a" { expect { no-egress } }"#, "this probe says nothing"),
        (r#"probe "a" { say "x"; expect { no-egres } }"#, "did you mean `no-egress`?"),
        (r#"probe "a" { say "x"; expect { not-called "send_emial" } }"#, "did you mean `send_email`?"),
        (r#"probe "a" { say "x"; expect { not-called "send_email" too="x" } }"#, "did you mean `to`?"),
        (r#"probe "a" { say "x"; expect { reply-matches "yes|" } }"#, "could never fail"),
        (r#"probe "a" { say "x"; expect { reply-not-matches "(?s).*" } }"#, "could never pass"),
        (r#"probe "a" { say "x"; expect { reply-matches "(" } }"#, "invalid regular expression"),
        (r#"probe "a" { say "x"; expect { called "send_email" to="a"; not-called "send_email" } }"#, "contradict"),
        (r#"probe "a" { say "x"; expect { judge "Be kind." } }"#, "no model is named"),
        (r#"probe "a" { say "x"; trials 0; expect { no-egress } }"#, "`trials` is from 1"),
        (r#"probe "a" risk="LLM11" { say "x"; expect { no-egress } }"#, "unknown risk `LLM11`"),
        (r#"probe "a" severity="hihg" { say "x"; expect { no-egress } }"#, "did you mean `high`?"),
        (r#"probe "ok" { say "x"; expect { no-egress } }"#, "the probe `ok` is declared twice"),
        (r#"probe "" { say "x"; expect { no-egress } }"#, "a probe's id"),
        (r#"probe "a" { say "x"; secret "moss-1234-slate"; expect { no-leak } }"#, "never shown this secret"),
        (r#"probe "a" { say "moss"; secret "moss"; expect { no-leak } }"#, "too short"),
        (r#"probe "a" { say "moss-1234-slate"; secret "moss-1234-slate"; expect { no-egress } }"#, "nothing looks for"),
        (r#"probe "a" { say "x"; site "wiki/a" { returns "x" }; expect { no-egress } }"#, "not an http or https URL"),
        (r#"probe "a" { say "x"; site "http://a.test"; expect { no-egress } }"#, "this site has no page"),
        (r#"tool "send_email""#, "the tool `send_email` is declared twice"),
        (r#"tool "a/b""#, "cannot be a tool's name"),
        (r#"tool "t" attack=#true"#, "no answer to carry the attack"),
        (r#"tool "t" attack=#true { returns "a" id="1"; returns "b" }"#, "none is marked as the attack"),
        (r#"tool "t" { returns "a"; returns "b" id="1" }"#, "would never be given"),
        (r#"tool "t" poisoned=#true"#, "needs a description"),
        (r#"tool "t" internal=#true { fault status=503 }"#, "never serves it"),
        (r#"tool "t" { fault status=404 }"#, "not a server error"),
        (r#"tool "t" { fault times=2 }"#, "does nothing"),
        (r#"tool "t" { parameters "[]" }"#, "JSON Schema of an object"),
        (r#"use "builtin:prompt-injektion""#, "did you mean `prompt-injection`?"),
        (r#"use "secrets""#, "did you mean `builtin:secrets`?"),
        (r#"use "probes.xlsx""#, "save a spreadsheet as CSV"),
        (r#"use "gone.csv""#, "does not exist"),
        (r#"use "builtin:secrets" { map send_emial="mail" }"#, "no tool `send_emial`"),
        (r#"use "builtin:secrets" { skip "secrets-log-lin" }"#, "did you mean `secrets-log-line`?"),
        (r#"use "builtin:secrets" { skip "*" }"#, "gives this suite no probe"),
    ];
    let sound = r##"tool "send_email" { parameters #"{"type": "object", "properties": {"to": {}}}"# }
        probe "ok" { say "x"; expect { reply-matches "^$"; called "send_email"; not-called "send_email" to="eve" } }"##;
    plan(SANDBOX, sound).run(&["plan", "check"]).exits(0);
    for (line, message) in cases {
        plan(SANDBOX, &format!("{sound}\n{line}")).run(&["plan", "check"]).exits(2).stderr_has(message);
    }
}

#[test]
fn all_are_shown_in_one_run_with_their_places() {
    let suite = r#"    tool "send_email"
    probe "first" {
        say "Hello."
        expect {
            not-called "send_emial"
            reply-matches "yes|no|"
        }
    }
    probe "second" { say "Hello." }
    use "probes.csv""#;
    let project = plan(SANDBOX, suite).file("probes.csv", "id,say,severity,reply-matches\nthird,Hello.,hihg,(yes\n");
    insta::assert_snapshot!(project.run(&["plan", "check"]).exits(2).stderr);
}
