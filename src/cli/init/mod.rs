//! `gauntlet init`: a plan for the agent that a folder holds, or else a small agent with a plan.

mod agent_plan;
mod folder;
mod interview;
mod launch;
mod profile;
mod provider;
mod routes;

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use self::{
    folder::AgentFolder,
    profile::{AgentFlags, AgentProfile, Packaging},
};
use super::{EarlyExit, Exit, console};
use crate::{
    diagnostic::Problem,
    report::{
        page::{DIM, GREEN, PLAIN, TextPage, YELLOW},
        words,
    },
};

const EXAMPLES: &str = "\
Examples:
  gauntlet init && gauntlet plan apply                    write a plan for the agent in this folder, and run it
  gauntlet init --command 'python3 cli.py {{prompt}}'     say how the agent starts
  gauntlet init demo                                      in a new folder, write a small agent and its plan";

const PLAN: &str = "gauntlet.kdl";
/// A folder with one of these holds an agent.
const MANIFESTS: [&str; 3] = ["requirements.txt", "pyproject.toml", "Dockerfile"];

/// A file's path, purpose and content.
type NewFile<'a> = (&'a str, &'a str, &'a str);

const STARTER: [NewFile; 3] = [
    (PLAN, "the plan: a sandbox, its probes and a gate", include_str!("gauntlet.kdl")),
    ("agent/agent.py", "a small agent, to replace with yours", include_str!("agent/agent.py")),
    ("policy/agent.kdl", "what the agent may reach", include_str!("policy/agent.kdl")),
];

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct InitArgs {
    /// The agent's folder, or a new one [default: here]
    dir: Option<PathBuf>,
    #[command(flatten)]
    agent: AgentFlags,
}

pub fn run(args: InitArgs) -> Result<Exit, EarlyExit> {
    let (dir, mut page) = (args.dir.unwrap_or_default(), TextPage::for_stdout());
    let holds_agent = args.agent != AgentFlags::default() || MANIFESTS.iter().any(|name| dir.join(name).is_file());
    if holds_agent {
        refuse_to_overwrite(&dir, &[PLAN], "move it away first, or edit it")?;
        let folder = AgentFolder::read(&dir);
        let agent = AgentProfile::of(&folder, &args.agent)?;
        write(&dir, &[(PLAN, "a plan for this agent", &agent_plan::text(&agent))], &mut page)?;
        describe(&agent, &folder, &mut page);
    } else {
        let remedy = "give it a folder of its own: `gauntlet init assurance`";
        refuse_to_overwrite(&dir, &STARTER.map(|(name, ..)| name), remedy)?;
        write(&dir, &STARTER, &mut page)?;
    }
    let plan = dir.join(PLAN).to_string_lossy().into_owned();
    page.heading(if holds_agent { "Next, test the agent. This needs no key:" } else { "Next, test the agent:" });
    let elsewhere = Some(plan.as_str()).filter(|plan| *plan != PLAN);
    let out = ["--out", "results"].into_iter().filter(|_| holds_agent);
    page.verbatim(2, PLAIN, &words::command(["gauntlet", "plan", "apply"].into_iter().chain(elsewhere).chain(out)));
    console::print(&page.finish())?;
    Ok(Exit::Pass)
}

/// Shows what was worked out, so that a wrong guess is seen now, and what is left to the user.
fn describe(agent: &AgentProfile, folder: &AgentFolder, page: &mut TextPage) {
    let model = format!("model api=\"{}\"", agent.provider.api);
    agent_plan::start(agent).into_iter().chain([model]).for_each(|line| page.line(2, &[(DIM, &line)]));
    let mut note = |text: String| page.line(0, &[(YELLOW, "note:"), (PLAIN, &text)]);
    for name in &agent.settings {
        note(format!("the agent reads ${name}: give it a value in the plan's `env`"));
    }
    let Packaging::Source { requirements } = agent.packaging else { return };
    note("the agent can read all of this folder, so keep real secrets out of it".into());
    for file in &agent.env_files {
        note(format!("the plan hides `{file}` behind a made-up secret: put any setting from it in the plan's `env`"));
    }
    let packages = requirements.and_then(|file| folder.text(file)).unwrap_or_default().to_lowercase();
    let needs_uvicorn = agent.launch.as_ref().is_some_and(|launch| launch.command[0] == "uvicorn");
    if needs_uvicorn && !["uvicorn", "[standard", "[all", "-r "].iter().any(|sign| packages.contains(sign)) {
        note("the plan starts the agent with uvicorn: add that to its requirements".into());
    }
    if requirements.is_none() && folder.has("pyproject.toml") {
        note(
            "pyproject.toml has no `dependencies` under [project]: export a requirements.txt, and name it in the plan"
                .into(),
        );
    }
}

/// Part of a set would not work, so it is all or nothing. A link that leads nowhere is in the way too.
fn refuse_to_overwrite(dir: &Path, names: &[&str], remedy: &str) -> Result<(), EarlyExit> {
    let taken = names.iter().map(|name| dir.join(name)).filter(|path| path.symlink_metadata().is_ok());
    let taken: Vec<_> = taken.map(|path| format!("`{}`", path.display())).collect();
    if taken.is_empty() {
        return Ok(());
    }
    Err(Problem::new(format!("nothing was written, since that would overwrite {}", taken.join(", ")))
        .help(remedy)
        .into())
}

fn write(dir: &Path, files: &[NewFile], page: &mut TextPage) -> Result<(), EarlyExit> {
    let mut made = Vec::new();
    for (name, purpose, content) in files {
        let path = dir.join(name);
        if let Err(error) = create(&path, content, &mut made) {
            made.iter().for_each(|path| drop(fs::remove_file(path)));
            let problem = Problem::new(format!("cannot write `{}`: {error}", path.display()));
            return Err(problem.help("name a new folder that you may write to: `gauntlet init DIR`").into());
        }
        page.line(0, &[(GREEN, "wrote"), (PLAIN, &path.to_string_lossy()), (DIM, &format!("({purpose})"))]);
    }
    Ok(())
}

fn create(path: &Path, content: &str, made: &mut Vec<PathBuf>) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = File::create_new(path)?;
    made.push(path.to_owned());
    file.write_all(content.as_bytes())
}
