//! The flags of `plan apply` that send its cells to Kubernetes.

use std::path::{Path, PathBuf};

use super::PlanSource;
use crate::{
    cli::EarlyExit,
    diagnostic::{Problem, lookups::Lookups},
    digest::Digest,
    engine::{PlanBrief, PodOptions},
    graph::Graph,
    kubernetes::{ClusterClient, PodPatch},
    plan::Memo,
};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Kubernetes")]
pub struct PodArgs {
    /// Run the cells in this many pods, on the cluster that kubectl would use
    #[arg(long, value_name = "N", requires = "runner_image", conflicts_with_all = ["record", "offline"],
          value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub pods: Option<u32>,
    /// The pods' image, which has this `gauntlet` on its PATH
    #[arg(long, value_name = "IMAGE", requires = "pods")]
    runner_image: Option<String>,
    /// Where the pods run [default: the kubeconfig's]
    #[arg(long, value_name = "NS", requires = "pods")]
    namespace: Option<String>,
    /// YAML to merge into each pod, such as resources, a nodeSelector or imagePullSecrets
    #[arg(long, value_name = "FILE", requires = "pods")]
    pod_patch: Option<PathBuf>,
}

impl PodArgs {
    /// `lookups` are those of reading the plan at `path`.
    pub fn options(
        &self,
        source: &PlanSource,
        path: &Path,
        lookups: Lookups,
        jobs: Option<u32>,
    ) -> Result<Option<PodOptions>, EarlyExit> {
        let Some((pods, image)) = self.pods.zip(self.runner_image.clone()) else { return Ok(None) };
        let problem = |error: &dyn std::fmt::Display| Problem::new(error.to_string());
        let path = std::path::absolute(path).ok().filter(|path| path.to_str().is_some());
        let path = path.ok_or_else(|| Problem::new("the plan's path is not UTF-8").help("rename its folder"))?;
        let patch = self.pod_patch.as_deref().map(PodPatch::read).transpose().map_err(|error| problem(&error))?;
        Ok(Some(PodOptions {
            pods: pods as usize,
            image,
            patch: patch.unwrap_or_default(),
            cluster: ClusterClient::new(self.namespace.clone()).map_err(|error| problem(&error))?,
            jobs: jobs.map(|jobs| jobs as usize),
            plan: PlanBrief { path, set: source.set.clone(), backend: source.backend },
            lookups,
        }))
    }
}

/// Reads in a pod the plan that the user's machine has read.
pub fn read_again(PlanBrief { path, set, backend }: &PlanBrief) -> Result<Graph, String> {
    let source = PlanSource { plan: None, set: set.clone(), backend: *backend };
    let words = |failure: EarlyExit| failure.problems.iter().map(Problem::to_string).collect::<Vec<_>>().join("; ");
    Ok(source.load(path, Some(&CheckedAlready)).map_err(words)?.0)
}

/// The files that a plan only names were found on the user's machine, and come later.
struct CheckedAlready;

impl Memo for CheckedAlready {
    fn recall(&self, _: Digest) -> Option<Vec<u8>> {
        None
    }

    fn keep(&self, _: Digest, _: &[u8]) {}

    fn exists(&self, _: &Path) -> bool {
        true
    }
}
