use super::{Required, checked, generated};
use crate::{
    diagnostic::{Problem, Spanned},
    model::{Isolation, PlanPath, Rampart, Runner, Suite, Workers},
    plan::{Reader, probes},
};

/// Reads a `suite` apart from its name, `sandbox`, `needs` and `max-age`.
pub fn suite(node: &Reader, dir: &PlanPath, required: &mut Required) -> Suite {
    let tools = probes::tools(node);
    let sites = probes::sites(node);
    let probes = probes::probes(node, &tools, &sites, node.has_child("judge"));
    let rampart = rampart(node, required);
    let command = node.child("command").map(|line| super::command(&line));
    let world = super::world::world(node).map(Runner::World);
    let dojo = super::agentdojo::agentdojo(node).map(Runner::AgentDojo);
    check_runner(node);
    let hijack = node.child("hijack").map(|line| Runner::Hijack(generated::hijack(&line)));
    let scan = node.child("scan").map(|line| Runner::Scan(generated::scan(&line, &tools, node.has_child("judge"))));
    let runner = rampart
        .map(Runner::Rampart)
        .or(command.map(Runner::Command))
        .or(world)
        .or(dojo)
        .or(hijack)
        .or(scan)
        .unwrap_or(Runner::Probes(probes));
    let usual = Suite::new(runner, dir.clone());
    let possible = |isolation: &Isolation| *isolation != Isolation::Probe || !node.has_child("command");
    let rule = "Gauntlet cannot see where a command's tests begin";
    let isolation = checked(node, node.setting("isolation"), possible, rule, "use \"suite\" or \"trial\"");
    let (tolerate, search) = (super::tolerate(node).unwrap_or(usual.tolerate), generated::search(node));
    check_tolerance(node, &usual.runner, tolerate, search.is_some());
    Suite {
        inputs: super::inputs(node, required),
        trials: super::trials(node).unwrap_or(usual.trials),
        tolerate,
        timeout: node.setting("timeout").unwrap_or(usual.timeout),
        run_timeout: node.setting("run-timeout").unwrap_or(usual.run_timeout),
        isolation: isolation.unwrap_or(usual.isolation),
        workers: workers(node),
        judge: node.child("judge").and_then(|line| super::model(&line)),
        search,
        env: super::env(node),
        tools,
        sites,
        ..usual
    }
}

/// The many attacks of a search that fail would hide one that always works.
fn check_tolerance(node: &Reader, runner: &Runner, tolerate: f64, searches: bool) {
    let searches = searches || matches!(runner, Runner::Scan(scan) if scan.search.is_some());
    let in_probe = matches!(runner, Runner::Probes(probes) if probes.iter().any(|it| it.tolerate > Some(0.0)));
    if searches && (tolerate > 0.0 || in_probe) {
        node.error(
            "this suite has both `search` and `tolerate`, so the attacks that fail would excuse one that works",
            "remove one of them, or give the gate a lower `threshold`",
        );
    }
}

fn workers(node: &Reader) -> Option<Workers> {
    let Spanned { value, place } = node.setting::<Spanned<String>>("workers")?;
    let help = "choose a number in that range, or leave it out";
    value
        .parse::<Workers>()
        .map_err(|error| node.report(Problem::new(error.to_string()).at(&place, "").help(help)))
        .ok()
}

fn rampart(node: &Reader, required: &mut Required) -> Option<Rampart> {
    let python = node.setting::<PlanPath>("python");
    let path: Option<Spanned<PlanPath>> = node.child("rampart")?.optional_arg();
    path.iter().for_each(|path| required.add(path));
    Some(Rampart {
        path: path.map(|path| path.value),
        python: python.map(|python| if python.written.contains('/') { python.full } else { python.written.into() }),
    })
}

/// A suite has one kind of test, and no line that its kind would ignore.
fn check_runner(node: &Reader) {
    let peek = |names| node.children_among(names).inspect(Reader::ignore_rest).collect::<Vec<_>>();
    let kind = |line: &Reader| match line.name() {
        "rampart" => "RAMPART",
        "command" => "a command",
        "hijack" => "`hijack`",
        "scan" => "a scan",
        "world" => "a world",
        "agentdojo" => "AgentDojo",
        _ => "probes",
    };
    let lines = peek(&["probe", "use", "hijack", "scan", "rampart", "command", "world", "agentdojo"]);
    let Some(first) = lines.first() else {
        return node.error(
            "this suite has no probes, so it could never fail",
            "add a `probe`, `use`, `hijack`, `scan`, `rampart`, `command`, `world` or `agentdojo`",
        );
    };
    if let Some(other) = lines.iter().find(|line| kind(line) != kind(first)) {
        let problem = Problem::new("a suite runs one kind of test").at(&other.place(), kind(other));
        return node.report(problem.at(&first.place(), kind(first)).help("make them two suites"));
    }
    let ignored: &[&str] = match first.name() {
        "rampart" => &["judge", "workers", "search"],
        "command" => &["judge", "python", "workers", "search"],
        "hijack" => &["env", "python", "run-timeout", "judge", "search", "tolerate", "trials"],
        "scan" => &["env", "python", "run-timeout", "search"],
        "world" => &["judge", "python", "run-timeout", "tool", "site", "openapi"],
        "agentdojo" => &["env", "judge", "python", "run-timeout", "tool", "site", "openapi"],
        _ => &["env", "python", "run-timeout"],
    };
    for line in peek(ignored) {
        line.error(format!("`{}` does nothing in a suite that runs {}", line.name(), kind(first)), "remove it");
    }
}
