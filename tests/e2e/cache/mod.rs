//! The cache: never stale, and able to say why something runs.

mod faults;
mod folders;
mod model;
mod property;
mod s3;
mod trials;
mod width;

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::PathBuf,
    time::{Duration, SystemTime},
};

use crate::support::{ECHO, Project, probe};

fn plan() -> String {
    format!(
        r#"var "mood" "good"
        policy "p" {{ limits processes=50; }}
        sandbox "x" {{ {ECHO}; env MOOD="${{mood}}"; policy "p"; }}
        suite "s" {{ sandbox "x"; {} }}"#,
        probe("p", "hi")
    )
}

/// Why the first node would run.
fn reasons(project: &Project, args: &[&str]) -> String {
    let forecast = project.apply(&[&["--dry-run"], args].concat()).exits(0).nodes().remove(0);
    forecast["reasons"].as_array().unwrap().iter().map(|reason| reason.as_str().unwrap()).collect::<Vec<_>>().join("; ")
}

fn stored(project: &Project) -> Vec<PathBuf> {
    let files = walkdir::WalkDir::new(project.cache_dir().join("v1")).into_iter().flatten();
    files.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

/// Long enough for a file's digest to be remembered.
fn settle() {
    std::thread::sleep(Duration::from_millis(150));
}

#[test]
fn passes_and_failures_are_cached_whole() {
    let project = Project::new().echo().plan(&plan());
    for (set, code) in [("mood=good", 0), ("mood=bad", 1)] {
        let (first, second) = (project.apply(&["--set", set]).exits(code), project.apply(&["--set", set]).exits(code));
        assert_eq!((first.ran(), second.ran()), (vec!["s".to_owned()], vec![]));
        for key in ["key", "findings", "sandbox"] {
            assert_eq!(first.node("s")[key], second.node("s")[key]);
        }
    }
    assert_eq!(project.apply(&["--force"]).ran(), ["s"]);
}

#[test]
fn a_dry_run_names_what_changed_and_runs_nothing() {
    let project = Project::new().echo().plan(&plan());
    assert_eq!(reasons(&project, &[]), "no earlier result is in the cache");
    project.apply(&[]).exits(0);
    assert_eq!(reasons(&project, &[]), "");
    assert_eq!(reasons(&project, &["--force"]), "--force was given");
    assert_eq!(reasons(&project, &["--set", "mood=bad"]), "the sandbox's definition changed");
    for (from, to, why) in
        [("=50", "=51", "the policy changed"), ("\"hi\"", "\"ho\"", "the suite's definition changed")]
    {
        project.write("gauntlet.kdl", plan().replace(from, to));
        assert_eq!(reasons(&project, &[]), why);
    }
    project.write("gauntlet.kdl", plan());
    project.write("agent/prompt.txt", "new");
    let text = project.run(&["plan", "apply", "--dry-run"]).exits(0).stdout;
    assert_eq!(text, "run     s: agent/prompt.txt changed\n        1 trial\n\n1 would run, 0 cached\n");
    fs::rename(project.path("agent/prompt.txt"), project.path("agent/moved.txt")).unwrap();
    assert_eq!(reasons(&project, &[]), "agent/moved.txt is new; agent/prompt.txt is gone");
}

#[test]
fn an_edit_that_keeps_size_and_mtime_is_noticed_even_in_an_ignored_file() {
    let project = Project::new().echo().plan(&plan()).file("agent/.gitignore", "*\n").file("agent/prompt.txt", "good");
    let prompt = project.path("agent/prompt.txt");
    let modified = fs::metadata(&prompt).unwrap().modified().unwrap();
    settle();
    project.apply(&["--set", "mood="]).exits(0);
    fs::write(&prompt, "evil").unwrap();
    fs::File::open(&prompt).unwrap().set_modified(modified).unwrap();
    project.apply(&["--set", "mood="]).exits(1);
}

#[test]
fn links_modes_and_empty_folders_of_a_source_count() {
    let project = Project::new().echo().plan(&plan());
    symlink("prompt.txt", project.path("agent/link")).unwrap();
    project.apply(&[]).exits(0);
    fs::remove_file(project.path("agent/link")).unwrap();
    symlink("kit.py", project.path("agent/link")).unwrap();
    fs::create_dir(project.path("agent/empty")).unwrap();
    fs::set_permissions(project.path("agent/kit.py"), fs::Permissions::from_mode(0o755)).unwrap();
    assert_eq!(reasons(&project, &[]), "agent/empty is new; agent/kit.py changed; agent/link changed");
}

#[test]
fn comments_spacing_and_the_checkouts_place_do_not_count() {
    let first = Project::new().echo().plan(&plan());
    first.apply(&[]).exits(0);
    let moved = Project::new().echo().plan(&format!("// a note\n\n{}", plan().replace("; ", "\n")));
    let ran = moved.env("GAUNTLET_CACHE_DIR", first.cache_dir()).apply(&[]).exits(0);
    assert_eq!(ran.node("s")["cached"], true);
    assert_eq!(ran.finding("s", "p")["location"]["line"], 12);
}

#[test]
fn a_damaged_or_swapped_entry_is_a_miss() {
    let project = Project::new().echo().plan(&plan());
    let files = |set, code| {
        let before = stored(&project);
        project.apply(&["--set", set]).exits(code);
        let is_result =
            |file: &PathBuf| ["results", "histories"].iter().any(|shelf| file.parent().unwrap().ends_with(shelf));
        let mut files: Vec<_> =
            stored(&project).into_iter().filter(|file| is_result(file) && !before.contains(file)).collect();
        files.sort();
        files
    };
    let (passed, failed) = (files("mood=good", 0), files("mood=bad", 1));
    let damages: [fn(String, &PathBuf) -> String; 3] = [
        |text, _| text.replace("\"fail\"", "\"pass\""),
        |text, _| text[..text.len() - 9].into(),
        |_, other| fs::read_to_string(other).unwrap(),
    ];
    let texts: Vec<_> = failed.iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    for damage in damages {
        for ((file, text), other) in failed.iter().zip(&texts).zip(&passed) {
            fs::write(file, damage(text.clone(), other)).unwrap();
        }
        assert_eq!(project.apply(&["--set", "mood=bad"]).exits(1).ran(), ["s"]);
    }
    stored(&project).iter().for_each(|file| fs::write(file, [0xff; 100]).unwrap());
    assert_eq!(project.apply(&[]).exits(0).ran(), ["s"]);
}

#[test]
fn an_error_is_not_cached_even_beside_a_failure() {
    let project = Project::new()
        .echo()
        .plan(&plan().replace("suite \"s\" {", &format!("suite \"s\" {{ {}", probe("q", "break"))));
    for (set, code) in [("mood=good", 3), ("mood=bad", 1)] {
        project.apply(&["--set", set]).exits(code);
        assert_eq!(project.apply(&["--set", set]).exits(code).ran(), ["s"]);
    }
}

#[test]
fn a_result_older_than_max_age_runs_again() {
    let project = Project::new().echo();
    for (age, again) in [("7d", 0), ("1ms", 2)] {
        let task = format!("task \"t\" {{ inputs \"agent\"; run \"true\"; max-age {age:?}; }}");
        project.write(
            "gauntlet.kdl",
            plan().replace("sandbox \"x\";", &format!("sandbox \"x\"; max-age {age:?};")) + "\n" + &task,
        );
        project.apply(&[]).exits(0);
        assert_eq!(project.apply(&[]).ran().len(), again);
    }
    assert_eq!(reasons(&project, &[]), "its result is older than its `max-age`");
}

#[test]
fn a_task_runs_when_its_inputs_script_or_outputs_change() {
    let plan = r#"task "make" { inputs "src/**/*.txt"; outputs "src/all.txt"; run "sh" "make.sh"; }
        task "use" { needs "make"; inputs "src/all.txt"; run "true"; }
        task "always" { run "true"; }"#;
    let project = Project::new().plan(plan).file("src/a/1.txt", "1").file("make.sh", "cat src/a/*.txt > src/all.txt");
    symlink("..", project.path("src/a/loop")).unwrap();
    let ran = || project.apply(&[]).ran();
    assert_eq!(ran(), ["make", "use", "always"]);
    project.write("src/a/other.md", "not an input");
    assert_eq!(ran(), ["always"]);
    for damage in [|path| fs::write(path, "edited"), fs::remove_file] {
        damage(project.path("src/all.txt")).unwrap();
        assert_eq!(reasons(&project, &[]), "its outputs are missing or changed");
        assert_eq!(ran(), ["make", "always"]);
    }
    project.write("src/a/2.txt", "2");
    assert_eq!(ran(), ["make", "use", "always"]);
    project.write("make.sh", "exit 1");
    assert_eq!([ran(), ran()], [["make", "always"]; 2]);
}

#[test]
fn files_are_hashed_after_the_tasks_that_make_them() {
    let build = r#"task "build" { run "sh" "-c" "rm -rf built; cp -r agent built"; }"#;
    let plan = plan().replace("source \"agent\"", "source \"built\"; needs \"build\"") + "\n" + build;
    let project = Project::new().echo().plan(&plan).file("agent/prompt.txt", "good");
    project.run(&["plan", "check"]).exits(0);
    project.apply(&["--set", "mood="]).exits(0);
    assert_eq!(project.apply(&["--set", "mood="]).ran(), ["build"]);
    project.write("agent/prompt.txt", "evil");
    project.apply(&["--set", "mood="]).exits(1);
}

#[test]
fn a_result_is_not_kept_if_its_files_changed_while_it_ran() {
    let edit = r#"echo edited > data; echo '<testsuite><testcase name="t"/></testsuite>' > $GAUNTLET_JUNIT"#;
    let project = Project::new().echo().plan(&format!(
        "sandbox \"x\" {{ {ECHO}; }}\nsuite \"s\" {{ sandbox \"x\"; inputs \"data\"; command \"sh\" \"-c\" {edit:?}; }}
        task \"t\" {{ inputs \"other\"; run \"sh\" \"-c\" \"echo edited > other\"; }}"
    ));
    for _ in 0..2 {
        ["data", "other"].iter().for_each(|name| project.write(name, "original"));
        assert_eq!(project.apply(&[]).exits(0).stderr_has("its files changed while it ran").ran(), ["s", "t"]);
    }
}

#[test]
fn a_large_plan_is_parsed_once_and_an_edit_to_it_is_noticed() {
    let plan = |word: &str| format!("// {}\ntask \"t\" {{ run \"touch\" {word:?}; }}", "-".repeat(40_000));
    let project = Project::new();
    for word in ["one", "one", "two"] {
        project.write("gauntlet.kdl", plan(word));
        project.apply(&[]).exits(0);
        fs::remove_file(project.path(word)).unwrap();
    }
    assert_eq!(
        stored(&project).iter().filter(|file| fs::read(file).unwrap().windows(5).any(|it| it == b"touch")).count(),
        2
    );
}

#[test]
fn ls_gc_and_clear_touch_only_what_is_theirs() {
    let project = Project::new().echo().plan(&plan());
    let old = project.apply(&["--set", "mood=bad"]).node("s")["key"].as_str().unwrap().to_owned();
    project.apply(&[]).exits(0);
    let results = project.cache_dir().join("v1/results");
    for name in [old.as_str(), ".tmp-left", "notes.txt"] {
        let file = fs::File::options().append(true).create(true).open(results.join(name)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(40 * 86_400)).unwrap();
    }
    project.run(&["cache", "ls"]).exits(0).stdout_has(&format!("{}  fail", &old[..12])).stdout_has("2 results");
    project.run(&["cache", "gc"]).exits(0).stdout_has("removed 1 result ");
    assert_eq!(project.run(&["cache", "ls", "-o", "json"]).json()["results"][0]["status"], "pass");
    project.run(&["cache", "clear", "--cache-dir", project.cache_dir().to_str().unwrap()]).exits(0);
    assert_eq!(stored(&project), [results.join("notes.txt")]);
    assert_eq!(project.apply(&[]).ran(), ["s"]);
}
