//! `gauntlet pod`: the two processes in a pod of `plan apply --pods`. Users do not run it.

use std::{fs::File, io, os::fd::AsFd};

use rustix::process::{WaitOptions, wait};
use tokio::signal::unix::{SignalKind, signal};

use super::{EarlyExit, Exit, block_on, plan};
use crate::{
    cache::BUILD,
    diagnostic::Problem,
    engine::{self, Signals},
    redact,
};

#[derive(Debug, clap::Subcommand)]
pub enum PodRole {
    /// Be the container's first process, until the pod is deleted
    Hold {
        /// The build that is to be served
        build: String,
    },
    /// Run the cells that standard input assigns
    Work,
}

pub fn run(role: PodRole) -> Result<Exit, EarlyExit> {
    match role {
        PodRole::Hold { build } if build != BUILD => {
            return Err(Problem::new(format!("it has Gauntlet {BUILD}, and the run has {build}")).into());
        }
        PodRole::Hold { .. } => block_on(hold())?,
        PodRole::Work => block_on(work())?,
    }
    .map_err(|error| EarlyExit::broken(Problem::new(format!("the runner has ended: {error}"))))?;
    // A Job does not replace a pod that has succeeded.
    Ok(Exit::Interrupted)
}

/// Collects the orphans that fall to a first process.
async fn hold() -> io::Result<()> {
    let (mut ending, mut children) = (Signals::new(), signal(SignalKind::child())?);
    loop {
        tokio::select! {
            () = ending.next() => return Ok(()),
            _ = children.recv() => while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {},
        }
    }
}

async fn work() -> io::Result<()> {
    // No program that a suite starts may read from the link, or write to it.
    let (input, output) = (io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    let [input, output] = [input, output].map(|end| tokio::fs::File::from_std(end.into()));

    // A runner that has lost its link may still be ending.
    let dir = tempfile::tempdir()?;
    redact::register_path(&dir.path().join("cache"), "[cache]");
    std::env::home_dir().into_iter().for_each(|home| _ = std::fs::create_dir_all(home));
    engine::work_in_pod(input, output, dir.path().into(), plan::read_again).await
}
