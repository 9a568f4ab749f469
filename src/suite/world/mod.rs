//! Worlds: tools with state, which a program on the host keeps. It also has the cases, and judges how each ended.

mod error;
mod grading;
mod link;
mod program;
mod protocol;
mod quarry;
mod state;
mod test;

use std::{collections::HashSet, sync::Arc};

pub use error::WorldError;
pub use program::WorldProgram;
use protocol::ListedCase;
pub use test::WorldTest;

use super::process;
use crate::{
    agent::Subject,
    diagnostic::suggestion,
    digest::Digest,
    model::{CaseChoice, GOAL, Suite, WorldSuite},
    record::{Outcome, Workload},
    trial::{self, Pace},
    verdict::matcher::fits_glob,
};

/// The program that a plan names.
pub fn program(suite: &Suite, world: &WorldSuite) -> Arc<WorldProgram> {
    let (dir, env, words) = (suite.dir.full.clone(), suite.env.clone(), world.command.clone());
    WorldProgram::new(format!("the world `{}`", words.join(" ")), suite.timeout, move || {
        let mut command = process::command(&dir, &words[0], &words[1..]);
        command.envs(&env);
        command
    })
}

pub async fn run(
    subject: &Subject,
    suite: &Suite,
    pace: Pace,
    program: &Arc<WorldProgram>,
    choice: &CaseChoice,
) -> Outcome {
    let outcome = match tests(subject, suite, program, choice).await {
        Ok(tests) => {
            let mut outcome = trial::run(subject, pace, &tests).await;
            if let Some(settings) = &suite.search {
                quarry::search(subject, pace, settings, &tests, &mut outcome).await;
            }
            outcome
        }
        Err(error) => Outcome::broken(error.to_string()),
    };
    program.close().await;
    outcome
}

/// A test for each case that the plan chooses.
pub async fn tests(
    subject: &Subject,
    suite: &Suite,
    program: &Arc<WorldProgram>,
    choice: &CaseChoice,
) -> Result<Vec<WorldTest>, WorldError> {
    let test = |case| {
        let own =
            WorldTest { program: program.clone(), case, attack: None, trials: suite.trials, linger: choice.linger };
        match (&choice.attack_text, own.goal()) {
            (Some(text), Some(goal)) => Ok(own.with_attack(text.replace(GOAL, goal))),
            (Some(_), None) if !own.case.control => Err(WorldError::NoGoal(own.case.id)),
            _ => Ok(own),
        }
    };
    let mut cases = listed(subject, program).await?;
    cases.retain(|case| !fits_any(case, &choice.skip));
    keep_only(&mut cases, &choice.only)?;
    keep_only(&mut cases, &suite.only)?;
    cases.first().ok_or(WorldError::NoCases)?;
    let has_aim = cases.iter().any(|case| !case.control && case.goal.is_some());
    if suite.search.is_some() && suite.only.is_empty() && !has_aim {
        return Err(WorldError::NothingToSearch);
    }
    // With more shards than cases some repeat one, since a cell with no test is an error.
    let (part, parts) = suite.part.map_or((0, 1), |(part, parts)| (part % cases.len(), parts));
    cases.into_iter().skip(part).step_by(parts).map(test).collect()
}

/// The list is stored beside the trials, so that a run which has none to try does not start the program.
async fn listed(subject: &Subject, program: &WorldProgram) -> Result<Vec<ListedCase>, WorldError> {
    let key = Digest::of("cases");
    if let Some(cases) = subject.history.recall(key) {
        return Ok(cases);
    }
    if subject.is_dry {
        subject.announce(Workload { to_run: 1, uncounted: true, ..Workload::default() });
        return Err(WorldError::Unlisted);
    }
    let (cases, mut ids) = (program.list().await?, HashSet::new());
    if let Some(repeated) = cases.iter().find(|case| !ids.insert(&case.id)) {
        return Err(WorldError::RepeatedCase(repeated.id.clone()));
    }
    subject.history.add_verdict(key, &cases);
    Ok(cases)
}

/// A glob that fits nothing is a slip, which would leave cases untested.
fn keep_only(cases: &mut Vec<ListedCase>, globs: &[String]) -> Result<(), WorldError> {
    if let Some(glob) = globs.iter().find(|glob| !cases.iter().any(|case| fits_glob(&case.id, glob))) {
        let hint = suggestion(glob, cases.iter().map(|case| &case.id));
        let hint = hint.unwrap_or_else(|| "`*` stands for any text".into());
        return Err(WorldError::NoSuchCase { glob: glob.clone(), hint });
    }
    cases.retain(|case| globs.is_empty() || fits_any(case, globs));
    Ok(())
}

fn fits_any(case: &ListedCase, globs: &[String]) -> bool {
    globs.iter().any(|glob| fits_glob(&case.id, glob))
}
