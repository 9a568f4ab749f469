//! `gauntlet completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, EarlyExit, Exit, console};

const EXAMPLES: &str = "\
Examples:
  source <(gauntlet completions bash)                                 in ~/.bashrc
  gauntlet completions zsh > ~/.zfunc/_gauntlet                       with ~/.zfunc in $fpath
  gauntlet completions fish > ~/.config/fish/completions/gauntlet.fish";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct CompletionsArgs {
    /// The shell that will read the script
    shell: Shell,
}

pub fn run(args: CompletionsArgs) -> Result<Exit, EarlyExit> {
    // Straight to stdout, the generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "gauntlet", &mut script);
    console::print(&String::from_utf8_lossy(&script))?;
    Ok(Exit::Pass)
}
