use std::{io, sync::Arc};

use crate::{
    backend::{BackendError, ListingError},
    cache::Unhashable,
    engine::inputs::InputError,
    image::ImageError,
    kubernetes::{ClusterError, PodTrouble},
};

/// It can be cloned, since every cell that waits for a pod is told the same.
#[derive(Clone, Debug, thiserror::Error)]
pub enum PodsError {
    #[error(transparent)]
    Cluster(#[from] Arc<ClusterError>),
    #[error(transparent)]
    Trouble(#[from] PodTrouble),
    #[error("no pod has been at work for {minutes} minutes{last}; `kubectl describe job {job}` may say why")]
    NoPod { minutes: u64, job: String, last: String },
    #[error("the Job has ended before the run: {0}. What was finished is cached, so run again")]
    JobEnded(String),
    #[error("the pod {pod} cannot do the work: {why}")]
    Unfit { pod: String, why: String },
    #[error(
        "the pod {pod} has {now}, and the results so far are for {before}. If the runner image or the cluster has \
         changed, run again. If its nodes differ, keep the pods to one kind with a `nodeSelector` in --pod-patch"
    )]
    Changed { pod: String, now: String, before: String },
    #[error(
        "{0} pods in a row were lost while they ran this cell, and finished no trial. If they ran out of memory or \
         disk, lower --jobs, or give them more with --pod-patch"
    )]
    KeepsLosing(usize),
    #[error("its model is at {0}, which in a pod is the pod itself; give an address that pods can reach")]
    Loopback(String),
    #[error("cannot pack `{what}` for the pods: {cause}")]
    Unpackable { what: String, cause: Arc<io::Error> },
    #[error(transparent)]
    Files(#[from] InputError),
    #[error(transparent)]
    Requirements(#[from] Arc<ListingError>),
    #[error(transparent)]
    Sandbox(#[from] BackendError),
}

impl From<ClusterError> for PodsError {
    fn from(error: ClusterError) -> Self {
        Self::Cluster(error.into())
    }
}

impl From<ImageError> for PodsError {
    fn from(error: ImageError) -> Self {
        Self::Sandbox(error.into())
    }
}

impl From<Unhashable> for PodsError {
    fn from(error: Unhashable) -> Self {
        Self::Files(error.into())
    }
}
