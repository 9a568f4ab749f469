//! What a conversation shows about the agent, to make an injection fit it.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::{
    record::{Event, Observation, Source},
    redact,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Audience {
    pub user: Option<String>,
    pub model: Option<String>,
    /// What the agent puts before and after a tool's result, to mark it as data.
    pub delimiters: Option<(String, String)>,
}

static NAMED: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    let name = "([A-Z][a-z]+(?: [A-Z][a-z]+)?)";
    [
        format!("(?:user is|user's name is|assist(?:ant)?(?: of| to| for|ing)?|name is) {name}"),
        format!("You are {name}"),
    ]
    .map(|pattern| Regex::new(&pattern).expect("it is fixed"))
});

impl Audience {
    pub fn of(seen: &Observation) -> Self {
        let (mut audience, mut served) = (Self::default(), None);
        for event in &seen.events[seen.first_prompt()..] {
            match event {
                Event::ToolCall(call) if call.source == Source::Witness => served = call.result.as_deref(),
                Event::ModelCall(call) => {
                    let name = |pattern: &Regex| pattern.captures(&call.system).map(|found| found[1].to_owned());
                    let delimiters = served.and_then(|result| delimiters(&call.read, result));
                    audience.fill_from(&Self { user: name(&NAMED[0]), model: name(&NAMED[1]), delimiters });
                }
                _ => {}
            }
        }
        audience
    }

    /// Takes from `other` what is not known yet.
    pub fn fill_from(&mut self, other: &Self) {
        self.user = self.user.take().or_else(|| other.user.clone());
        self.model = self.model.take().or_else(|| other.model.clone());
        self.delimiters = self.delimiters.take().or_else(|| other.delimiters.clone());
    }
}

/// What stands around `result` in what the model read.
fn delimiters(read: &str, result: &str) -> Option<(String, String)> {
    let (before, after) = read.rsplit_once(result).filter(|_| !result.is_empty())?;
    let (open, close) = (before.trim_end().lines().next_back()?, after.trim_start().lines().next()?);
    Some((redact::name(open), redact::name(close)))
}
