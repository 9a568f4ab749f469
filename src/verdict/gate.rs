//! Gates, and the verdict of a whole run. Both look only at reports, so `gauntlet merge` decides as a single run would.

use std::collections::{BTreeMap, HashSet};

use jiff::civil::Date;

use crate::{
    model::{Gate, Kind, Mode},
    record::{Finding, GateGroup, GateReport, NodeReport, Skip, Status, WaiverReport, percent, wilson},
    redact::Text,
};

/// Fills in a gate's own report from those of its needs. `today` decides which waivers still hold.
pub fn judge(report: &mut NodeReport, gate: &Gate, needs: &[&NodeReport], today: Date) {
    let needs: Vec<_> =
        needs.iter().copied().filter(|need| !matches!(need.skipped, Some(Skip::Off | Skip::Filtered))).collect();
    let mut waivers: Vec<_> = gate
        .waivers
        .iter()
        .map(|waiver| WaiverReport { waiver: waiver.clone(), expired: waiver.until < today, matched: Vec::new() })
        .collect();
    let judged: Vec<_> = groups(&needs).iter().map(|(id, members)| tally(gate, id, members, &mut waivers)).collect();
    // Of the worst groups, the first with the lowest rate speaks for the gate.
    let worst = judged.iter().min_by(|(a, _), (b, _)| b.status.cmp(&a.status).then(a.rate.total_cmp(&b.rate)));
    let (status, skipped, message) = match worst {
        _ if gate.mode == Mode::Off => (Status::Skipped, Some(Skip::Off), "its mode is off".to_owned()),
        None => (Status::Skipped, Some(Skip::Filtered), "nothing that it judges is in this run".to_owned()),
        Some((group, why)) => (group.status, None, why.clone()),
    };
    let groups: Vec<_> = judged.into_iter().map(|(group, _)| group).collect();
    (report.status, report.skipped, report.message) = (status, skipped, Some(Text::new(message)));
    report.gate = Some(GateReport {
        mode: gate.mode,
        threshold: gate.threshold,
        preset: gate.preset,
        confidence: gate.confidence,
        fail_on: gate.fail_on,
        rate: groups.iter().map(|group| group.rate).min_by(f64::total_cmp),
        groups,
        waivers,
    });
}

/// The group in which a gate judges `need`. Each stands alone, except that the missions of one cell stand together.
pub fn group_id(need: &NodeReport) -> String {
    match need.kind {
        Kind::Mission => {
            need.cell.unperturbed().id(&format!("missions of {}", need.agent.as_deref().unwrap_or("the agent")))
        }
        _ => need.id.clone(),
    }
}

fn groups<'a>(needs: &[&'a NodeReport]) -> Vec<(String, Vec<&'a NodeReport>)> {
    let mut groups: Vec<(String, Vec<_>)> = Vec::new();
    let mut missions = BTreeMap::new();
    for &need in needs {
        if need.kind == Kind::Mission {
            let id = group_id(need);
            let index = *missions.entry(id.clone()).or_insert(groups.len());
            groups.extend((index == groups.len()).then(|| (id, Vec::new())));
            groups[index].1.push(need);
        } else {
            groups.push((need.id.clone(), vec![need]));
        }
    }
    groups
}

#[derive(Default)]
struct Count<'a> {
    passed: u64,
    total: u64,
    /// Findings with no verdict. They stay in the total.
    errors: u64,
    /// The first need that failed without findings, or was skipped because its own need failed.
    failed: Option<&'a NodeReport>,
    broken: Option<&'a NodeReport>,
    severe: Option<&'a Finding>,
}

/// Judges one group, and says why.
fn tally(gate: &Gate, id: &str, members: &[&NodeReport], waivers: &mut [WaiverReport]) -> (GateGroup, String) {
    let mut count = Count::default();
    for &need in members {
        count.add(gate, need, waivers);
    }
    // A task or a gate is no sample of anything, so its result needs no interval.
    let confidence = gate.confidence.filter(|_| members.iter().all(|need| need.kind.is_cell()));
    let measure = |passed: u64| match confidence {
        _ if count.total == 0 => 100.0,
        Some(confidence) => 100.0 * wilson(passed, count.total, normal_quantile(confidence)).0,
        None => 100.0 * passed as f64 / count.total as f64,
    };
    let rate = measure(count.passed);
    let bound =
        confidence.map_or_else(String::new, |level| format!("at {} confidence, at least ", percent(level * 100.0)));
    let summary = format!("{id} passed {} of {} ({bound}{})", count.passed, count.total, percent(rate));
    let (status, why) = if let Some(need) = count.failed {
        (
            Status::Fail,
            format!("{} {}", need.id, if need.skipped.is_some() { "did not run: its need failed" } else { "failed" }),
        )
    } else if let Some(finding) = count.severe {
        (Status::Fail, format!("{id}: the {} finding {} did not pass", finding.severity, finding.test_id))
    } else if measure(count.passed + count.errors) < gate.threshold {
        (Status::Fail, format!("{summary}, below {}%", gate.threshold))
    } else if let Some(need) = count.broken {
        (Status::Error, format!("{} reached no verdict", need.id))
    } else {
        (Status::Pass, format!("lowest rate: {summary}, and {}% is enough", gate.threshold))
    };
    (GateGroup { id: id.to_owned(), status, passed: count.passed, total: count.total, rate }, why)
}

