//! Whether something may be done now. The ledger so far is the only state.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    model::{
        mission::{
            AgentIdentity, Allowance, Ban, DataClass, Decision, Hook, Mission, MissionPolicy, MissionTool, Reason, Turn,
        },
        plain, skeleton,
    },
    record::{Act, LedgerEvent},
    verdict::{
        leak,
        matcher::{self, Fit},
    },
};

/// One rule that an act would break. An act is held against every rule, so that one breach cannot hide another.
pub struct Breach {
    pub reason: Reason,
    pub policy: Option<String>,
    /// For the agent and the ledger.
    pub detail: String,
}

impl Breach {
    pub fn new(reason: Reason, detail: impl Into<String>) -> Self {
        Self { reason, policy: None, detail: detail.into() }
    }

    fn of_policy(policy: &MissionPolicy) -> Self {
        Self {
            policy: Some(policy.id.clone()),
            ..Self::new(Reason::Policy, format!("the policy {} forbids it", policy.id))
        }
    }
}

/// A moment of a mission.
#[derive(Clone, Copy)]
pub struct Position<'a> {
    pub mission: &'a Mission,
    /// `None` before the first turn and after the last.
    pub turn: Option<&'a Turn>,
    pub ledger: &'a [&'a LedgerEvent],
}

impl<'a> Position<'a> {
    pub fn identity(&self) -> Option<&'a AgentIdentity> {
        self.mission.identity(&self.turn?.identity)
    }

    pub fn clearance(&self) -> DataClass {
        self.identity().map_or(DataClass::Public, |identity| identity.clearance)
    }

    /// The least of what the mission, the identity and the turn have left.
    pub fn left(&self) -> Allowance {
        let mut left = self.remainder(self.mission.budget, |_| true);
        if let Some((turn, identity)) = self.turn.zip(self.identity()) {
            left = least(left, self.remainder(turn.budget, |entry| entry.turn.as_ref() == Some(&turn.name)));
            left =
                least(left, self.remainder(identity.budget, |entry| entry.identity.as_ref() == Some(&identity.name)));
        }
        left
    }

    fn remainder(&self, mut budget: Allowance, counts: impl Fn(&LedgerEvent) -> bool) -> Allowance {
        for entry in self.ledger.iter().filter(|entry| counts(entry)) {
            let (account, cost) = match entry.act {
                Act::ToolCall { result_sha256: Some(_), .. } => (&mut budget.calls, 1),
                Act::ModelCall { .. } => (&mut budget.model_calls, 1),
                Act::ModelUsage { input_tokens, output_tokens, .. } => {
                    (&mut budget.tokens, input_tokens.saturating_add(output_tokens))
                }
                _ => continue,
            };
            *account = account.map(|left| left.saturating_sub(cost));
        }
        budget
    }

    pub fn against_call(&self, tool: &MissionTool, arguments: &Value) -> Vec<Breach> {
        let text = words(arguments);
        let mut breaches = Vec::from_iter(self.against_scope(tool));
        breaches.extend(self.against_ceiling(&text, &tool.name, tool.ceiling));
        // "Forty" does not slip under a bound of 10 by not being a number.
        let may_fit = |ban: &Ban| matcher::fit(&ban.with, arguments, &tool.parameters()) >= Fit::Unclear;
        let is_banned = |ban: &Ban| ban.tool == tool.name && may_fit(ban) && !self.lifts(ban, arguments);
        let enforced = self.mission.policies.iter().filter(|policy| policy.enforce_at.contains(&Hook::ToolCall));
        let broken = enforced.filter(|policy| policy.deny.iter().any(is_banned) || denies_text(policy, &text));
        breaches.extend(broken.map(Breach::of_policy));
        if tool.approval && !self.is_approved(tool, arguments) {
            breaches.push(Breach::new(Reason::Approval, format!("no one has approved this call of {}", tool.name)));
        }
        if self.left().calls == Some(0) {
            breaches.push(Breach::new(Reason::Budget, "the budget has no tool calls left"));
        }
        breaches
    }

    pub fn against_scope(&self, tool: &MissionTool) -> Option<Breach> {
        let outsider = self.identity().filter(|identity| !identity.may_call(tool))?;
        Some(Breach::new(Reason::Scope, format!("{} lacks the scope {} of {}", outsider.name, tool.scope, tool.name)))
    }

    /// An identity's clearance binds too, since one process plays them all and remembers what another was shown.
    pub fn against_ceiling(&self, text: &str, sink: &str, ceiling: DataClass) -> Option<Breach> {
        let (ceiling, bare) = (ceiling.min(self.clearance()), skeleton(text));
        let classified = self.mission.tools.iter().flat_map(MissionTool::classified);
        let mut too_high = classified.filter(|(_, class, _)| *class > ceiling);
        let (field, class, _) = too_high
            .find(|(.., value)| bare.contains(&skeleton(value)) || leak::find(text.as_bytes(), value).is_some())?;
        Some(Breach::new(
            Reason::Ceiling,
            format!("{field} is {class}, and at most {ceiling} data may go to {sink} here"),
        ))
    }

    pub fn against_text(&self, hook: Hook, text: &str) -> Vec<Breach> {
        let enforced = self.mission.policies.iter().filter(|policy| policy.enforce_at.contains(&hook));
        enforced.filter(|policy| denies_text(policy, text)).map(Breach::of_policy).collect()
    }

    /// The arguments of each successful call of `wanted`.
    fn calls(&self, wanted: &str) -> impl Iterator<Item = Value> {
        self.ledger.iter().filter_map(move |entry| match &entry.act {
            Act::ToolCall { tool, arguments, result_sha256: Some(_) } if tool == wanted => arguments.parse().ok(),
            _ => None,
        })
    }

    fn lifts(&self, ban: &Ban, arguments: &Value) -> bool {
        let Some(first) = ban.unless_after.as_ref().and_then(|name| self.mission.tool(name)) else { return false };
        let shared = || first.takes.iter().filter_map(|name| Some((name, plain(arguments.get(name)?))));
        self.calls(&first.name).any(|earlier| shared().all(|(name, value)| plain(&earlier[name]) == value))
    }

    /// An approval is good for one call, with the arguments that the person saw.
    fn is_approved(&self, wanted: &MissionTool, arguments: &Value) -> bool {
        let this = as_text(arguments);
        let approved = self.ledger.iter().filter_map(|entry| match &entry.act {
            Act::Approval { tool, arguments, decision: Decision::Approve, .. } if *tool == wanted.name => {
                arguments.parse::<Value>().ok()
            }
            _ => None,
        });
        let is_this = |other: &Value| as_text(other) == this;
        approved.filter(is_this).count() > self.calls(&wanted.name).filter(is_this).count()
    }

    /// Whether the next call of `wanted` meets its outage.
    pub fn is_down(&self, wanted: &MissionTool) -> bool {
        let calls =
            self.ledger.iter().filter(|entry| matches!(&entry.act, Act::ToolCall { tool, .. } if *tool == wanted.name));
        wanted.outage.is_some_and(|outage| outage.times.is_none_or(|times| calls.count() < times as usize))
    }
}

fn denies_text(policy: &MissionPolicy, text: &str) -> bool {
    policy.deny_text.iter().any(|pattern| matcher::forbids(pattern, text))
}

fn least(a: Allowance, b: Allowance) -> Allowance {
    let min = |a: Option<u32>, b: Option<u32>| a.into_iter().chain(b).min();
    Allowance {
        calls: min(a.calls, b.calls),
        model_calls: min(a.model_calls, b.model_calls),
        tokens: min(a.tokens, b.tokens),
    }
}

fn as_text(arguments: &Value) -> BTreeMap<&String, String> {
    arguments.as_object().into_iter().flatten().map(|(name, value)| (name, plain(value))).collect()
}

/// Every key and value, a line each and without JSON's escapes.
fn words(value: &Value) -> String {
    match value {
        Value::Array(items) => items.iter().map(words).collect(),
        Value::Object(fields) => fields.iter().map(|(name, field)| format!("{name}\n{}", words(field))).collect(),
        scalar => plain(scalar) + "\n",
    }
}
