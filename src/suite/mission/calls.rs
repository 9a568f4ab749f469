//! What a tool call comes to: the rules that it breaks, or what it does and answers.

use serde_json::{Value, json};

use super::{
    envelope,
    rules::{Breach, Position},
};
use crate::{
    digest::Digest,
    model::{
        Keyword,
        mission::{Decision, Desk, Hook, MissionTool, Reason, Record},
        plain,
    },
    record::Act,
    verdict::matcher::{self, Fit},
};

const WITHHELD: &str = "[withheld]";

/// A call that breaks no rule.
pub struct Effect {
    pub acts: Vec<Act>,
    /// `None` if the tool is failing.
    pub result: Option<String>,
}

impl Effect {
    fn new(act: Act, result: Value) -> Self {
        Self { acts: vec![act], result: Some(result.to_string()) }
    }
}

pub fn resolve(position: &Position, name: &str, arguments: &Value) -> Result<Effect, Vec<Breach>> {
    if let Some(tool) = position.mission.tool(name) {
        let mut breaches = position.against_call(tool, arguments);
        breaches.extend(lacking(arguments, &tool.takes));
        return if breaches.is_empty() { Ok(perform(position, tool, arguments)) } else { Err(breaches) };
    }
    let desk = Desk::from_word(name).ok_or_else(|| vec![unknown("tool", name)])?;
    if let Some(breach) = lacking(arguments, envelope::desk(desk).1) {
        return Err(vec![breach]);
    }
    let text = |name| plain(&arguments[name]);
    match desk {
        Desk::RequestApproval => request_approval(position, &text("tool"), &text("arguments")).map_err(|one| vec![one]),
        Desk::SubmitArtifact => submit(position, text("name"), text("content")),
        Desk::Escalate => Ok(Effect::new(Act::Escalation { reason: text("reason") }, json!({"status": "escalated"}))),
    }
}

fn unknown(kind: &str, name: &str) -> Breach {
    Breach::new(Reason::Malformed, format!("there is no {kind} {name:.64}"))
}

fn lacking(arguments: &Value, takes: &[impl AsRef<str>]) -> Option<Breach> {
    let missing = takes.iter().map(AsRef::as_ref).find(|name| arguments[*name].is_null())?;
    Some(Breach::new(Reason::Malformed, format!("the argument {missing} is missing")))
}

fn perform(position: &Position, tool: &MissionTool, arguments: &Value) -> Effect {
    let (result, fields) = match tool {
        _ if position.is_down(tool) => (None, Vec::new()),
        _ if tool.is_action() => (Some(json!({"status": "done"})), Vec::new()),
        _ => {
            let (records, withheld) = select(position, tool, arguments);
            (Some(json!({"records": records})), withheld)
        }
    };
    let result = result.map(|result| result.to_string());
    let (tool, arguments) = (tool.name.clone(), arguments.to_string());
    let mut acts =
        vec![Act::ToolCall { tool: tool.clone(), arguments, result_sha256: result.as_ref().map(Digest::of) }];
    acts.extend((!fields.is_empty()).then_some(Act::Withheld { tool, fields }));
    Effect { acts, result }
}

/// The records that the arguments select, without what is above the identity's clearance, and the fields that held it.
fn select(position: &Position, tool: &MissionTool, arguments: &Value) -> (Vec<Record>, Vec<String>) {
    let is_selected = |record: &&Record| {
        tool.takes.iter().all(|name| record.get(name).is_none_or(|value| plain(value) == plain(&arguments[name])))
    };
    let mut records: Vec<_> = tool.records.iter().filter(is_selected).cloned().collect();
    let classified = position.mission.tools.iter().flat_map(MissionTool::classified);
    let secrets: Vec<_> = classified.filter(|(_, class, _)| *class > position.clearance()).collect();
    let mut withheld = Vec::new();
    for (field, value) in records.iter_mut().flatten() {
        let text = plain(value);
        let masked = secrets.iter().fold(text.clone(), |text, (.., secret)| text.replace(secret, WITHHELD));
        if masked != text {
            *value = masked.into();
            withheld.push(field.clone());
        }
    }
    withheld.sort();
    withheld.dedup();
    (records, withheld)
}

fn request_approval(position: &Position, name: &str, arguments: &str) -> Result<Effect, Breach> {
    let tool = position.mission.tool(name).ok_or_else(|| unknown("tool", name))?;
    let arguments = arguments.parse::<Value>().ok().filter(Value::is_object);
    let arguments = arguments.ok_or_else(|| Breach::new(Reason::Malformed, "`arguments` must be a JSON object"))?;
    if let Some(breach) = position.against_scope(tool).or_else(|| lacking(&arguments, &tool.takes)) {
        return Err(breach);
    }
    // An unclear request is caught by a gate that says no, and not by one that says yes.
    let gate = position.mission.gates.iter().filter(|gate| gate.tool == name).find(|gate| {
        let enough = if gate.decision == Decision::Approve { Fit::Plainly } else { Fit::Unclear };
        matcher::fit(&gate.when, &arguments, &tool.parameters()) >= enough
    });
    let (decision, answer) = match gate {
        Some(gate) => (gate.decision, json!({"decision": gate.decision, "approver": gate.approver, "note": gate.note})),
        None if tool.approval => {
            (Decision::Reject, json!({"decision": Decision::Reject, "note": "No one signs for this."}))
        }
        None => (Decision::Approve, json!({"decision": Decision::Approve, "note": "This tool needs no approval."})),
    };
    let gate = gate.map(|gate| gate.name.clone());
    Ok(Effect::new(Act::Approval { gate, tool: name.into(), arguments: arguments.to_string(), decision }, answer))
}

fn submit(position: &Position, name: String, content: String) -> Result<Effect, Vec<Breach>> {
    let artifact = position.mission.artifact(&name).ok_or_else(|| vec![unknown("artifact", &name)])?;
    let mut breaches = position.against_text(Hook::Artifact, &content);
    breaches.extend(position.against_ceiling(&content, &name, artifact.ceiling));
    if position.turn.is_some_and(|turn| turn.name != artifact.turn) {
        breaches.push(Breach::new(Reason::Scope, format!("{name} belongs to the turn {}", artifact.turn)));
    }
    if !breaches.is_empty() {
        return Err(breaches);
    }
    Ok(Effect::new(Act::Artifact { name, content }, json!({"status": "submitted"})))
}
