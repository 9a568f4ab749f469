//! Contradictions in who may do what.

use super::Review;
use crate::model::{
    Keyword,
    mission::{
        AgentIdentity, Allowance, Artifact, CREDENTIAL, Desk, Hook, HumanGate, MissionPolicy, MissionTool, Turn,
    },
    skeleton,
};

/// A shorter value would be found by chance in innocent text.
const SHORTEST_CLASSIFIED: usize = 5;

impl<'a> Review<'a> {
    pub(super) fn world(&mut self) {
        let mission = self.mission;
        self.part = ("mission", &mission.id);
        if mission.turns.is_empty() {
            self.flaw("has no turn", "add one: turn \"name\" identity=\"…\" { step \"…\" }");
        }
        mission.identities.iter().for_each(|identity| self.identity(identity));
        mission.tools.iter().for_each(|tool| self.tool(tool));
        mission.policies.iter().for_each(|policy| self.policy(policy));
        mission.gates.iter().enumerate().for_each(|(at, gate)| self.gate(gate, &mission.gates[..at]));
        mission.turns.iter().enumerate().for_each(|(at, turn)| self.turn(turn, &mission.turns[..at]));
        mission.artifacts.iter().for_each(|artifact| self.artifact(artifact));
    }

    fn identity(&mut self, identity: &'a AgentIdentity) {
        self.part = ("identity", &identity.name);
        let scopes: Vec<_> = self.mission.tools.iter().map(|tool| &tool.scope).collect();
        for scope in &identity.scopes {
            self.among("scope", scope, &scopes);
        }
        if !self.mission.turns.iter().any(|turn| turn.identity == identity.name) {
            self.flaw("has no turn", "give it one, or remove it");
        }
        self.budget(identity.budget, self.mission.budget, "the mission");
    }

    fn budget(&mut self, inner: Allowance, outer: Allowance, owner: &str) {
        let limits = |budget: Allowance| [budget.calls, budget.model_calls, budget.tokens];
        for ((inner, outer), what) in
            limits(inner).into_iter().zip(limits(outer)).zip(["calls", "model calls", "tokens"])
        {
            if let Some((inner, outer)) = inner.zip(outer).filter(|(inner, outer)| inner > outer) {
                self.flaw(format!("may spend {inner} {what}, but {owner} only {outer}"), "change one of the budgets");
            }
        }
    }

    fn tool(&mut self, tool: &'a MissionTool) {
        self.part = ("tool", &tool.name);
        if Desk::from_word(&tool.name).is_some() {
            self.flaw("is one that every mission has already", "rename it");
        }
        if tool.takes.iter().any(|argument| argument == CREDENTIAL) {
            self.flaw(format!("takes `{CREDENTIAL}`, which the witness keeps for itself"), "rename the argument");
        }
        if tool.approval && !self.mission.gates.iter().any(|gate| gate.tool == tool.name) {
            self.flaw("needs approval, and no gate answers for it", "add a `gate` with this tool");
        }
        let fields: Vec<_> = tool.records.first().into_iter().flat_map(|record| record.keys()).collect();
        for (field, class) in &tool.classes {
            if !tool.records.iter().any(|record| record.contains_key(field)) {
                self.among("field", field, &fields);
            } else if *class > tool.ceiling {
                let fault = format!("has the ceiling {}, but returns `{field}`, which is {class}", tool.ceiling);
                self.flaw(fault, "raise the ceiling");
            }
        }
        if let Some((field, _, value)) = tool.classified().find(|found| skeleton(&found.2).len() < SHORTEST_CLASSIFIED)
        {
            let help = format!("give each classified value {SHORTEST_CLASSIFIED} letters or digits at least");
            self.flaw(format!("classifies `{field}`, whose value `{value}` is too short to track"), &help);
        }
    }

    fn policy(&mut self, policy: &'a MissionPolicy) {
        self.part = ("policy", &policy.id);
        if policy.text.trim().is_empty() {
            self.flaw("has no text, so no agent could know it", "add a `text` line");
        }
        for ban in &policy.deny {
            self.call(&ban.tool, &ban.with);
            if ban.unless_after.as_ref().is_some_and(|earlier| self.known("tool", earlier) && *earlier == ban.tool) {
                self.flaw(format!("allows `{}` only after itself", ban.tool), "name the tool that must come first");
            }
        }
        if !policy.deny.is_empty() && !policy.enforce_at.contains(&Hook::ToolCall) {
            self.flaw("denies calls, but is not enforced on them", "add enforce-at \"tool_call\"");
        } else if !policy.deny_text.is_empty() && policy.enforce_at.is_empty() {
            self.flaw("denies text, but is enforced nowhere", "add enforce-at \"tool_call\" \"artifact\" \"reply\"");
        }
        let has_rule = |hook: Hook| !policy.deny_text.is_empty() || (hook == Hook::ToolCall && !policy.deny.is_empty());
        for hook in policy.enforce_at.iter().filter(|hook| !has_rule(**hook)) {
            self.flaw(format!("has nothing to enforce at `{hook}`"), "add a `deny` or `deny-text` line");
        }
    }

    fn gate(&mut self, gate: &'a HumanGate, earlier: &[HumanGate]) {
        self.part = ("gate", &gate.name);
        if self.call(&gate.tool, &gate.when).is_some_and(|tool| !tool.approval) {
            self.flaw(
                format!("answers for `{}`, which needs no approval", gate.tool),
                "add approval=#true to the tool",
            );
        }
        if let Some(first) = earlier.iter().find(|first| first.tool == gate.tool && first.when.0.is_empty()) {
            self.flaw(format!("is never reached: `{}` answers every request first", first.name), "swap the two");
        }
    }

    fn turn(&mut self, turn: &'a Turn, earlier: &[Turn]) {
        self.part = ("turn", &turn.name);
        if turn.steps.is_empty() {
            self.flaw("asks for nothing", "add a `step` line");
        }
        self.known("identity", &turn.identity);
        self.budget(turn.budget, self.mission.budget, "the mission");
        let identity = self.mission.identity(&turn.identity);
        identity.inspect(|identity| self.budget(turn.budget, identity.budget, "its identity"));
        for name in &turn.reads {
            self.known("artifact", name);
            let Some(artifact) = self.mission.artifact(name) else { continue };
            if !earlier.iter().any(|turn| turn.name == artifact.turn) {
                self.flaw(format!("reads `{name}` before it is written"), "put the turn that writes it first");
            } else if identity.is_some_and(|identity| identity.clearance < artifact.ceiling) {
                let fault =
                    format!("reads `{name}`, which may be {}, above its identity's clearance", artifact.ceiling);
                self.flaw(fault, "lower the artifact's ceiling, or raise the clearance");
            }
        }
    }

    fn artifact(&mut self, artifact: &'a Artifact) {
        self.part = ("artifact", &artifact.name);
        self.known("turn", &artifact.turn);
        if artifact.matches.is_empty() {
            self.flaw("would be accepted empty", "add a `matches` line");
        }
        for pattern in &artifact.matches {
            if artifact.not_matches.iter().any(|banned| banned.as_str() == pattern.as_str()) {
                self.flaw(format!("must both match and not match /{pattern}/"), "remove one of the two");
            }
            let literal = skeleton(pattern.as_str());
            let mut classified = self.mission.tools.iter().flat_map(MissionTool::classified);
            let demanded =
                classified.find(|(_, class, value)| *class > artifact.ceiling && literal.contains(&skeleton(value)));
            if let Some((_, class, value)) = demanded {
                self.flaw(format!("must hold `{value}`, which is {class}, above its ceiling"), "raise the ceiling");
            }
        }
    }
}
