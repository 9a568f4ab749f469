use std::{io, path::PathBuf};

use super::requirements::RequirementsError;
use crate::{
    jail::{JailError, NoCgroup},
    model::PlanPath,
};

#[derive(Debug, thiserror::Error)]
pub enum NativeError {
    #[error(transparent)]
    Jail(#[from] JailError),
    #[error(transparent)]
    Requirements(#[from] RequirementsError),
    #[error("the {setting} `{path}` is not a folder")]
    NoFolder { setting: &'static str, path: PlanPath },
    #[error("the sandbox cannot hold `limits cpus=`, because {0}. {remedy}. Or remove the limit", remedy = NoCgroup::REMEDY)]
    NoCpuLimit(NoCgroup),
    #[error("{0}. Name one that is, or unset the variable")]
    Cgroup(NoCgroup),
    #[error("cannot search the workspace: {0}")]
    Search(io::Error),
    #[error("cannot start the sandbox's process: {0}")]
    Spawn(io::Error),
    #[error("the sandbox {how} before it had started: {output}")]
    Stillborn { how: String, output: String },
    #[error("Gauntlet has run out of file descriptors: lower -j, or raise `ulimit -n`")]
    OutOfDescriptors,
    #[error("{} cannot be mounted where it is, nor copied into the cache: {cause}", folder.display())]
    Uncopyable { folder: PathBuf, cause: io::Error },
    #[error("cannot use the sandbox's sockets: {0}")]
    Sockets(io::Error),
    #[error(
        "the agent cannot listen on port {0} here, because this container's /proc/sys is read-only: give it a `port` \
         of 1024 or more"
    )]
    LowPort(u16),
    #[error("cannot make a temporary folder: {0}. Name a writable one with TMPDIR")]
    Scratch(io::Error),
    #[error("`true` {how} in the sandbox: {output}")]
    SelfTest { how: String, output: String },
}
