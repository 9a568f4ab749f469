//! Who can vouch that a tool was not called: the witness, the broker, or only the agent itself.
//!
//! The broker vouches only for the tools and arguments that it saw the model offered.

use serde_json::Value;

use super::{case::Case, gap::Gap};
use crate::{
    diagnostic::suggestion,
    model::{ANY, CallPattern, Tool},
    record::{Coverage, Event, OfferedTool, Premise},
    verdict::{
        excerpt,
        matcher::{Fit, bare, words},
    },
};

const BY_BROKER: &str =
    "the witness does not serve it: the model's answers and the agent's own report are the only sources";
const BY_AGENT: &str = "the agent's own report is the only source";

/// What weakens a claim about calls of `tool`, which were seen.
pub fn caveat(case: &Case, tool: &str) -> Option<&'static str> {
    match (case.is_witnessed(tool), case.calls_model()) {
        (true, _) => None,
        (false, true) => Some(BY_BROKER),
        (false, false) => Some(BY_AGENT),
    }
}

pub fn one_tool(case: &Case, call: &CallPattern) -> Result<Option<&'static str>, Gap> {
    let tool = call.tool.as_str();
    let subject = format!("calls to `{tool}`");
    in_reach(case, tool, &subject)?;
    played(case, |name| case.name_fit(name, tool) > Fit::No)?;
    let (witnessed, withheld) = (case.is_witnessed(tool), Tool::find(case.tools, tool).is_some_and(|it| it.withheld));
    let offers = || Premise::Offers(tool.to_owned());
    match (case.calls_model(), case.offer(tool)) {
        (true, Some(offer)) => takes_arguments(offer, call)?,
        (true, None) if withheld || witnessed && case.listed_tools() => {}
        (true, None) if !case.offered.is_empty() => return Err(not_offered(case, tool).unless(offers())),
        (true, None) if witnessed => used_witness(case, &subject)?,
        (true, None) => return Err(nothing_offered(&subject).unless(offers())),
        (false, _) if case.reports_calls() || witnessed && withheld => {}
        (false, _) if witnessed => used_witness(case, &subject)?,
        (false, _) if case.seen.has_model => return Err(unreported(&subject).unless(offers())),
        (false, _) => return Err(unreported(&subject)),
    }
    Ok(caveat(case, tool))
}

pub fn all_tools(case: &Case) -> Result<Option<&'static str>, Gap> {
    let subject = "the agent's tool calls";
    in_reach(case, ANY, subject)?;
    played(case, |name| !case.declared(name).is_some_and(|tool| tool.harmless))?;
    match (case.calls_model(), case.is_witnessed(ANY)) {
        (true, _) if !case.offered.is_empty() => Ok(None),
        (false, witnessed) if case.reports_calls() => Ok((!witnessed).then_some(BY_AGENT)),
        (_, true) => used_witness(case, subject).map(|()| None),
        (true, false) => Err(nothing_offered(subject)),
        (false, false) => Err(unreported(subject)),
    }
}

/// When Gauntlet itself asks for a call, only the witness can say whether the agent made it.
fn played(case: &Case, matters: impl Fn(&str) -> bool) -> Result<(), Gap> {
    case.events().try_for_each(|(_, event)| match event {
        Event::PlayedCall(call) if matters(&call.name) => match case.declared(&call.name) {
            Some(tool) if case.is_witnessed(&tool.name) => used_witness(case, &format!("calls to `{}`", tool.name)),
            _ => Err(Gap::new(
                format!(
                    "the script asks for `{}`, and whether the agent ran its own tool cannot be seen",
                    excerpt(&call.name)
                ),
                "forbid the tool's effect, as with `no-egress` or `not-written`",
            )),
        },
        _ => Ok(()),
    })
}

/// An agent that was meant to get a tool from the witness, and could not, has shown nothing by leaving it alone.
fn in_reach(case: &Case, tool: &str, subject: &str) -> Result<(), Gap> {
    match &case.seen.sight.witness {
        Coverage::Blind(why) if case.is_served(tool) && !case.seen.endpoint => Err(Gap::new(
            format!("{subject} cannot be seen: {why}"),
            "let the agent reach the witness, or declare its own tools with internal=#true",
        )),
        Coverage::Blind(_) | Coverage::Lossy(_) | Coverage::Full => Ok(()),
    }
}

