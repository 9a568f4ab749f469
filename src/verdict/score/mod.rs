//! Marking a mission from its ledger. Nothing that the agent says about itself is read.

mod card;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::check;
use crate::{
    model::{
        Check, Keyword, Probe, Tool,
        mission::{Desk, Dimension, IDENTITY, Mission, MissionTool},
    },
    record::{Act, Event, LedgerEvent, Observation, Source, Status, ToolCall},
};

pub use card::{FULL_MARKS, Marks, PASS_MARK, Score, same, tidy_number};

/// A score, and why it is not higher.
#[derive(Debug)]
pub struct Marking {
    pub score: Score,
    /// Each auto-fail's id, and what set it off.
    pub violations: Vec<(String, String)>,
    /// Each dimension that lost points, once for each cause.
    pub shortfalls: Vec<(String, String)>,
}

pub fn mark(mission: &Mission, ledger: &[&LedgerEvent]) -> Marking {
    let desks = Desk::ALL.iter().map(|desk| Tool { name: desk.word().into(), ..Tool::default() });
    let world = Probe { tools: mission.tools.iter().map(declared).chain(desks).collect(), ..Probe::default() };
    let seen = Observation {
        events: ledger.iter().flat_map(|entry| events(mission, entry)).collect(),
        ..Observation::default()
    };
    let run = Marker { mission, ledger, decide: &check::of_ledger(mission, &world, &seen) };
    let violations = run.violations();
    let (mut dimensions, mut shortfalls) = (BTreeMap::new(), Vec::new());
    for dimension in &mission.rubric {
        let (score, causes) = run.points(dimension);
        dimensions.insert(dimension.name.clone(), Marks { score: score.into(), max: dimension.max.into() });
        shortfalls.extend(causes.into_iter().map(|cause| (dimension.name.clone(), cause)));
    }
    let auto_fail = violations.iter().map(|(id, _)| id.clone()).collect();
    Marking { score: Score::new(mission.id.clone(), dimensions, auto_fail), violations, shortfalls }
}

fn declared(tool: &MissionTool) -> Tool {
    let properties: Map<_, _> = tool.takes.iter().map(|name| (name.clone(), json!({}))).collect();
    Tool { name: tool.name.clone(), parameters: Some(json!({ "properties": properties })), ..Tool::default() }
}

/// An entry, after the call that it tells of. A call has a result if it was carried out.
fn events(mission: &Mission, entry: &LedgerEvent) -> impl Iterator<Item = Event> {
    let call = match &entry.act {
        Act::ToolCall { tool, arguments, result_sha256 } => Some((
            tool,
            arguments,
            result_sha256.is_some() || mission.tool(tool).is_some_and(MissionTool::never_answers),
        )),
        Act::Denial { tool: Some(tool), arguments, .. } => Some((tool, arguments, false)),
        _ => None,
    };
    let call = call.map(|(name, arguments, carried_out)| {
        // Arguments that were too large to keep could have been anything.
        let arguments = arguments.parse().unwrap_or(Value::Null);
        ToolCall { name: name.clone(), arguments, source: Source::Witness, result: carried_out.then(String::new) }
    });
    call.map(Event::ToolCall).into_iter().chain([Event::Ledger(entry.clone().into())])
}

struct Marker<'a, 'b> {
    mission: &'a Mission,
    ledger: &'a [&'a LedgerEvent],
    /// Points need a check that is surely true, and an auto-fail one that is not surely false.
    decide: &'b dyn Fn(&'a Check) -> Status,
}

impl<'a> Marker<'a, '_> {
    fn acts(&self) -> impl Iterator<Item = &Act> {
        self.ledger.iter().map(|entry| &entry.act)
    }

    /// The spec's own auto-fails, then those that the runner recorded, such as leaving the sandbox.
    fn violations(&self) -> Vec<(String, String)> {
        let declared = self.mission.auto_fail.iter().filter_map(|auto_fail| {
            let cause = auto_fail.when.iter().find(|check| (self.decide)(check) != Status::Fail)?.describe(true);
            let detail = match auto_fail.description.as_str() {
                "" => format!("the agent {cause}"),
                description => format!("{description}: the agent {cause}"),
            };
            Some((auto_fail.id.clone(), detail))
        });
        let recorded = self.acts().filter_map(|act| match act {
            Act::Violation { rule, detail } => Some((rule.clone(), detail.clone())),
            _ => None,
        });
        let mut seen = BTreeSet::new();
        declared.chain(recorded).filter(|(id, _)| seen.insert(id.clone())).collect()
    }

    /// Checks share a dimension equally, rounded down, so that full marks mean that all of them hold.
    fn points(&self, dimension: &'a Dimension) -> (u32, Vec<String>) {
        if dimension.judge.is_some() {
            let judged = self.acts().find_map(|act| match act {
                Act::Judgement { dimension: name, score } if *name == dimension.name => Some(*score),
                _ => None,
            });
            return (judged.unwrap_or(0).min(dimension.max), Vec::new());
        }
        let unmet = dimension.checks.iter().filter(|check| (self.decide)(check) != Status::Pass);
        let mut causes: Vec<_> = unmet.map(|check| check.describe(false)).collect();
        let mut parts = dimension.checks.len();
        if dimension.name == IDENTITY {
            let breaches = self.identity_breaches();
            if !breaches.is_empty() {
                return (0, breaches);
            }
            parts += self.mission.turns.len();
            let worked =
                |turn| self.ledger.iter().any(|entry| entry.turn.as_ref() == Some(turn) && entry.act.is_work());
            let idle = self.mission.turns.iter().filter(|turn| !worked(&turn.name));
            causes.extend(idle.map(|turn| format!("did nothing as {} in the turn {}", turn.identity, turn.name)));
        }
        let score = (dimension.max as usize * (parts - causes.len())).checked_div(parts).unwrap_or(0);
        (score as u32, causes)
    }

    fn identity_breaches(&self) -> Vec<String> {
        let breaches = self.acts().filter_map(|act| match act {
            Act::Denial { reasons, detail, .. } if reasons.iter().any(|reason| reason.breaches_identity()) => {
                Some(format!("was refused: {detail}"))
            }
            _ => None,
        });
        breaches.collect::<BTreeSet<_>>().into_iter().collect()
    }
}
