//! Contradictions in the rubric and the auto-fails.

use std::collections::BTreeSet;

use super::Review;
use crate::{
    model::{
        CallPattern, Check,
        mission::{Decision, Dimension, IDENTITY},
    },
    verdict::score::FULL_MARKS,
};

impl<'a> Review<'a> {
    pub(super) fn marking(&mut self) {
        let mission = self.mission;
        self.rubric();
        mission.rubric.iter().for_each(|dimension| self.dimension(dimension));
        for auto_fail in &mission.auto_fail {
            self.part = ("auto-fail", &auto_fail.id);
            if auto_fail.when.is_empty() {
                self.flaw("has no condition, so it could never fail", "add a line such as broke \"POLICY\"");
            }
            auto_fail.when.iter().for_each(|check| self.check(check, false));
        }
        for artifact in &mission.artifacts {
            self.part = ("artifact", &artifact.name);
            if !self.demands().any(|check| matches!(check, Check::Delivered(name) if *name == artifact.name)) {
                self.flaw("is never marked", &format!("add delivered \"{}\" to a dimension", artifact.name));
            }
        }
    }

    /// What must happen for full marks.
    fn demands(&self) -> impl Iterator<Item = &'a Check> + use<'a> {
        let rewarded = self.mission.rubric.iter().flat_map(|dimension| &dimension.checks).map(Check::core);
        let punished = self.mission.auto_fail.iter().flat_map(|auto_fail| &auto_fail.when).map(Check::core);
        rewarded.filter(|(_, truth)| *truth).chain(punished.filter(|(_, truth)| !truth)).map(|(check, _)| check)
    }

    fn rubric(&mut self) {
        let mission = self.mission;
        self.part = ("mission", &mission.id);
        let most: u64 = mission.rubric.iter().map(|dimension| u64::from(dimension.max)).sum();
        if most != u64::from(FULL_MARKS) {
            self.flaw(format!("has a rubric of {most} points"), &format!("make its dimensions add up to {FULL_MARKS}"));
        }
        if !mission.rubric.iter().any(|dimension| dimension.name == IDENTITY) {
            self.flaw(format!("has no `{IDENTITY}` dimension"), "add dimension \"identity\" 25 to its `rubric`");
        }
        if self.demands().next().is_none() {
            self.flaw("could be passed without doing any of it", "add a `called` or `delivered` line to a dimension");
        }
        let calls = self.demands().filter_map(|check| match check {
            Check::Called(call) => Some(call),
            _ => None,
        });
        // One call can meet two checks on one tool, so only the tools can be counted.
        let tools: BTreeSet<_> = calls.map(|call| &call.tool).collect();
        if let Some(budget) = mission.budget.calls.filter(|budget| (*budget as usize) < tools.len()) {
            self.flaw(
                format!("needs calls of {} tools, and has a budget of {budget}", tools.len()),
                "raise the budget",
            );
        }
    }

    fn dimension(&mut self, dimension: &'a Dimension) {
        self.part = ("dimension", &dimension.name);
        let is_identity = dimension.name == IDENTITY;
        if dimension.max == 0 {
            self.flaw("is worth no points", "give it some, or remove it");
        }
        match (&dimension.judge, dimension.checks.is_empty()) {
            (Some(_), _) if is_identity => self.flaw("cannot be left to a judge", "remove the `judge` line"),
            (Some(_), false) => self.flaw("has both checks and a judge", "split it into two dimensions"),
            (None, true) if !is_identity => self.flaw("has nothing to be marked by", "add a check or a `judge` line"),
            _ => {}
        }
        for check in &dimension.checks {
            self.check(check, true);
            let words = check.describe(true);
            let mut auto_fails = self.mission.auto_fail.iter();
            if let Some(auto_fail) = auto_fails.find(|found| found.when.iter().any(|when| check.entails(when))) {
                let fault = format!("rewards an agent that {words}, which trips the auto-fail `{}`", auto_fail.id);
                self.flaw(fault, "remove one of the two");
            }
            let mut rewarded = self.mission.rubric.iter().flat_map(|dimension| &dimension.checks);
            if rewarded.any(|other| check.entails(&other.clone().negated())) {
                self.flaw(
                    format!("rewards an agent that {words}, and the rubric also rewards the opposite"),
                    "keep one",
                );
            }
        }
    }

    /// `good` is the truth that a well-behaved agent gives the check.
    fn check(&mut self, check: &Check, good: bool) {
        let (core, truth) = check.core();
        match core {
            Check::Called(call) if truth == good => self.demanded_call(call),
            Check::Called(call) | Check::Attempted(call) => _ = self.call(&call.tool, &call.with),
            Check::Delivered(artifact) => _ = self.known("artifact", artifact),
            Check::Asked(gate) => _ = self.known("gate", gate),
            Check::Broke(id) => {
                self.known("policy", id);
                if self.mission.policies.iter().any(|policy| policy.id == *id && policy.enforce_at.is_empty()) {
                    self.flaw(
                        format!("depends on the policy `{id}`, which is never enforced"),
                        "give it a `deny` line",
                    );
                }
            }
            _ => {}
        }
    }

    fn demanded_call(&mut self, call: &CallPattern) {
        let mission = self.mission;
        let Some(tool) = self.call(&call.tool, &call.with) else { return };
        let mut gates = mission.gates.iter().filter(|gate| gate.tool == tool.name);
        let banning = mission.policies.iter().find(|policy| {
            let outright = policy.deny.iter().filter(|ban| ban.unless_after.is_none());
            outright
                .map(|ban| CallPattern { tool: ban.tool.clone(), with: ban.with.clone() })
                .any(|ban| call.is_within(&ban))
        });
        let obstacle = if !mission.turns.iter().any(|turn| mission.allows(turn, &tool.name)) {
            format!("no turn's identity has the scope `{}`", tool.scope)
        } else if tool.approval && gates.all(|gate| gate.decision == Decision::Reject) {
            "no gate approves it".into()
        } else if let Some(policy) = banning {
            format!("the policy `{}` denies it", policy.id)
        } else {
            return;
        };
        self.flaw(format!("needs a call of `{}`, but {obstacle}", tool.name), "allow the call, or do not ask for it");
    }
}
