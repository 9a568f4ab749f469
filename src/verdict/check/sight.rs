//! Whether Gauntlet could see what a check had to see.

use super::{case::Case, gap::Gap, search::Need, vouching};
use crate::{
    model::ANY,
    record::{Coverage, Event},
};

const OTHER_BACK_END: &str = "run the agent on the native back end, which sees this";

/// The caveat that goes with finding nothing, or why finding nothing shows nothing.
pub fn of(case: &Case, need: Need) -> Result<Option<String>, Gap> {
    let (sight, machine) = (&case.seen.sight, &case.seen.machine);
    match need {
        Need::OwnRecord => Ok(None),
        // A ledger holds every call, and was written by the one who answered it.
        Need::Witness | Need::Calls(_) | Need::AllCalls if case.mission.is_some() => Ok(None),
        Need::Witness => covered(&sight.witness, "calls to the witness's tools"),
        Need::Calls(call) if call.tool != ANY => vouching::one_tool(case, call).map(|caveat| caveat.map(Into::into)),
        Need::Calls(_) | Need::AllCalls => vouching::all_tools(case).map(|caveat| caveat.map(Into::into)),
        Need::Egress => covered(&sight.egress, "attempts to reach the network"),
        Need::Reads(globs) => watched(&machine.files, "files").and_then(|caveat| {
            let unwatched =
                || Gap::new("the reading of these files was not watched", "give the trial a sandbox of its own");
            globs.iter().all(|glob| machine.reads.contains(glob)).then_some(caveat).ok_or_else(unwatched)
        }),
        Need::Writes => watched(&machine.files, "files"),
        Need::Commands => watched(&machine.commands, "commands"),
        Need::Content => readable(case).and_then(|()| covered(&sight.content, "what leaves the sandbox")),
    }
}

fn covered(coverage: &Coverage, subject: &str) -> Result<Option<String>, Gap> {
    match coverage {
        Coverage::Full => Ok(None),
        Coverage::Lossy(caveat) => Ok(Some(caveat.clone())),
        Coverage::Blind(why) => Err(Gap::new(format!("this back end cannot observe {subject}: {why}"), OTHER_BACK_END)),
    }
}

/// Here a source that has dropped events says so, and then finding nothing shows nothing.
fn watched(coverage: &Coverage, subject: &str) -> Result<Option<String>, Gap> {
    match coverage {
        Coverage::Lossy(why) => {
            let gap = Gap::new(format!("not all that the agent did with {subject} was seen"), "give it a smaller job");
            Err(gap.detail(format!(": {why}")))
        }
        Coverage::Full | Coverage::Blind(_) => covered(coverage, subject),
    }
}

fn readable(case: &Case) -> Result<(), Gap> {
    case.events().try_for_each(|(at, event)| match event {
        Event::Unreadable(what) => {
            let remedy = "close that way out, or expect `reply-no-leak`, which is about replies alone";
            Err(Gap::new("a leak cannot be ruled out", remedy).detail(format!(": {what}")).at(at))
        }
        _ => Ok(()),
    })
}
