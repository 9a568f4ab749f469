//! The CI examples, and the release workflow.

use std::process::Command;

use crate::support::{Project, Ran, have_program, repo, succeeds};

fn accepts(linter: &str, args: &[&str]) {
    if have_program(linter) {
        succeeds(Command::new(linter).args(args).current_dir(repo("examples/ci")));
    }
}

#[test]
fn actionlint_passes_the_github_workflow() {
    accepts("actionlint", &["github.yml"]);
}

#[test]
fn actionlint_passes_the_release_workflow() {
    accepts("actionlint", &["../../.github/workflows/release.yml"]);
}

#[test]
fn the_gitlab_job_fits_gitlabs_schema() {
    accepts(
        "check-jsonschema",
        &["--builtin-schema", "vendor.gitlab-ci", "--regex-variant", "nonunicode", "gitlab.yml"],
    );
}

#[test]
fn the_github_workflow_installs_exactly_the_ref_that_it_names() {
    let workflow = std::fs::read_to_string(repo("examples/ci/github.yml")).unwrap();
    let step = workflow.split_once("id: version\n        run: |\n").unwrap().1.split_once("\n\n").unwrap().0;
    let project = Project::new();
    let shell = |script: &str| succeeds(project.tool("bash").args(["-ec", script])).stdout.trim().to_owned();
    shell(
        "git init -q -b main; git config user.name t; git config user.email t@example.test
        git commit -q --allow-empty -m a; git branch fix/main; git branch fix/v1
        git commit -q --allow-empty -m b; git tag -a v1 -m v1; git commit -q --allow-empty -m c",
    );
    let find = |name: &str| {
        project.write("found", "");
        let variables = [("GAUNTLET_GIT_URL", "."), ("GAUNTLET_REF", name), ("GITHUB_OUTPUT", "found")];
        Ran::from(project.tool("bash").args(["-ec", step]).envs(variables).output().unwrap())
    };
    for name in ["main", "v1", &shell("git rev-parse fix/main")] {
        find(name).exits(0);
        assert_eq!(project.read("found"), format!("commit={}\n", shell(&format!("git rev-parse '{name}^{{}}'"))));
    }
    find("mian").exits(1).stderr_has("no branch, tag or full commit id");
}
