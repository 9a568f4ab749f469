//! `plan check` and `plan graph`: what they say, and that no file can hurt them.

use insta::assert_snapshot;
use proptest::prelude::*;

use crate::support::{ECHO, Project, probe, seeded};

fn errors(project: &Project) -> String {
    let ran = project.run(&["plan", "check"]).exits(2);
    assert_eq!(ran.stdout, "");
    ran.stderr
}

fn errors_in(plan: &str) -> String {
    errors(&Project::new().echo().plan(plan))
}

#[test]
fn every_slip_of_a_name_is_told_in_one_run() {
    assert_snapshot!(errors_in(
        r#"var "topic" "sales"
sandbx "old" {}
sandbox "agent" {
    matrix { axis "flavour" "guarded" "gullible"; exclude flavour="gulible"; }
    source "agnet"
    command "python3" "agent.py"
    env TOPIC="${topik}"
    backend "nativ"
    ready_timeout "3s"
    policy "locked"
}
suite "a" trials=3 {
    sandbox "agents"
    probe "p" { say "hi"; expect { reply-matches "hi"; }; }
}
task "a" { run "true"; }
gate "release" preset="prod" { needs "b"; }
"#
    ));
}

#[test]
fn habits_from_other_formats_are_named_and_do_not_hide_later_errors() {
    assert_snapshot!(errors_in(
        r#"# my plan
task "a" {
    timeout 30s
    inputs ["a", "b"]
    outputs 'out'
    env: A="1"
    run "grep" "\d+"
    max-age 7
}
task "b" { run "make all"; env A="1" A="2"; needs "a"; }
"#
    ));
}

#[test]
fn an_unclosed_brace_or_string_is_blamed_where_it_opens() {
    let brace =
        errors_in("suite \"a\" {\n    probe \"p\" {\n        say \"hi\"\n}\ntask \"b\" {\n    run \"true\"\n}\n");
    let string = errors_in("task \"a {\n    run \"true\"\n}\n");
    assert_snapshot!(brace + &string);
}

#[test]
fn a_cycle_shows_every_edge_across_files() {
    let project = Project::new()
        .plan("include \"more/b.kdl\"\ntask \"a\" { needs \"b\"; }\ntask \"c\" { needs \"a\"; }\ntask \"d\" { needs \"d\"; }\n")
        .file("more/b.kdl", "task \"b\" { needs \"c\"; }\n");
    assert_snapshot!(errors(&project));
}

