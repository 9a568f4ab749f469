use std::{io, path::PathBuf};

use crate::{jail::Failure, model::PlanPath};

#[derive(Debug, thiserror::Error)]
pub enum NativeError {
    #[error(transparent)]
    Jail(#[from] Failure),
    #[error("the source `{0}` is not a folder")]
    NoSource(PlanPath),
    #[error("{} cannot be mounted where it is, nor copied into the cache: {cause}", folder.display())]
    Uncopyable { folder: PathBuf, cause: io::Error },
    #[error("cannot use the sandbox's sockets: {0}")]
    Sockets(io::Error),
    #[error("cannot make a temporary folder: {0}")]
    Scratch(io::Error),
    #[error("`true` {how} in the sandbox: {output}")]
    SelfTest { how: String, output: String },
}
