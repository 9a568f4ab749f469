//! Installing RAMPART, and using a Python of the plan's own.

use std::{
    fs,
    os::unix::fs::symlink,
    path::PathBuf,
    process::{Command, Stdio},
};

use super::{FINE, ONE_TEST, assert_broken, installed, project};
use crate::support::{Project, Ran, eventually, succeeds};

/// A project with a runners folder of its own, and a `uv` that fills it with a link to the shared installation. It
/// logs each step, and waits before the last for as long as the file `hold` exists.
fn with_stand_in_uv() -> Project {
    let project = project(FINE, ONE_TEST, "");
    let (here, real) = (project.path(""), installed());
    let script = format!(
        r#"#!/bin/sh
        cd {here:?} && echo "$1" >> uv.log
        case $1 in
        venv) for dir; do :; done
              mkdir "$dir" "$dir/bin" || exit
              printf '#!/bin/sh\nexec %s/bin/python "$@"' {real:?} > "$dir/bin/python"; chmod +x "$dir/bin/python" ;;
        pip)  if [ -e refuse ]; then echo 'no route to the index'; exit 2; fi
              while [ -e hold ]; do sleep 0.05; done ;;
        esac"#
    );
    let runners = project.path("runners");
    project.file("uv.log", "").program("uv", &script).env("GAUNTLET_RUNNERS_DIR", runners)
}

fn installs(project: &Project) -> usize {
    project.read("uv.log").matches("pip").count()
}

#[test]
fn two_runs_at_once_install_once() {
    let project = with_stand_in_uv().file("hold", "");
    let start = |log: &str| {
        let log = fs::File::create(project.path(log)).unwrap();
        project.command(&["plan", "apply", "--force"]).stdout(Stdio::piped()).stderr(log).spawn().unwrap()
    };
    let first = start("first.log");
    eventually("the first run installs", || installs(&project) == 1);
    let second = start("second.log");
    eventually("the second run waits", || project.read("second.log").contains("waiting for another run"));
    fs::remove_file(project.path("hold")).unwrap();
    for run in [first, second] {
        Ran::from(run.wait_with_output().unwrap()).exits(0);
    }
    assert_eq!(installs(&project), 1);
}

#[test]
fn an_install_that_did_not_finish_is_never_trusted() {
    let project = with_stand_in_uv().file("hold", "");
    let killed = project.start_apply();
    eventually("the install begins", || installs(&project) == 1);
    drop(killed);
    assert_broken(project.apply(&["--offline"]), "run once without --offline");

    fs::rename(project.path("hold"), project.path("refuse")).unwrap();
    assert_broken(project.apply(&[]), "no route to the index");
    fs::remove_file(project.path("refuse")).unwrap();
    project.apply(&[]).exits(0);
    project.apply(&["--force", "--offline"]).exits(0);
    assert_eq!(installs(&project), 3);
}

/// Makes `venv` in the project with links to these of the shared packages, and gives its folder of packages.
fn own_python(project: &Project, packages: &[&str]) -> PathBuf {
    let mut venv = Command::new(installed().join("bin/python"));
    succeeds(venv.args(["-m", "venv", "--without-pip"]).arg(project.path("venv")));
    let site =
        |venv: PathBuf| fs::read_dir(venv.join("lib")).unwrap().next().unwrap().unwrap().path().join("site-packages");
    let own = site(project.path("venv"));
    for entry in fs::read_dir(site(installed())).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap().to_lowercase();
        if packages.contains(&name.split(['-', '.']).next().unwrap()) {
            symlink(entry.path(), own.join(entry.file_name())).unwrap();
        }
    }
    own
}

const NEEDED: &[&str] = &[
    "rampart",
    "pytest",
    "_pytest",
    "py",
    "pytest_asyncio",
    "pluggy",
    "iniconfig",
    "packaging",
    "pygments",
    "typing_extensions",
];

#[test]
fn all_that_the_plans_own_python_can_import_is_in_the_key() {
    let tests = "import installed, edited\n".to_owned() + &ONE_TEST.replace("'fine'", "installed.WORD + edited.WORD");
    let project = project(FINE, &tests, r#"python "venv/bin/python""#)
        .file("src/edited.py", "WORD = 'ne'")
        .env("GAUNTLET_RUNNERS_DIR", "/nonexistent");
    let packages = own_python(&project, NEEDED);
    fs::write(packages.join("installed.py"), "WORD = 'fi'").unwrap();
    fs::write(packages.join("project.pth"), project.path("src").to_str().unwrap()).unwrap();
    project.apply(&[]).exits(0);
    assert_eq!(project.apply(&[]).node("r")["cached"], true);

    project.write("src/edited.py", "WORD = 'sh'");
    project.apply(&[]).exits(1);
    project.write("src/edited.py", "WORD = 'ne'");
    fs::write(packages.join("installed.py"), "WORD = 'mild'").unwrap();
    project.apply(&[]).exits(1);
}

#[test]
fn a_python_that_cannot_run_rampart_is_refused() {
    let project = project(FINE, ONE_TEST, r#"python "venv/bin/python""#);
    assert_broken(project.apply(&[]), "`python` did not start");
    let packages = own_python(&project, &[]);
    assert_broken(project.apply(&[]), "RAMPART is not installed");
    for (file, content) in
        [("rampart/__init__.py", ""), ("rampart-9.0.dist-info/METADATA", "Name: rampart\nVersion: 9.0")]
    {
        project.write(packages.join(file).to_str().unwrap(), content);
    }
    assert_broken(project.apply(&[]), "has RAMPART 9.0");
}
