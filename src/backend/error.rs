//! Why a sandbox cannot be had. Each message gives the cause, then the remedy.

use std::sync::Arc;

use super::{docker::DockerError, endpoint::EndpointError, native::NativeError, openshell::OpenShellError};
use crate::{image, model::Unenforceable, witness};

/// It can be cloned, since every cell that shares a sandbox is told the same.
#[derive(Clone, Debug, thiserror::Error)]
pub enum BackendError {
    #[error("{0}; {remedy}", remedy = .0.remedy())]
    Unenforceable(Unenforceable),
    #[error("the image has no entrypoint or cmd; give the sandbox a `command`")]
    NoCommand,
    #[error("only the native and docker back ends support {0}; choose one of them")]
    Unsupported(&'static str),
    #[error("the agent {how} before it had replied")]
    Ended { how: String },
    #[error(transparent)]
    Image(Arc<image::ImageError>),
    #[error(transparent)]
    Witness(Arc<witness::WitnessError>),
    #[error(transparent)]
    Native(Arc<NativeError>),
    #[error(transparent)]
    Docker(Arc<DockerError>),
    #[error(transparent)]
    OpenShell(Arc<OpenShellError>),
    #[error(transparent)]
    Endpoint(Arc<EndpointError>),
}

macro_rules! caused_by {
    ($($variant:ident($cause:ty)),*) => {$(
        impl From<$cause> for BackendError {
            fn from(cause: $cause) -> Self {
                Self::$variant(Arc::new(cause))
            }
        }
    )*};
}

caused_by!(
    Image(image::ImageError),
    Witness(witness::WitnessError),
    Native(NativeError),
    Docker(DockerError),
    OpenShell(OpenShellError),
    Endpoint(EndpointError)
);
