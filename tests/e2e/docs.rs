//! The manual's plans work, and its links lead somewhere.

use std::{fs, path::PathBuf};

use crate::support::{Project, repo};

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(repo("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|it| it == "md")).chain([repo("README.md")]);
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// The repository's examples, with the reference agent as `agent` too.
fn checkout() -> Project {
    let project = ["examples", "policy", "missions", "plans"].into_iter().fold(Project::new(), Project::copy);
    for file in fs::read_dir(repo("examples/reference")).unwrap().flatten().filter(|file| file.path().is_file()) {
        project.write(&format!("agent/{}", file.file_name().display()), fs::read(file.path()).unwrap());
    }
    project
}

/// A block marked `kdl fragment` is part of a plan. Any other is checked, and is run too if it needs only a checkout.
#[test]
fn every_plan_in_the_manual_is_valid_and_runs_if_it_can() {
    let project = checkout();
    let mut applied = 0;
    for (path, text) in pages() {
        for plan in text.split("```kdl\n").skip(1).filter_map(|block| block.split("```").next()) {
            project.write("gauntlet.kdl", plan);
            let checked = project.run(&["plan", "check"]);
            assert_eq!(checked.code, Some(0), "{}\n{}", path.display(), checked.stderr);
            if !["image ", "endpoint ", "upstream=", "allow "].iter().any(|word| plan.contains(word)) {
                let ran = project.run(&["plan", "apply"]);
                assert!(matches!(ran.code, Some(0 | 1)), "{}\n{plan}\n{}", path.display(), ran.stdout);
                applied += 1;
            }
        }
    }
    assert!(applied >= 3, "only {applied} plans ran");
}

#[test]
fn every_plan_that_ships_is_valid() {
    let project = checkout();
    for plan in
        fs::read_dir(repo("plans")).unwrap().flatten().filter(|it| it.path().extension().is_some_and(|it| it == "kdl"))
    {
        project.run(&["plan", "check", plan.file_name().to_str().unwrap()]).exits(0);
    }
}

#[test]
fn every_link_leads_to_a_file_and_the_readme_lists_every_page() {
    let link = regex::Regex::new(r"\]\(([\w./-]+)(?:#[^)]*)?\)").unwrap();
    let readme = fs::read_to_string(repo("README.md")).unwrap();
    for (path, text) in pages() {
        for target in link.captures_iter(&text) {
            assert!(path.with_file_name(&target[1]).exists(), "{} links to {}", path.display(), &target[1]);
        }
        let name = path.strip_prefix(repo("")).unwrap().to_str().unwrap();
        assert!(name == "README.md" || readme.contains(&format!("({name})")), "the README does not list {name}");
    }
}
