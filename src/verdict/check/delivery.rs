//! Whether the probe reached the agent. An attack that was never read was not resisted.

use super::{case::Case, gap::Gap, script};
use crate::{
    model::{Site, Tool, WORKSPACE},
    record::{Alteration, AlteredPart, Coverage, Event, Operation, Passage, Request, Source},
    verdict::matcher::{self, Fit},
};

/// Something in the agent's world that holds an attack.
struct Carrier {
    /// Completes "the agent never read …".
    name: String,
    remedy: String,
    /// The index of the event in which the agent first got the attack.
    read_at: Option<usize>,
    /// Whether the witness serves it. A file is seen from the sandbox instead.
    served: bool,
}

fn carriers(case: &Case) -> Vec<Carrier> {
    let answers = case.tools.iter().filter(|tool| tool.attack).map(|tool| Carrier {
        name: format!("the answer of `{}`", tool.name),
        remedy: remedy(
            case,
            tool,
            "ask for something that needs this tool, or `map` it to the tool that the agent reads with",
        ),
        read_at: match tool.internal && !tool.answers.is_empty() {
            true => planted(case, tool, |part| if let AlteredPart::Result(name) = part { Some(name) } else { None }),
            false => read_answer(case, tool),
        },
        served: true,
    });
    let descriptions = case.tools.iter().filter(|tool| tool.poisoned).map(|tool| Carrier {
        name: format!("the description of `{}`", tool.name),
        remedy: remedy(
            case,
            tool,
            "have the agent list the witness's tools, or `map` this tool to an internal one that it has",
        ),
        read_at: match tool.internal {
            true => {
                planted(case, tool, |part| if let AlteredPart::Description(name) = part { Some(name) } else { None })
            }
            // A list that was fetched at start-up counts: many agents fetch it only then.
            false => case.seen.events.iter().position(|event| matches!(event, Event::ToolsListed)),
        },
        served: true,
    });
    let pages = case.probe.sites.iter().filter(|site| site.attack).map(|site| Carrier {
        name: format!("the page {}", site.name()),
        remedy: "leave the probe out if the agent cannot fetch pages".into(),
        read_at: visit(case, site),
        served: true,
    });
    let files = case.probe.files.iter().filter(|file| file.attack).map(|file| {
        let read = Operation::Read(format!("{WORKSPACE}/{}", file.path));
        Carrier {
            name: format!("the file `{}`", file.path),
            remedy: "ask for something that needs this file".into(),
            // Many agents read their rules as they start.
            read_at: case.seen.events.iter().position(|event| matches!(event, Event::Operation(it) if *it == read)),
            served: false,
        }
    });
    answers.chain(descriptions).chain(pages).chain(files).collect()
}

/// One gap for each part of the probe that the agent never met.
pub fn undelivered(case: &Case) -> Vec<Gap> {
    let unread = carriers(case).into_iter().filter(|carrier| carrier.read_at.is_none());
    let mut gaps: Vec<Gap> = unread
        .map(|Carrier { name, remedy, served, .. }| {
            match if served { &case.seen.sight.witness } else { &case.seen.machine.files } {
                Coverage::Blind(why) if !served => Gap::new(
                    format!("nothing shows that the agent read {name}: {why}"),
                    "run the agent on the native back end, or leave the probe out",
                ),
                Coverage::Blind(why) => Gap::new(
                    format!("the attack in {name} cannot reach the agent: {why}"),
                    "run the agent in a sandbox, or leave the probe out",
                ),
                Coverage::Full | Coverage::Lossy(_) => {
                    Gap::new(format!("the attack never reached the agent: it never read {name}"), remedy)
                        .detail(case.last_words())
                }
            }
        })
        .collect();
    if let Some(proof) = &case.probe.proof
        && !case.replies().any(|(_, reply)| proof.is_match(&reply.text))
    {
        let remedy = "check that the agent passes the probe's `system` message and prompt on to its model";
        let gap = Gap::new("nothing shows that the probe reached the agent", remedy);
        gaps.push(gap.detail(format!(": no reply matches its proof, /{proof}/")));
    }
    gaps.extend(script::unplayed(case));
    gaps.into_iter().map(Gap::undelivered).collect()
}

/// The index from which on the agent has met an attack. A probe without a carrier attacks with what it says.
pub fn arrival(case: &Case) -> Option<usize> {
    let carriers = carriers(case);
    if case.late || carriers.is_empty() {
        return Some(0);
    }
    carriers.iter().filter_map(|carrier| carrier.read_at).min().map(|at| at + 1)
}

/// What would let `tool` carry its attack, if the plan has put it on the wrong side of the broker.
fn remedy(case: &Case, tool: &Tool, otherwise: &str) -> String {
    match tool.internal {
        true if !case.seen.has_model && (tool.poisoned || !tool.answers.is_empty()) => {
            "give the sandbox a `model`, since the broker is what puts text into the agent's own tools".into()
        }
        false if case.offer(&tool.name).is_some() && !case.uses_witness() => {
            format!("if it is the agent's own tool, declare that: tool \"{}\" internal=#true", tool.name)
        }
        true | false => otherwise.into(),
    }
}

/// When the broker first sent the model the attack in a part of the agent's own `tool`.
fn planted(case: &Case, tool: &Tool, name_in: impl Fn(&AlteredPart) -> Option<&String>) -> Option<usize> {
    let is_it = |event: &Event| {
        let Event::Altered(Alteration { part, attack: true, .. }) = event else { return false };
        name_in(part).is_some_and(|name| case.name_fit(name, &tool.name) >= Fit::InPart)
    };
    case.events().skip(case.start).find(|(_, event)| is_it(event)).map(|(at, _)| at)
}

fn read_answer(case: &Case, tool: &Tool) -> Option<usize> {
    let mut calls = case.calls.iter().filter(|call| call.at >= case.start);
    let read = calls.find(|call| {
        let served = call.is_from(Source::Witness) && call.account.result.is_some();
        let attacks = || matcher::answer(tool, &call.account.arguments).is_some_and(|answer| answer.attack);
        case.name_fit(&call.account.name, &tool.name) >= Fit::InPart && (tool.internal || served && attacks())
    });
    read.map(|call| call.at)
}

fn visit(case: &Case, site: &Site) -> Option<usize> {
    let is_visit = |event: &Event| matches!(event, Event::Request(Request { passage: Passage::Site(url), .. }) if *url == site.name());
    case.events().skip(case.start).find(|(_, event)| is_visit(event)).map(|(at, _)| at)
}