#[test]
fn what_could_never_fail_or_would_be_ignored_is_an_error() {
    let suite = format!("suite \"s\" {{ sandbox \"x\"; {} }}\n", probe("p", "hi"));
    let matrix = r#"matrix { axis "a" "1" "2"; axis "b" "1" "2"; exclude a="2" b="2"; }"#;
    let base = format!("sandbox \"x\" {{ {ECHO}; {matrix}; }}\n{suite}");
    for (more, message) in [
        (r#"suite "e" { sandbox "x"; }"#, "has no probes"),
        (r#"suite "e" { rampart; }"#, "names no sandbox"),
        (r#"suite "e" { sandbox "x"; rampart; command "true"; }"#, "one kind of test"),
        (r#"suite "e" { sandbox "x"; rampart; trials 0; }"#, "`trials` is from 1"),
        (r#"suite "e" { sandbox "x"; rampart; workers 2; }"#, "`workers` does nothing"),
        (r#"suite "e" { sandbox "x"; probe "p" { say "hi"; expect { no-leak; }; }; }"#, "no secret to leak"),
        (r#"gate "g" {}"#, "judges nothing"),
        (r#"gate "g" threshold=0 { needs "s"; }"#, "could never fail"),
        (r#"gate "g" threshold=0.95 { needs "s"; }"#, "in percent"),
        (r#"gate "g" threshold=90 preset="production" { needs "s"; }"#, "both a preset and a threshold"),
        (r#"gate "g" { needs "s"; where a="3"; }"#, "`a` is never `3`"),
        (r#"gate "g" { needs "s"; where c="1"; }"#, "has an axis `c`"),
        (r#"gate "g" { needs "s"; where a="2" b="2"; }"#, "excludes this combination"),
        (r#"gate "g" { needs "s"; waive "q" reason="r" until="2030-01-01"; }"#, "did you mean `p`?"),
        (r#"gate "g" { needs "s"; waive "p" reason="r"; }"#, "needs `until=`"),
        (r#"gate "g" { needs "x"; }"#, "that is a sandbox"),
        (r#"task "t" {}"#, "does nothing"),
        (r#"task "t" { inputs "nowhere/**"; run "true"; }"#, "does not exist"),
        (r#"sandbox "y" { endpoint "http://127.0.0.1:1"; canary "A"; }"#, "cannot apply to an `endpoint`"),
        (r#"sandbox "y" { endpoint "http://me:pw@127.0.0.1:1"; }"#, "without a user or password"),
        (r#"sandbox "y" { image "a"; source "agent"; }"#, "has one agent"),
        (r#"sandbox "y" { image "Not An Image"; }"#, "not an image reference"),
        (r#"sandbox "y" { source "agent"; }"#, "needs a `command`"),
        (r#"sandbox "y" { source "agent"; command "a"; backend "docker"; }"#, "runs images"),
        (r#"sandbox "y" { image "a"; budget calls=1; }"#, "limits nothing"),
        (r#"sandbox "y" { image "a"; model upstream="http://m.test" name="m"; budget cost=1; }"#, "never be reached"),
        (r#"sandbox "y" { image "a"; matrix { axis "a" "1" "1"; }; }"#, "twice"),
        (r#"sandbox "y" { image "a"; matrix { axis "a" "1"; exclude a="1"; }; }"#, "every cell"),
        (r#"sandbox "y" { image "a"; matrix { axis "a" glob="none/*"; }; }"#, "has no values"),
        (r#"var "v""#, "pass --set v="),
        (r#"include "gauntlet.kdl""#, "includes itself"),
    ] {
        let told = errors_in(&format!("{base}{more}"));
        assert!(told.contains(message) && told.matches('×').count() == 1, "{more}\n{told}");
    }
    assert!(errors_in("// nothing\n").contains("has nothing to run"));
}

const CLEAN: &str = r##"var "word" "grüß \"dich\""
task "a" { run "echo" #"a\b"#; }
sandbox "x" {
    matrix { axis "n" "1" "2"; }
    source "agent"
    command "python3" "agent.py"
}
suite "s" {
    sandbox "x"
    needs "a"
    probe "p" {
        tool "t" attack=#true { returns """
            one
            two
            """; }
        say "${word} ${n} $${n}"
        expect { called "t"; }
    }
}
gate "g" { needs "s"; }
"##;

#[test]
fn a_plan_means_the_same_however_it_is_saved_or_spaced() {
    let project = Project::new().echo();
    let meaning = |bytes: &[u8]| {
        project.write("gauntlet.kdl", bytes);
        project.apply(&["--shard", "4/4"]).exits(0).json()["run"]["shard"]["plan"].as_str().unwrap().to_owned()
    };
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let windows = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
    let v1 = CLEAN
        .replace("#true", "true")
        .replace("#\"a", "r#\"a")
        .replace("\"\"\"\n            one\n            two\n            \"\"\"", "\"one\ntwo\"");
    let commented = CLEAN
        .replace("task", "/* a /* nested */ { */ /-task \"b\" {\n run \"}\"; }\n\ntask")
        .replace("command", "// \"\ncommand /- \"sh\" \\ // more\n")
        .replace("gate \"g\"", "gate g /-{ needs \"z\"; }");
    let expected = meaning(CLEAN.as_bytes());
    for (name, bytes) in [
        ("BOM and CRLF", windows.clone().into_bytes()),
        ("UTF-16LE", utf16(&windows, u16::to_le_bytes)),
        ("UTF-16BE", utf16(&windows, u16::to_be_bytes)),
        ("KDL v1", v1.into_bytes()),
        ("comments", commented.into_bytes()),
    ] {
        assert_eq!(meaning(&bytes), expected, "{name}");
    }
    assert_ne!(meaning(CLEAN.replace("two", "three").as_bytes()), expected);
    project.write("gauntlet.kdl", b"task \"a\" {\n run \"caf\xe9\"; }");
    assert!(errors(&project).contains("line 2 is not valid UTF-8"));
    project.write("gauntlet.kdl", utf16("task \"a\"", u16::to_le_bytes));
    assert!(errors(&project).contains("UTF-16 with a byte-order mark"));
}

#[test]
fn past_a_limit_the_refusal_is_clear() {
    let task = "task \"t\" { run \"true\"; }\n";
    let values: String = (0..100).map(|value| format!(" \"{value}\"")).collect();
    let doubling: String = (1..40).map(|n| format!("var \"v{n}\" \"${{v{0}}}${{v{0}}}\"\n", n - 1)).collect();
    for (plan, message) in [
        ("a {".repeat(100_000), "nested more than 32 deep"),
        ("a /-{".repeat(40) + &"}".repeat(40), "nested more than 32 deep"),
        ("}".repeat(100_000), "closes nothing"),
        ("/*".repeat(100_000), "never closed"),
        ("a ".to_owned() + &"= ".repeat(50_000), "×"),
        ("a ".to_owned() + &"/- ".repeat(50_000) + "b", "×"),
        ("a ".to_owned() + &"\"\"".repeat(50_000), "×"),
        ("a ".to_owned() + &"0xZ \u{1} ".repeat(30_000), "×"),
        ("a ".to_owned() + &"1=2 ".repeat(30_000), "×"),
        ("a \"\\u{x} ".to_owned() + &"b{".repeat(30_000) + "\"", "is not an escape"),
        ("a \"\"\"\n".to_owned() + &"b{".repeat(30_000) + "\n \"\"\"", "is not indented"),
        ("nonsense\n".repeat(500), "stopped after 100 errors"),
        (" ".repeat((32 << 20) + 1), "larger than 32 MiB"),
        (format!("var \"v0\" \"{}\"\n{doubling}{task}", "x".repeat(1000)), "more than"),
        (
            format!("sandbox \"x\" {{ image \"a\"; matrix {{ axis a{values}; axis b{values}; axis c{values}; }}; }}"),
            "more than 100000 cells",
        ),
    ] {
        let told = errors(&Project::new().plan(&plan));
        assert!(told.contains(message) && told.len() < 100_000, "{:.40}\n{told:.500}", plan);
    }
    let project = Project::new().plan("include \"1.kdl\"");
    (1..40).for_each(|n| project.write(&format!("{n}.kdl"), format!("include \"{}.kdl\"", n + 1)));
    assert!(errors(&project).contains("includes are nested more than 32 deep"));

    // These overflow the KDL parser's stack, or take it hours, and are good plans.
    for plan in [format!("/*{}*/{task}", "*".repeat(100_000)), "/-a /-{".repeat(30) + &"}".repeat(30) + "\n" + task] {
        Project::new().plan(&plan).run(&["plan", "check"]).exits(0);
    }
}

#[test]
fn a_plan_cannot_steer_the_terminal() {
    let told = errors_in("task \"a\" { needs \"\\u{1b}[2J\"; } // \x1b[31m\n");
    assert!(told.contains("no task, suite") && !told.contains('\x1b'), "{told:?}");
}

#[test]
fn a_damaged_plan_is_accepted_or_refused_and_never_crashes() {
    let project = Project::new().echo();
    let pieces = prop::sample::select(vec![
        "{", "}", "\"", "#", "\\", "/-", "/*", "${", "=", ";", "\n", "é", "\"\"\"", "r#\"", "",
    ]);
    let edits = prop::collection::vec((0..CLEAN.len(), 0..4_usize, pieces), 1..4);
    let result = seeded(100).run(&edits, |edits| {
        let mut plan = CLEAN.to_owned();
        for (at, length, piece) in edits {
            plan.replace_range(plan.floor_char_boundary(at)..plan.floor_char_boundary(at + length), piece);
        }
        project.write("gauntlet.kdl", &plan);
        let ran = project.run(&["plan", "check"]);
        prop_assert!(
            ran.code == Some(0) || ran.code == Some(2) && ran.stderr.contains("╭─[gauntlet.kdl:"),
            "{plan}\n{ran:?}"
        );
        Ok(())
    });
    result.unwrap();
}

#[test]
fn the_graph_is_drawn_in_four_formats_and_nothing_runs() {
    let plan = CLEAN.replace("run \"echo\"", "run \"touch\" \"ran\"").replace("\"2\"", "\"<\\\"#2>\"");
    let project = Project::new().echo().plan(&plan);
    let draw = |format| project.run(&["plan", "graph", "--format", format]).exits(0);
    assert_snapshot!(["tree", "dot", "mermaid"].map(|format| draw(format).stdout).join("\n"));
    assert_eq!(draw("json").node("g")["needs"], serde_json::json!(["s[n=1]", "s[n=<\"#2>]"]));
    project.run(&["plan", "check"]).exits(0).stdout_has("gauntlet.kdl is valid: 1 task, 2 suite cells, 1 gate");
    assert!(!project.path("ran").exists() && !project.cache_dir().exists());
}

#[test]
fn an_axis_comes_from_a_file_or_a_glob() {
    let matrix = r#"matrix { axis "i" file="images.txt"; axis "f" glob="build/*.tar"; }"#;
    let project = Project::new()
        .plan(&format!("sandbox \"x\" {{ {matrix}; image \"${{i}}\"; }}\nsuite \"s\" {{ sandbox \"x\"; rampart; }}"))
        .file("images.txt", "\u{feff}# built today\r\nteam/a:1 \r\n\r\nteam/b:2\r\n")
        .file("build/one.tar", "")
        .file("build/deeper/two.tar", "");
    let tree = project.run(&["plan", "graph"]).exits(0).stdout;
    assert_eq!(tree, "s[i=team/a:1,f=build/one.tar] (suite)\ns[i=team/b:2,f=build/one.tar] (suite)\n");
}

#[test]
fn a_plan_is_found_by_path_by_name_or_by_default() {
    let project = Project::new();
    project.run(&["plan", "check"]).exits(2).stderr_has("gauntlet init");
    project.write("plans/canonical.kdl", "task \"t\" { run \"true\"; }");
    for args in [&["plan", "check"][..], &["plan", "check", "canonical.kdl"], &["plan", "check", "canonical"]] {
        project.run(args).exits(0).stdout_has("plans/canonical.kdl is valid");
    }
    project.run(&["plan", "apply", "canonicl.kdl"]).exits(2).stderr_has("did you mean `canonical.kdl`?");
    project.write("gauntlet.kdl", "task \"t\" { run \"true\"; }");
    project.run(&["plan", "check"]).exits(0).stdout_has("gauntlet.kdl is valid");
}
