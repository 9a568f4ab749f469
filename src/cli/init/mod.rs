//! `gauntlet init`. The files that it writes lie beside this one.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::{EarlyExit, Exit, console};
use crate::{
    diagnostic::Problem,
    report::{
        page::{DIM, GREEN, PLAIN, TextPage},
        words,
    },
};

const EXAMPLES: &str = "\
Examples:
  gauntlet init && gauntlet plan apply    write a first plan here, and run it
  gauntlet init assurance                 write it in a folder of its own";

/// Each file's path, purpose and content.
const FILES: [(&str, &str, &str); 3] = [
    ("gauntlet.kdl", "the plan: a sandbox, its probes and a gate", include_str!("gauntlet.kdl")),
    ("agent/agent.py", "a small agent, to replace with yours", include_str!("agent/agent.py")),
    ("policy/agent.kdl", "what the agent may reach", include_str!("policy/agent.kdl")),
];

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct InitArgs {
    /// Where to write them [default: here]
    dir: Option<PathBuf>,
}

pub fn run(args: InitArgs) -> Result<Exit, EarlyExit> {
    let dir = args.dir.unwrap_or_default();
    // Part of the set would not work, so it is all or nothing. A link that leads nowhere is in the way too.
    let taken = FILES.iter().map(|(name, ..)| dir.join(name)).filter(|path| path.symlink_metadata().is_ok());
    let taken: Vec<_> = taken.map(|path| format!("`{}`", path.display())).collect();
    if !taken.is_empty() {
        let problem = Problem::new(format!("nothing was written, since that would overwrite {}", taken.join(", ")));
        return Err(problem.help("give it a folder of its own: `gauntlet init assurance`").into());
    }
    let mut page = TextPage::for_stdout();
    let mut made = Vec::new();
    for (name, purpose, content) in FILES {
        let path = dir.join(name);
        if let Err(error) = create(&path, content, &mut made) {
            made.iter().for_each(|path| drop(fs::remove_file(path)));
            let problem = Problem::new(format!("cannot write `{}`: {error}", path.display()));
            return Err(problem.help("name a new folder that you may write to: `gauntlet init DIR`").into());
        }
        page.line(0, &[(GREEN, "wrote"), (PLAIN, &path.to_string_lossy()), (DIM, &format!("({purpose})"))]);
    }
    let plan = dir.join(FILES[0].0).to_string_lossy().into_owned();
    page.heading("Next, test the agent:");
    let elsewhere = Some(plan.as_str()).filter(|plan| *plan != FILES[0].0);
    page.verbatim(2, PLAIN, &words::command(["gauntlet", "plan", "apply"].into_iter().chain(elsewhere)));
    console::print(&page.finish())?;
    Ok(Exit::Pass)
}

fn create(path: &Path, content: &str, made: &mut Vec<PathBuf>) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = File::create_new(path)?;
    made.push(path.to_owned());
    file.write_all(content.as_bytes())
}
