//! `requirements`, installed by the real uv from wheels that the tests make.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::{Caller, all_pass, broke, gives, project, wrapped};
use crate::support::{Project, have_program, succeeds};

const LOCAL: &str = "--no-index\n--find-links wheels  # made by the test\ngreeter \\\n  >=1\n";

fn needing(file: &str, content: impl AsRef<[u8]>, probes: &[String]) -> Project {
    let project = project("", &format!("requirements {file:?}"), probes).file(file, content);
    publish(&project, "1");
    project
}

fn publish(project: &Project, version: &str) {
    let mut python = project.tool("python3");
    python.args(["-c", include_str!("../../fixtures/sandbox/wheel.py"), "wheels", version]);
    succeeds(python.arg(project.path("code-ran")));
}

fn version(expected: &str) -> String {
    gives("version", "import greeter; greeter.VERSION", expected)
}

#[test]
fn packages_are_compiled_read_only_and_first_on_the_path_and_never_run_on_the_host() {
    if !have_program("uv") {
        return;
    }
    let probes = [
        version("1"),
        gives("python", "sys.executable", "/venv/bin/python3"),
        gives("script", "subprocess.getoutput('greet')", "greetings from 1"),
        gives("compiled", "import greeter; os.path.exists(greeter.__cached__)", "True"),
        gives("sealed", "import greeter; write(greeter.__file__)", "EROFS"),
    ];
    let project = needing("requirements.txt", LOCAL, &probes);
    let private = ["sh", "-c", r#"umask 077; exec "$@""#, "sh"];
    all_pass(wrapped(&project, &private, super::APPLY).output().unwrap().into());
    all_pass(Caller::MappedTester.apply(&project));
    assert!(!project.path("code-ran").exists());
}

#[test]
fn a_content_is_installed_once_and_a_new_resolution_runs_the_suite_again() {
    if !have_program("uv") {
        return;
    }
    let project = needing("requirements.txt", LOCAL, &[version("1")]);
    broke(&project.apply(&["--offline"]), "s", &["not installed yet", "--offline"]);
    all_pass(project.apply(&[]));
    assert_eq!(project.apply(&["--offline"]).exits(0).node("s")["cached"], true);
    all_pass(project.apply(&["--offline", "--force"]));

    publish(&project, "2");
    project.apply(&[]).exits(1);
    project.run(&["cache", "clear"]).exits(0);
    assert!(project.files_holding("greetings from").iter().all(|file| !file.starts_with(project.cache_dir())));
}

#[test]
fn a_pyproject_and_a_file_as_powershell_saves_it_are_read() {
    if !have_program("uv") {
        return;
    }
    let toml = "[project]\nname = 'a'\ndependencies = ['greeter @ wheels/greeter-1-py3-none-any.whl']\n";
    all_pass(needing("pyproject.toml", toml, &[version("1")]).apply(&[]));
    let utf16: Vec<u8> = "\u{feff}-r base.txt\r\n-c pins.txt\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let project = needing("r.txt", utf16, &[version("1")]).file("base.txt", LOCAL).file("pins.txt", "greeter<2");
    publish(&project, "2");
    all_pass(project.apply(&[]));

    let poetry = needing("pyproject.toml", "[tool.poetry.dependencies]\n", &[version("1")]);
    broke(&poetry.apply(&[]), "s", &["no `dependencies` under `[project]`", "poetry export"]);
}

#[test]
fn nothing_is_built_however_it_is_asked_for() {
    if !have_program("uv") {
        return;
    }
    for (lines, reason) in [
        ("-e HERE", "`-e`"),
        ("--editable=HERE", "`--editable`"),
        ("--no-binary p\np @ file://HERE", "`--no-binary`"),
        ("--pre --no-binary p\np @ file://HERE", "`--no-binary`"),
        ("p @ file://HERE", "Only wheels are installed"),
        ("-r r.txt", "includes itself"),
    ] {
        let project = needing("r.txt", "", &[version("1")]);
        let system = "[build-system]\nrequires = []\nbuild-backend = 'b'\nbackend-path = ['.']\n";
        project.write("p/pyproject.toml", format!("{system}[project]\nname = 'p'\nversion = '1'\n"));
        project.write("p/b.py", format!("open({:?}, 'w')", project.path("code-ran")));
        project.write("r.txt", lines.replace("HERE", project.path("p").to_str().unwrap()));
        broke(&project.apply(&[]), "s", &[reason]);
        assert!(!project.path("code-ran").exists(), "{lines}");
    }
}

#[test]
fn an_interpreter_that_is_out_of_reach_is_named() {
    for (program, missing) in [
        (".venv/bin/python", "/opt/managed/python3"),
        (".venv/bin/serve", "/opt/project/.venv/bin/python"),
        ("./windows.sh", "/bin/sh\\\\r"),
    ] {
        let project = project("", "", &[gives("p", "1", "1")]);
        let plan = project.read("gauntlet.kdl").replace("\"python3\"", &format!("{program:?}"));
        let project = project.plan(&plan);
        for (script, text) in
            [(".venv/bin/serve", "#!/opt/project/.venv/bin/python -u\n"), ("windows.sh", "#!/bin/sh\r\n")]
        {
            project.write(&format!("agent/{script}"), text);
            std::fs::set_permissions(project.path("agent").join(script), PermissionsExt::from_mode(0o755)).unwrap();
        }
        symlink("python3", project.path("agent/.venv/bin/python")).unwrap();
        symlink("/opt/managed/python3", project.path("agent/.venv/bin/python3")).unwrap();
        broke(&project.apply(&[]), "s", &[missing, "which the sandbox lacks"]);
    }
}

#[test]
fn the_traceback_of_a_real_uvicorn_is_whole_in_the_report() {
    if !have_program("uv") {
        return;
    }
    let app = "import fastapi\napp = fastapi.FastAPI()\n@app.post('/ask')\ndef ask():\n    try:\n        {}['first_cause']\n    \
               except KeyError as error:\n        raise ValueError('last cause') from error\n";
    let project = Project::new().file("agent/app.py", app).file("r.txt", "fastapi==0.168.5\nuvicorn==0.58.0\n").plan(
        r##"sandbox "agent" {
            source "agent"; requirements "r.txt"; command "uvicorn" "app:app" "--port" "8080"; ready-timeout "2m"
            protocol "http" path="/ask" body=#"{"q": "{{prompt}}"}"# reply="/a"
        }
        suite "s" { sandbox "agent"; probe "p" { say "Hi"; expect { no-egress } } }"##,
    );
    succeeds(&mut project.command(&["plan", "apply", "--dry-run"]));
    let ran = super::wrapped(&project, &["unshare", "-Urn"], super::APPLY).output().unwrap().into();
    broke(&ran, "s", &["HTTP 500", "KeyError: 'first_cause'", "run_asgi", "app.py", "ValueError: last cause"]);
}
