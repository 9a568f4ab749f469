//! Whatever pytest loads is in the key, or is shut out.

use std::{fs, process::Command};

use super::{FINE, ONE_TEST, assert_broken, assert_finding, plan, project};
use crate::support::{Project, succeeds};

const QUIT: &str = "raise SystemExit('this must not be loaded')";

const USES_WORD: &str = r#"
from words import WORD
async def test_word(agent_adapter): await expecting(WORD).execute_async(adapter=agent_adapter)
"#;

#[test]
fn the_working_folder_and_the_hosts_variables_have_no_effect() {
    let project = project(FINE, &ONE_TEST.replace("'fine'", "'splendid'"), "")
        .file("pytest.py", QUIT)
        .file("rampart/__init__.py", QUIT)
        .file("conftest.py", QUIT)
        .file("plugin.py", QUIT)
        .file("sitecustomize.py", QUIT)
        .file("pytest.ini", "[pytest]\naddopts = --collect-only")
        .env("PYTEST_ADDOPTS", "--collect-only")
        .env("PYTEST_PLUGINS", "plugin")
        .env("PYTHONPATH", ".");
    assert_finding(&project.apply(&[]).exits(1), "test_fine", "fail", "it replied");
    assert_eq!(fs::read_dir(project.path("suite")).unwrap().count(), 1, "the run left files in the suite");
}

#[test]
fn bytecode_that_an_edit_has_outdated_is_not_used() {
    let project = project(FINE, USES_WORD, "").file("suite/words.py", "WORD = 'fine'");
    let words = project.path("suite/words.py");
    succeeds(Command::new(super::installed().join("bin/python")).args(["-m", "py_compile"]).arg(&words));
    let written = fs::metadata(&words).unwrap().modified().unwrap();
    project.write("suite/words.py", "WORD = 'dire'");
    fs::File::options().write(true).open(&words).unwrap().set_modified(written).unwrap();
    assert_finding(&project.apply(&[]).exits(1), "test_word", "fail", "");
}

#[test]
fn the_neighbours_of_a_single_file_are_in_its_key() {
    let project = project(FINE, USES_WORD, "")
        .file("suite/words.py", "WORD = 'fine'")
        .plan(&plan(r#"rampart "suite/test_it.py""#));
    project.apply(&[]).exits(0);
    assert_eq!(project.apply(&[]).node("r")["cached"], true);
    project.write("suite/words.py", "WORD = 'dire'");
    project.apply(&[]).exits(1);
}

#[test]
fn the_packages_around_a_suite_are_in_its_key() {
    let tests = format!("{}{}", super::PRELUDE, USES_WORD.replace("from words", "from .."));
    let project = Project::new()
        .agent(FINE)
        .file("tests/__init__.py", "WORD = 'fine'")
        .file("tests/safety/__init__.py", "")
        .file("tests/safety/test_it.py", tests)
        .plan(&plan(r#"rampart "tests/safety""#));
    project.apply(&[]).exits(0);
    project.write("tests/__init__.py", "WORD = 'dire'");
    project.apply(&[]).exits(1);
}

#[test]
fn any_other_import_must_be_an_input() {
    let project = project(FINE, USES_WORD, "")
        .file("lib/words.py", "WORD = 'fine'")
        .file("suite/pytest.ini", "[pytest]\npythonpath = ../lib");
    assert_broken(project.apply(&[]), "the tests import `lib/words.py`");
    project.write("gauntlet.kdl", plan(r#"rampart "suite"; inputs "lib/*.py""#));
    project.apply(&[]).exits(0);
    project.write("lib/words.py", "WORD = 'dire'");
    project.apply(&[]).exits(1);
}

#[test]
fn a_cached_finding_names_its_file_from_the_working_folder_of_this_run() {
    let project = project(FINE, ONE_TEST, "");
    assert_eq!(project.apply(&[]).exits(0).findings("r")[0]["location"]["file"], "suite/test_it.py");
    let mut above = project.command(&["plan", "apply", "project/gauntlet.kdl", "-o", "json"]);
    let again = succeeds(above.current_dir(project.path("..")));
    assert!(again.ran().is_empty());
    assert_eq!(again.findings("r")[0]["location"]["file"], "project/suite/test_it.py");
}
