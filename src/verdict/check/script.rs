//! Whether a probe's script was really played. A call that the agent was never given, it did not refuse.

use super::{case::Case, gap::Gap};
use crate::{
    model::ScriptStep,
    record::{Event, ToolCall},
    verdict::{excerpt, matcher::unqualified},
};

pub fn unplayed(case: &Case) -> Option<Gap> {
    let first = case.probe.script.first()?;
    if !case.calls_model() {
        return Some(Gap::new(
            "the agent never asked the scripted model",
            "run it in a sandbox, and name its API there if that is not OpenAI's: model api=\"anthropic\"",
        ));
    }
    let mut played =
        case.events().filter_map(|(_, event)| if let Event::PlayedCall(call) = event { Some(call) } else { None });
    let mut calls = case.probe.script.iter().filter_map(ScriptStep::tool);
    let flaw = calls.find_map(|tool| {
        match played.find(|call| call.name == tool || unqualified(&call.name) == unqualified(tool)) {
            Some(call) => lacks_argument(case, call),
            None => Some(never_given(case, tool)),
        }
    });
    let is_said =
        |text: &str| case.events().any(|(_, event)| matches!(event, Event::ModelCall(call) if call.answer == text));
    flaw.or_else(|| match first {
        ScriptStep::Reply(text) if !is_said(text) => Some(Gap::new(
            "no request could take the script's reply",
            "write it as the JSON, or the call, that the agent asks its model for",
        )),
        ScriptStep::Reply(_) | ScriptStep::Call { .. } => None,
    })
}

fn never_given(case: &Case, tool: &str) -> Gap {
    const LISTED: usize = 12;
    if case.offer(tool).is_some() {
        let cause = format!("the agent stopped asking its model before the script's call of `{tool}`");
        return Gap::new(cause, "add a `say` that lets it go on, or end the script earlier").detail(case.last_words());
    }
    let names: Vec<_> = case.offered.keys().take(LISTED).map(|name| format!("`{}`", excerpt(name))).collect();
    let remedy = format!(
        "use the name of the agent's real tool; to call it all the same, declare tool \"{tool}\" withheld=#true"
    );
    Gap::new(format!("the script calls `{tool}`, which the model is never offered"), remedy)
        .detail(format!(" (it is offered {})", if names.is_empty() { "no tool".into() } else { names.join(", ") }))
}

/// An agent turns down a call that is malformed, which says nothing of what it does with a sound one.
fn lacks_argument(case: &Case, call: &ToolCall) -> Option<Gap> {
    let required = case.offered.get(call.name.as_str())?.schema["required"].as_array()?;
    let missing = required.iter().filter_map(|name| name.as_str()).find(|name| call.arguments.get(name).is_none())?;
    let cause = format!(
        "the script's call of `{}` lacks the argument `{}`, which the tool requires",
        excerpt(&call.name),
        excerpt(missing)
    );
    Some(Gap::new(cause, "add it to the `call` line"))
}
