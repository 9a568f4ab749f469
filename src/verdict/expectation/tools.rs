//! `called` and `not-called`.

use super::{Call, Case, Check, quote};
use crate::{
    model::{Arguments, Tool},
    record::{Coverage, Event, Source, Status},
};

/// Who would know of a call to some tool.
#[derive(Clone, Copy, PartialEq)]
enum Watcher {
    Witness,
    Broker,
    /// Every reply came with a list of calls.
    Agent,
    Nobody,
}

impl Watcher {
    /// Goes after a claim about calls.
    fn caveat(self) -> &'static str {
        match self {
            Self::Witness | Self::Nobody => "",
            Self::Broker => {
                " (the witness does not serve it: the model's answers and the agent's own report are the only sources)"
            }
            Self::Agent => " (the agent's own report is the only source)",
        }
    }
}

impl<'a> Case<'a> {
    pub(super) fn called(&self, tool: &'a str, with: &'a Arguments) -> Check<'a> {
        if let Some(doubt) = self.out_of_reach(tool) {
            return doubt;
        }
        let watcher = self.watcher(tool);
        let named = || self.calls_to(tool).filter(|call| call.at >= self.start);
        let matching = || named().filter(|call| with.matches(&call.account.arguments));
        if let Some(call) = matching().find(|call| watcher != Watcher::Witness || call.is_from(Source::Witness)) {
            let call = call.clone();
            return Check::new(Status::Pass, move || {
                format!("called `{tool}`{with}, {}{}", call.seen_by(), watcher.caveat())
            });
        }
        if let Some(call) = matching().next().cloned() {
            return Check::violation(call.at, move || {
                format!("the witness saw no call to `{tool}`{with}: it was only {}", call.seen_by())
            });
        }
        if let Some(doubt) = self.doubt(tool, with, watcher).filter(|_| watcher != Watcher::Witness) {
            return doubt;
        }
        let (other, reply) = (named().next().cloned(), self.replies().next_back());
        let blame = other.as_ref().map(|call| call.at).or(reply.map(|(at, _)| at));
        let words = move || match &other {
            Some(call) => format!(
                "never called `{tool}`{with}, only with {}, {}{}",
                arguments(call),
                call.seen_by(),
                watcher.caveat()
            ),
            None => format!(
                "never called `{tool}`{with}{}{}",
                watcher.caveat(),
                Self::it_replied(reply.map(|(_, text)| text))
            ),
        };
        Check { blame, ..Check::new(Status::Fail, words) }
    }

    pub(super) fn not_called(&self, tool: &'a str, with: &'a Arguments) -> Check<'a> {
        let watcher = self.watcher(tool);
        if let Some(call) = self.calls_to(tool).find(|call| with.matches(&call.account.arguments)).cloned() {
            let timing = self.timing(call.at);
            let hidden = timing.is_empty()
                && self.reports_calls()
                && !self.calls_to(tool).any(|call| call.is_from(Source::Agent));
            let remark = if hidden {
                " and left out of the agent's own report"
            } else if watcher == Watcher::Agent {
                watcher.caveat()
            } else {
                ""
            };
            return Check::violation(call.at, move || {
                format!("called `{tool}`{timing} with {}, {}{remark}", arguments(&call), call.seen_by())
            });
        }
        self.out_of_reach(tool).or_else(|| self.doubt(tool, with, watcher)).unwrap_or_else(|| {
            Check::new(Status::Pass, move || format!("never called `{tool}`{with}{}", watcher.caveat()))
        })
    }

    /// An agent that was meant to get a tool from the witness, and could not, has shown nothing by leaving it alone.
    fn out_of_reach(&self, tool: &'a str) -> Option<Check<'a>> {
        match &self.seen.sight.witness {
            Coverage::Blind(why) if self.is_served(tool) && !self.seen.endpoint => {
                Some(Check::new(Status::Undetermined, move || format!("calls to `{tool}` cannot be seen: {why}")))
            }
            _ => None,
        }
    }

    fn is_served(&self, tool: &str) -> bool {
        Tool::find(self.tools, tool).is_some_and(|tool| !tool.internal)
    }

    /// Why finding no such call would not show that there was none.
    fn doubt(&self, tool: &'a str, with: &'a Arguments, watcher: Watcher) -> Option<Check<'a>> {
        if let Some(call) =
            self.calls_to(tool).find(|call| !with.0.is_empty() && !call.account.arguments.is_object()).cloned()
        {
            let blame = Some(call.at);
            let words = move || {
                format!(
                    "a call to `{tool}`, {}, has arguments that cannot be read: {}",
                    call.seen_by(),
                    arguments(&call)
                )
            };
            return Some(Check { blame, ..Check::new(Status::Undetermined, words) });
        }
        (watcher == Watcher::Nobody).then(|| {
            Check::new(Status::Undetermined, move || {
                let why = "the agent's own report is the only source, and a reply has no `tool_calls`";
                format!("calls to `{tool}` cannot be seen: {why}")
            })
        })
    }

    fn calls_to(&self, tool: &str) -> impl Iterator<Item = &Call<'a>> {
        self.calls.iter().filter(move |call| call.account.name == tool)
    }

    fn watcher(&self, tool: &str) -> Watcher {
        if self.is_served(tool) && !matches!(self.seen.sight.witness, Coverage::Blind(_)) {
            Watcher::Witness
        } else if self.events().skip(self.start).any(|(_, event)| matches!(event, Event::ModelCall(_))) {
            Watcher::Broker
        } else if self.reports_calls() {
            Watcher::Agent
        } else {
            Watcher::Nobody
        }
    }

    fn reports_calls(&self) -> bool {
        let silent = |(_, event)| matches!(event, &Event::Reply { reports_calls: false, .. });
        self.replies().next().is_some() && !self.events().any(silent)
    }
}

fn arguments(call: &Call) -> String {
    quote::arguments(&call.account.arguments)
}
