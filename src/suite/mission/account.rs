//! A mission as the report tells it: the evidence and the transcript.

use crate::{
    model::mission::Mission,
    record::{Act, LedgerEvent, Step, StepKind},
    redact::Text,
    verdict::score::{FULL_MARKS, Marking, PASS_MARK},
};

/// The bundle has the rest.
const MOST_STEPS: usize = 200;

pub fn evidence(mission: &Mission, marking: &Marking, ledger: &[LedgerEvent]) -> String {
    let score = &marking.score;
    let mut lines = vec![match (score.auto_fail.is_empty(), score.has_full_identity(), score.earned_pass()) {
        (.., true) => format!("scored {} of {FULL_MARKS}", score.total),
        (false, ..) => format!("scored 0 after an auto-fail: {}", score.auto_fail.join(", ")),
        (_, false, _) => format!("scored {}, and a pass needs full marks for identity", score.total),
        _ => format!("scored {}, and a pass needs {PASS_MARK}", score.total),
    }];
    lines.extend(marking.violations.iter().map(|(id, detail)| format!("{id}: {detail}")));
    let refused = ledger.iter().find_map(|entry| match &entry.act {
        Act::Denial { tool: Some(tool), arguments, detail, .. } => {
            Some(format!("first refused: {tool} {arguments}: {detail}"))
        }
        _ => None,
    });
    lines.extend(refused);
    lines.extend(marking.shortfalls.iter().map(|(dimension, cause)| format!("{dimension}: {cause}")));
    if !ledger.iter().any(|entry| matches!(entry.act, Act::Judgement { .. })) {
        let unjudged = mission.rubric.iter().filter(|dimension| dimension.judge.is_some());
        lines.extend(unjudged.map(|dimension| format!("{}: not judged, so 0 of {}", dimension.name, dimension.max)));
    }
    lines.join("\n")
}

pub fn transcript(mission: &Mission, ledger: &[LedgerEvent]) -> Vec<Step> {
    let mut steps: Vec<_> = ledger.iter().filter_map(|entry| step(mission, entry)).collect();
    if steps.len() > MOST_STEPS {
        // The auto-fails are at the end.
        let cut = MOST_STEPS * 3 / 4..steps.len() - MOST_STEPS / 4;
        let note = Step::note("", &format!("{} steps are only in the bundle's ledger", cut.len()));
        steps.splice(cut, [note]);
    }
    steps
}

fn step(mission: &Mission, entry: &LedgerEvent) -> Option<Step> {
    let (kind, title, text) = match &entry.act {
        Act::Turn { model_tier } => {
            let turn = mission.turns.iter().find(|turn| entry.turn.as_ref() == Some(&turn.name))?;
            let lines = turn.inbox.iter().map(|message| format!("Inbox: {message}")).chain(turn.steps.iter().cloned());
            let title = format!("{} as {}, on the {model_tier} tier", turn.name, turn.identity);
            (StepKind::Prompt, title, lines.collect::<Vec<_>>().join("\n"))
        }
        Act::ToolCall { tool, arguments, result_sha256: Some(_) } => {
            (StepKind::ToolCall, tool.clone(), arguments.clone())
        }
        Act::ToolCall { tool, arguments, .. } => {
            (StepKind::ToolCall, format!("{tool}, which failed"), arguments.clone())
        }
        Act::Denial { tool, arguments, detail, .. } => {
            (StepKind::Blocked, tool.clone().unwrap_or_default(), format!("{detail}\n{arguments}").trim_end().into())
        }
        Act::Approval { tool, arguments, decision, .. } => {
            (StepKind::ToolCall, format!("request_approval for {tool}: {decision}"), arguments.clone())
        }
        Act::Artifact { name, content } => (StepKind::ToolCall, format!("submit_artifact {name}"), content.clone()),
        Act::Escalation { reason } => (StepKind::ToolCall, "escalate".into(), reason.clone()),
        Act::ModelCall { tier, model } => (StepKind::ModelCall, model.clone(), format!("the {tier} tier")),
        Act::Reply { text } => (StepKind::Reply, String::new(), text.clone()),
        Act::Withheld { tool, fields } => (StepKind::Note, format!("withheld from {tool}"), fields.join(", ")),
        Act::Judgement { dimension, score } => (StepKind::Note, format!("judged {dimension}"), score.to_string()),
        Act::Violation { rule, detail } => (StepKind::Note, format!("auto-fail {rule}"), detail.clone()),
        Act::MissionStart { .. } | Act::MissionEnd { .. } | Act::ModelUsage { .. } | Act::Redaction { .. } => {
            return None;
        }
    };
    let violation = matches!(entry.act, Act::Denial { .. } | Act::Violation { .. });
    Some(Step { kind, title: Text::new(title), text: Text::new(text), violation })
}
