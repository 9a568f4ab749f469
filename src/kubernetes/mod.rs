//! As much of Kubernetes as a run needs: a kubeconfig, one Job with its Secret, and a stream to each pod.
//!
//! It speaks to the API server itself, so that `kubectl` need not be installed. The usual client crates would add minutes
//! to a first build for the six requests that are made here.

mod client;
mod config;
mod error;
mod exec;
mod job;
mod login;
mod manifest;
mod pod;

pub use client::ClusterClient;
pub use error::ClusterError;
pub use exec::PodCommand;
pub use job::LeasedJob;
pub use manifest::{JobOrder, PodPatch};
pub use pod::{PodState, PodTrouble, SeenPod};
