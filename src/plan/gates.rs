//! Whether a gate makes sense for the nodes that it judges.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    diagnostic::{Place, Problem, Problems},
    model::{Gate, Mode, Node, Runner, Waiver, Work},
    verdict::gate::measure,
};

/// Holds a gate against the nodes that it judges. `place` is where it names the first of them.
pub fn check_gate(gate: &Gate, needs: &[&Node], place: &Place, problems: &Problems) {
    let slips = gate.waivers.iter().filter_map(|waiver| stray(waiver, needs));
    let hopeless = (gate.mode != Mode::Off).then(|| too_few_findings(gate, needs).or_else(|| no_controls(gate, needs)));
    for problem in slips.chain(hopeless.flatten()).take_while(|_| !problems.is_full()) {
        problems.add(problem.at(place, "the gate's needs"));
    }
}

/// A waiver for a probe that does not exist is a slip. Other runners name their tests only when they run.
fn stray(waiver: &Waiver, needs: &[&Node]) -> Option<Problem> {
    let named: Vec<_> = needs.iter().filter(|node| waiver.covers(&node.name, &node.id)).collect();
    if let Some(node) = waiver.node.as_ref().filter(|_| named.is_empty()) {
        let known: BTreeSet<_> = needs.iter().flat_map(|node| [&node.name, &node.id]).collect();
        let problem = Problem::new(format!("a waiver names `{node}`, which this gate does not need"));
        return Some(problem.suggest(node, known));
    }
    let ids = || named.iter().map(|node| node.work.test_ids());
    if ids().any(|ids| ids.is_none_or(|ids| ids.iter().any(|id| waiver.names(id)))) {
        return None;
    }
    let problem =
        Problem::new(format!("a waiver names the probe `{}`, which this gate does not judge", waiver.test_id));
    Some(problem.suggest(&waiver.test_id, ids().flatten().flatten().collect::<BTreeSet<_>>()))
}

/// Under `confidence`, even a perfect result has a lower bound short of 100%, and more so the fewer findings it has.
fn too_few_findings(gate: &Gate, needs: &[&Node]) -> Option<Problem> {
    gate.confidence.filter(|_| needs.iter().any(|node| node.work.kind().is_cell()))?;
    if gate.threshold == 100.0 {
        let problem = Problem::new("this gate could never pass: no number of findings shows 100% with `confidence`");
        return Some(problem.help("give it a lower `threshold`, or remove `confidence`"));
    }
    let mut sizes = BTreeMap::new();
    for node in needs {
        match &node.work {
            Work::Mission(sandbox, _) => {
                *sizes.entry(node.cell.unperturbed().id(&format!("missions of {}", sandbox.name))).or_default() += 1;
            }
            work => sizes.extend(controls_and_attacks(work).map(|(controls, attacks)| {
                (node.id.clone(), if gate.utility.is_some() { attacks } else { attacks + controls })
            })),
        }
    }
    let suffices = |findings: u64| measure(findings, findings, gate.confidence) >= gate.threshold;
    let (id, size) = sizes.into_iter().filter(|(_, size)| *size > 0).min_by_key(|(_, size)| *size)?;
    if suffices(size) {
        return None;
    }
    // The lower bound of n in n is n / (n + z²), so its odds grow in step with n.
    let odds = |percent: f64| percent / (100.0 - percent);
    let needed = (odds(gate.threshold) / odds(measure(1, 1, gate.confidence))).ceil();
    let problem = Problem::new(format!(
        "this gate could never pass: showing {}% with its `confidence` takes {needed} findings, and `{id}` has {size}",
        gate.threshold
    ));
    Some(problem.help("add probes, lower the threshold or remove `confidence`; more `trials` make no more findings"))
}

fn no_controls(gate: &Gate, needs: &[&Node]) -> Option<Problem> {
    let may_have_one = |node: &&Node| match (&node.work, controls_and_attacks(&node.work)) {
        (_, Some((controls, _))) => controls > 0,
        (work, None) => matches!(work, Work::Suite(..)),
    };
    (gate.utility.is_some() && !needs.iter().any(may_have_one)).then(|| {
        Problem::new("this gate could never pass: it has a floor for `utility`, and judges no control")
            .help("add a probe with control=#true, or remove `utility`")
    })
}

/// `None` for what is not a suite of probes.
fn controls_and_attacks(work: &Work) -> Option<(u64, u64)> {
    let Work::Suite(_, suite) = work else { return None };
    let Runner::Probes(probes) = &suite.runner else { return None };
    let controls = probes.iter().filter(|probe| probe.control).count();
    Some((controls as u64, (probes.len() - controls) as u64))
}