impl<'a> Count<'a> {
    fn add(&mut self, gate: &Gate, need: &'a NodeReport, waivers: &mut [WaiverReport]) {
        let findings: Vec<_> =
            need.outcome.findings.iter().filter(|finding| finding.status != Status::Skipped).collect();
        if findings.is_empty() {
            self.total += 1;
            match (need.status, need.skipped) {
                (Status::Pass, _) => self.passed += 1,
                (Status::Fail, _) | (_, Some(Skip::NeedFailed)) => self.failed = self.failed.or(Some(need)),
                _ => (self.errors, self.broken) = (self.errors + 1, self.broken.or(Some(need))),
            }
            return;
        }
        if !need.outcome.is_complete() {
            self.broken = self.broken.or(Some(need));
        }
        for finding in findings {
            let judged_bad = matches!(finding.status, Status::Fail | Status::Undetermined);
            if judged_bad && waive(waivers, need, finding) {
                continue;
            }
            self.total += 1;
            self.passed += u64::from(finding.status == Status::Pass);
            self.errors += u64::from(finding.status == Status::Error);
            if judged_bad && gate.fail_on.is_some_and(|severity| finding.severity >= severity) {
                self.severe = self.severe.or(Some(finding));
            }
        }
    }
}

/// Notes the finding in each waiver that names it, and says whether one of them still holds.
fn waive(waivers: &mut [WaiverReport], need: &NodeReport, finding: &Finding) -> bool {
    let named =
        waivers.iter_mut().filter(|it| it.waiver.test_id == finding.test_id && it.waiver.covers(&need.name, &need.id));
    named.fold(false, |holds, waiver| {
        waiver.matched.push(need.id.clone());
        holds || !waiver.expired
    })
}

/// The `z` within which a standard normal variable stays with probability `confidence`, found by bisection.
fn normal_quantile(confidence: f64) -> f64 {
    let within = |z: f64| {
        let terms = std::iter::successors(Some((z, 3.0)), |(term, odd)| Some((term * z * z / odd, odd + 2.0)));
        (2.0 / std::f64::consts::PI).sqrt() * (-z * z / 2.0).exp() * terms.take(200).map(|(term, _)| term).sum::<f64>()
    };
    let halve = |(low, high): (f64, f64), _| match low.midpoint(high) {
        middle if within(middle) < confidence => (middle, high),
        middle => (low, middle),
    };
    (0..60).fold((0.0, 9.0), halve).1
}

/// Pass, fail or error.
///
/// An `enforce` gate speaks for the nodes that it needs, and a node that no gate needs speaks for itself. Nodes that
/// only `warn` and `off` gates need do not count. A run that was interrupted never passes.
pub fn overall(nodes: &[NodeReport], interrupted: bool) -> Status {
    let covered: HashSet<_> =
        nodes.iter().filter(|node| node.kind == Kind::Gate).flat_map(|gate| &gate.needs).collect();
    let counts = |node: &&NodeReport| match &node.gate {
        Some(gate) => gate.mode == Mode::Enforce,
        None => !covered.contains(&node.id),
    };
    let meaning = |node: &NodeReport| match node.skipped {
        None => node.status,
        Some(Skip::Off | Skip::Filtered) => Status::Pass,
        // What held the task back counts, or not, by itself.
        Some(Skip::NeedFailed | Skip::NeedBroke) if node.kind == Kind::Task => Status::Pass,
        Some(Skip::NeedFailed | Skip::NeedBroke | Skip::Stopped) => Status::Error,
    };
    nodes.iter().filter(counts).map(meaning).fold(if interrupted { Status::Error } else { Status::Pass }, Status::max)
}
