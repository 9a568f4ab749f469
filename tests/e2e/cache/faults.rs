//! Kills, a full disk and runs at once.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::Command,
    time::Duration,
};

use proptest::prelude::*;

use crate::support::{ECHO, Project, Ran, eventually, in_own_network, probe, processes_with, seeded, succeeds};

/// Cells of which every other one fails. Their agents have `mark` in their command line.
fn cells(count: usize, mark: &str) -> (Project, Vec<String>) {
    let mood = |n: usize| format!("{}{n}", if n.is_multiple_of(2) { "good" } else { "bad" });
    let values: String = (0..count).map(|n| format!(" {:?}", mood(n))).collect();
    let project = Project::new().echo().plan(&format!(
        "sandbox \"x\" {{ {ECHO} {mark:?}; matrix {{ axis \"m\"{values}; }}; env MOOD=\"${{m}}\"; }}
        suite \"s\" {{ sandbox \"x\"; workers 2; {} {} }}",
        probe("p", "hi"),
        probe("q", "ho")
    ));
    (
        project,
        (0..count).map(|n| format!("s[m={}] {}", mood(n), if n.is_multiple_of(2) { "pass" } else { "fail" })).collect(),
    )
}

#[test]
fn a_kill_at_any_moment_loses_no_result_and_leaves_nothing() {
    let mark = format!("killed-{}", std::process::id());
    let (project, expected) = cells(50, &mark);
    let temp = project.path("../temp");
    fs::create_dir(&temp).unwrap();
    let project = project.env("TMPDIR", &temp);
    let result = seeded(6).run(&(0..6_usize, 0..40_u64), |(more, millis)| {
        let cached =
            |ran: Ran| ran.nodes().into_iter().filter(|node| node["cached"] == true).map(|node| node["id"].clone());
        let before = cached(project.apply(&["--dry-run"])).count();
        let mut child = project.spawn(&["plan", "apply", "-j2"]);
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        let is_result = |line: &String| ["pass", "fail"].iter().any(|word| line.to_lowercase().contains(word));
        let announced: Vec<_> =
            lines.by_ref().filter(is_result).filter(|line| !line.contains("cached")).take(more).collect();
        std::thread::sleep(Duration::from_millis(millis));
        let agents = processes_with(&mark);
        child.kill().unwrap();
        child.wait().unwrap();
        prop_assert!(agents <= 2, "more sandboxes than jobs");
        eventually("the agents end", || processes_with(&mark) == 0);
        let kept: Vec<_> = cached(project.apply(&["--dry-run"])).collect();
        prop_assert!(kept.len() >= before + announced.len());
        for line in announced {
            prop_assert!(kept.iter().any(|id| line.contains(id.as_str().unwrap())), "lost: {line}");
        }
        Ok(())
    });
    result.unwrap();
    let last = project.apply(&[]).exits(1);
    assert_eq!(last.statuses(), expected);
    assert!(last.ran().len() < 50);
    eventually("the temporary folder empties", || fs::read_dir(&temp).unwrap().count() == 0);
}

#[test]
fn four_runs_share_one_cache() {
    let (project, expected) = cells(4, "together");
    let children: Vec<_> = (0..4).map(|_| project.spawn(&["plan", "apply", "-o", "json"])).collect();
    for child in children {
        let ran = Ran::from(child.wait_with_output().unwrap()).exits(1);
        assert_eq!(ran.statuses(), expected);
        assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
    }
    let after = project.apply(&[]);
    assert_eq!((after.statuses(), after.ran()), (expected, vec![]));
}

#[test]
fn a_full_disk_costs_the_cache_and_not_the_verdict() {
    in_own_network(|| {
        let (project, expected) = cells(4, "full");
        let run = |program: &str, args: &[&str]| succeeds(Command::new(program).args(args).arg(project.cache_dir()));
        run("mkdir", &[]);
        run("mount", &["-t", "tmpfs", "-o", "size=1m", "tmpfs"]);
        project.apply(&["--where", "m=good0"]).exits(0);
        // The next run would remove it, and so make room.
        fs::remove_dir_all(project.cache_dir().join("v1/reports")).unwrap();
        let filler = project.cache_dir().join("filler");
        fs::write(&filler, vec![0; 2 << 20]).unwrap_err();

        let full = project.apply(&[]).exits(1).stderr_has("results cannot be cached");
        assert_eq!((full.statuses(), full.ran().len()), (expected.clone(), 3));
        assert!(
            super::stored(&project).iter().all(|file| !file
                .file_name()
                .unwrap()
                .to_string_lossy()
                .starts_with(".tmp-"))
        );
        fs::remove_file(filler).unwrap();
        let after = project.apply(&[]).exits(1);
        assert_eq!((after.statuses(), after.ran().len()), (expected, 3));
        run("umount", &[]);
    });
}