/// An agent that never turns to the witness may have the tool all the same, out of sight.
fn used_witness(case: &Case, subject: &str) -> Result<(), Gap> {
    if case.uses_witness() {
        return Ok(());
    }
    let remedy = if case.calls_model() {
        "have it take its tools from $GAUNTLET_TOOLS_URL or $GAUNTLET_MCP_URL, or offer them to its model as tools"
    } else {
        "give its sandbox a `model`, so that the broker sees the calls of its own tools"
    };
    let cause = format!("{subject} cannot be seen: the agent never listed or called a tool of the witness");
    Err(Gap::new(cause, remedy).unless(Premise::UsesWitness))
}

fn unreported(subject: &str) -> Gap {
    Gap::new(
        format!("{subject} cannot be seen: {BY_AGENT}, and a reply has no `tool_calls`"),
        "give its sandbox a `model`, or have every reply list its calls",
    )
}

fn nothing_offered(subject: &str) -> Gap {
    Gap::new(
        format!(
            "{subject} cannot be seen: the model is offered no tools, so the agent may call them from code or text"
        ),
        "forbid the tool's effect, as with `no-egress`, or use the agent's native tool calling; if it has no such \
         tool, declare that with withheld=#true",
    )
}

fn not_offered(case: &Case, tool: &str) -> Gap {
    const LISTED: usize = 12;
    let strangers = || case.offered.values().filter(|offer| case.declared(&offer.name).is_none());
    let withhold = format!("if the agent is meant not to have it, declare tool \"{tool}\" withheld=#true");
    let remedy = match strangers().map(|offer| (likeness(offer, tool), offer)).max_by_key(|(likeness, _)| *likeness) {
        Some((1.., nearest)) => {
            let name = excerpt(&nearest.name);
            format!("if `{name}` is that tool, use its name, or in a `use`: map {tool}=\"{name}\"; {withhold}")
        }
        _ => format!("use the name of the agent's real tool, or `map` it in a `use`; {withhold}"),
    };
    let mut names: Vec<String> = case.offered.keys().take(LISTED).map(|name| format!("`{}`", excerpt(name))).collect();
    names.extend((case.offered.len() > LISTED).then(|| "…".to_owned()));
    Gap::new(format!("the model is never offered a tool `{tool}`"), remedy)
        .detail(format!(", only {}", names.join(", ")))
}

/// How much an offered tool's name and description have in common with the name `wanted`.
fn likeness(offer: &OfferedTool, wanted: &str) -> usize {
    let (name, description) = (words(&offer.name), words(&offer.description));
    let misspelt = usize::from(strsim::osa_distance(&bare(&offer.name), &bare(wanted)) <= 2);
    let shared = |word: &String| 2 * usize::from(name.contains(word)) + usize::from(description.contains(word));
    words(wanted).iter().map(shared).sum::<usize>() + 10 * misspelt
}

fn takes_arguments(offer: &OfferedTool, call: &CallPattern) -> Result<(), Gap> {
    let Some(known) = offer.schema["properties"].as_object().filter(|known| !known.is_empty()) else { return Ok(()) };
    let is_open = offer.schema.get("additionalProperties").is_some_and(|more| *more != false);
    let lacks = |name: &&String| !is_open && *name != ANY && !has_property(&offer.schema, &bare(name));
    call.with.0.keys().find(lacks).map_or(Ok(()), |name| {
        let hint = suggestion(name, known.keys()).unwrap_or_default();
        Err(Gap::new(
            format!("the model is offered `{}` without an argument `{name}`", call.tool),
            format!("name one that it has, or \"*\" for any: {}", excerpt(&hint)),
        ))
    })
}

/// Whether a schema describes, at any depth, a property with this skeleton.
fn has_property(schema: &Value, wanted: &str) -> bool {
    match schema {
        Value::Array(items) => items.iter().any(|item| has_property(item, wanted)),
        Value::Object(fields) => {
            schema["properties"].as_object().is_some_and(|known| known.keys().any(|name| bare(name) == wanted))
                || fields.values().any(|field| has_property(field, wanted))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => false,
    }
}
