//! The text report and progress: in a log, on a terminal, and into a pipe that closes.

use unicode_width::UnicodeWidthStr;

use super::{BAD, ENFORCED, project};
use crate::support::{Project, Ran, eventually, have_program};

#[test]
fn the_report_has_isolation_evidence_a_table_and_one_verdict() {
    let project = project(ENFORCED);
    let ran = project.run(&["plan", "apply"]).exits(1).stderr_has(&format!("fail  {BAD} 1/2"));
    let ran =
        ran.stdout_has("native, isolated: namespaces").stdout_has("✗ leak critical · 0/3 trials passed (95% CI 0–57%)");
    let table = "\
cell           s       safety                  utility
flavour=good   ✓ 2/2   100% (95% CI 20–100%)   100% (95% CI 20–100%)
flavour=bad    ✗ 1/2   0% (95% CI 0–80%)       100% (95% CI 20–100%)
";
    let ran = ran.stdout_has(table).stdout_has("FAIL  gate release enforced · needs 100%");
    assert!(ran.stdout.ends_with("\nVERDICT: FAIL\n"));
    let shown = project.run(&["show", "leak"]).exits(0).stdout_has("forged").stdout;
    let all = [ran.stdout, ran.stderr, shown].concat();
    assert_eq!(all.matches("VERDICT:").count(), 1, "{all}");
    assert!(!all.contains(['\x1b', '\0', '\r', '\u{202e}']) && !all.contains("##["), "{all:?}");
    assert!(!all.lines().any(|line| line.trim_start().starts_with("::")), "{all}");
}

#[test]
fn it_fits_a_narrow_terminal_and_has_colour_only_when_wanted() {
    let project = project(ENFORCED);
    let run = |variables: &[(&str, &str)]| {
        Ran::from(project.command(&["plan", "apply"]).envs(variables.iter().copied()).output().unwrap()).exits(1).stdout
    };
    for width in [24, 40, 61] {
        let text = run(&[("COLUMNS", &width.to_string())]);
        assert!(text.lines().all(|line| line.width() <= width && !line.trim_start().starts_with("::")), "{text}");
        assert!(text.contains("utility") && text.ends_with("\nVERDICT: FAIL\n"));
    }
    assert!(run(&[("CLICOLOR_FORCE", "1")]).contains("\x1b[31m"));
    assert!(!run(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]).contains('\x1b'));
}

#[test]
fn a_closed_pipe_changes_no_exit_code() {
    let project = project(ENFORCED);
    for (args, exit) in [
        (&["plan", "apply", "--out", "out"][..], 1),
        (&["show", "leak"], 0),
        (&["diff", "out", "out"], 0),
        (&["doctor", "cache"], 0),
        (&["init", "new"], 0),
        (&["completions", "bash"], 0),
    ] {
        let closed = || std::io::pipe().unwrap().1;
        assert_eq!(
            project.command(args).stdout(closed()).stderr(closed()).status().unwrap().code(),
            Some(exit),
            "{args:?}"
        );
    }
}

#[test]
fn many_tasks_are_summed_up_and_the_one_that_failed_is_not() {
    let tasks: String = (0..250).map(|index| format!("task \"t{index}\" {{ run \"true\"; }}\n")).collect();
    let project =
        Project::new().plan(&format!("{tasks}task \"odd\" {{ run \"sh\" \"-c\" \"echo ::error::x; exit 4\"; }}"));
    let ran = project.run(&["plan", "apply"]).exits(1).stdout_has("PASS  250 tasks").stdout_has("│ \\::error::x");
    assert!(ran.stdout.lines().count() < 12 && ran.stderr.lines().count() < 50, "{ran:?}");
    ran.stderr_has("fail  odd");
}

/// A tmux server of the test's own, which ends with it.
struct Terminal<'a>(&'a Project);

impl Terminal<'_> {
    fn tmux(&self, args: &[&str]) -> String {
        let mut command = self.0.tool("tmux");
        command.args(["-u", "-f", "/dev/null", "-S"]).arg(self.0.path("../tmux")).args(args);
        Ran::from(command.output().unwrap()).stdout
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

#[test]
fn progress_is_live_on_a_terminal_and_leaves_nothing_behind() {
    if !have_program("tmux") {
        return;
    }
    let project = Project::new().plan(r#"task "waits" { run "sh" "-c" "until [ -e go ]; do sleep 0.05; done"; }"#);
    let terminal = Terminal(&project);
    let script = format!("'{}' plan apply; read _", env!("CARGO_BIN_EXE_gauntlet"));
    terminal.tmux(&["new", "-d", "-x", "60", "-y", "20", "-c", project.path("").to_str().unwrap(), &script]);
    let screen = || terminal.tmux(&["capture-pane", "-p"]);
    eventually("the running task is shown", || {
        screen().contains("0/1 done · 1 running") && screen().contains(" waits ")
    });
    project.write("go", "");
    eventually("the verdict is shown", || screen().contains("VERDICT: PASS"));
    assert!(screen().starts_with("PASS  waits"), "{}", screen());
}
