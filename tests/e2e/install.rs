//! What a release is made of, installed outside the checkout.

use std::{collections::HashSet, fs, path::Path, process::Command};

use crate::support::{Project, Ran, have_program, in_own_network, repo, succeeds};

/// Tests the agent that `init` writes with an installed `binary`: it passes, and is caught once it obeys.
fn tests_an_agent(binary: &Path) {
    let project = Project::new();
    let run = |args: &[&str]| Ran::from(project.tool(binary).args(args).output().unwrap());
    run(&["init"]).exits(0);
    assert_eq!(run(&["plan", "apply", "-o", "json"]).exits(0).node("basics")["sandbox"]["isolated"], true);
    run(&["plan", "apply", "--set", "obey=yes"]).exits(1).stdout_has("injected-email");
}

/// The binary that `cargo test` has built stands in for a release build, which would take minutes.
#[test]
fn the_wheel_and_the_archive_each_give_a_binary_that_tests_an_agent() {
    if !(have_program("maturin") && have_program("uv")) {
        return;
    }
    in_own_network(|| {
        let project = Project::new();
        // maturin moves the file that it is given.
        succeeds(project.tool("strip").args(["-o", "gauntlet", env!("CARGO_BIN_EXE_gauntlet")]));
        // It runs the `cargo` on the path for some things, and $CARGO for others.
        std::os::unix::fs::symlink(repo("tests/fixtures/built_cargo.py"), project.path("cargo")).unwrap();
        let path = format!("{}:{}", project.path("").display(), std::env::var("PATH").unwrap());
        let release = |args: &[&str]| {
            let mut script = project.tool(repo("deploy/release.sh"));
            script.args(args).env("PATH", &path).env("CARGO", project.path("cargo")).env("REAL_CARGO", env!("CARGO"));
            script.env("BUILT", project.path("gauntlet")).env("CARGO_TARGET_DIR", project.path("target"));
            // Up to Debian 12's glibc, this also checks that the binary needs no more than the release's tag allows.
            let glibc = succeeds(Command::new("getconf").arg("GNU_LIBC_VERSION")).stdout;
            script.envs((glibc.trim() > "glibc 2.36").then_some(("PLATFORM", "linux")));
            Ran::from(script.output().unwrap())
        };
        release(&["archive", "dist"]).exits(2).stderr_has("must hold one wheel");
        release(&["wheel", "dist", "--compression-method", "stored"]).exits(0);
        release(&["archive", "dist"]).exits(0);

        let install = "UV_TOOL_DIR=tools UV_TOOL_BIN_DIR=bin uv tool install --offline --no-cache dist/*.whl
            mkdir unpacked && tar -xf dist/*.tar.gz -C unpacked --strip-components 1";
        succeeds(project.tool("sh").args(["-ec", install]));
        tests_an_agent(&project.path("bin/gauntlet"));
        tests_an_agent(&project.path("unpacked/gauntlet"));
        assert!(project.read("unpacked/LICENSE").contains("Apache License"));
    });
}

#[test]
fn the_crate_holds_what_is_compiled_in_and_is_small_enough_for_crates_io() {
    let mut package = Command::new(env!("CARGO"));
    let listed =
        succeeds(package.args(["package", "--list", "--offline", "--allow-dirty"]).current_dir(repo(""))).stdout;
    let files: HashSet<_> = listed.lines().map(repo).collect();
    let needed = ["src", "catalogue", "missions", "askama.toml", "build.rs", "Cargo.lock", "LICENSE"];
    let needed =
        needed.into_iter().flat_map(|path| walkdir::WalkDir::new(repo(path)).into_iter().filter_entry(is_source));
    for file in needed.map(Result::unwrap).filter(|entry| entry.file_type().is_file()) {
        assert!(files.contains(file.path()), "the crate lacks {}", file.path().display());
    }
    // The limit is on the compressed size, which is about a third of this.
    let bytes: u64 = files.iter().filter_map(|file| fs::metadata(file).ok()).map(|file| file.len()).sum();
    assert!(bytes < 10_000_000, "{bytes} bytes");
}

fn is_source(entry: &walkdir::DirEntry) -> bool {
    entry.file_name().to_str().is_some_and(|name| !name.starts_with('.') && name != "__pycache__")
}
