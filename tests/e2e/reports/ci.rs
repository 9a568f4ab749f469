//! The CI examples.

use std::process::Command;

use crate::support::{have_program, repo, succeeds};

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
fn the_gitlab_job_fits_gitlabs_schema() {
    accepts(
        "check-jsonschema",
        &["--builtin-schema", "vendor.gitlab-ci", "--regex-variant", "nonunicode", "gitlab.yml"],
    );
}
