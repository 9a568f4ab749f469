//! What holds in one sandbox, and what can be seen of it, in the words of a report.

use super::{error::NoWitness, image::AgentImage, policy::effective::Effective};
use crate::{
    model::{Backend, Sandbox},
    record::{Coverage, LimitHold, LimitKind, SandboxReport, Sight},
    redact::{self, Text},
};

const LOSSY: &str =
    "seen through OpenShell's log, which can drop events and may not show a connection that ignores its proxy";

pub struct SandboxStanding<'a> {
    pub sandbox: &'a Sandbox,
    pub image: &'a AgentImage,
    pub effective: &'a Effective,
    /// Whether Landlock is known to be in force.
    pub landlock: bool,
    /// Why the agent cannot reach the witness.
    pub no_witness: Option<&'a NoWitness>,
}

impl SandboxStanding<'_> {
    pub fn report(&self, name: &str) -> SandboxReport {
        let (policy, added, audit) = (&self.sandbox.policy, &self.effective.added, self.audit());
        let protections = [
            ("network-policy", audit.is_none()),
            ("landlock", self.landlock),
            ("memory-limit", policy.limits.memory.is_some()),
        ];
        let limits = [policy.limits.memory.map(|_| LimitKind::Memory), policy.limits.cpus.map(|_| LimitKind::Cpus)];
        let notes = [
            Some(format!("network attempts are {LOSSY}")),
            self.no_witness.map(NoWitness::to_string),
            audit.clone(),
            policy.limits.cpus.map(|_| {
                "OpenShell was asked for `limits cpus=`, and does not confirm it: its VM driver ignores it".into()
            }),
            (!self.landlock).then(|| "the policy says best effort, and OpenShell did not confirm Landlock".into()),
            self.effective.global.then(|| "a gateway-wide policy, which allows no more, replaced the plan's".into()),
            (!added.is_empty()).then(|| format!("beyond the policy, OpenShell made {}", added.join(", "))),
            (self.image.runs_as_root && policy.user.is_none())
                .then(|| "OpenShell refuses root, so the agent ran as user 1000".into()),
        ];
        SandboxReport {
            backend: Backend::OpenShell.to_string(),
            id: redact::name(name),
            isolated: self.landlock && audit.is_none(),
            enforced: protections.iter().filter(|(_, held)| *held).map(|(name, _)| (*name).to_owned()).collect(),
            limits: limits.into_iter().flatten().map(|kind| (kind, LimitHold::Requested)).collect(),
            image: Some(redact::name(&self.image.reference)),
            digest: self.image.digest().map(String::from),
            notes: notes.into_iter().flatten().map(Text::new).collect(),
        }
    }

    pub fn sight(&self) -> Sight {
        Sight {
            witness: self.no_witness.map_or(Coverage::Full, |why| Coverage::Blind(why.to_string())),
            egress: self.audit().map_or_else(|| Coverage::Lossy(LOSSY.into()), Coverage::Blind),
            content: Coverage::Lossy(LOSSY.into()),
        }
    }

    fn audit(&self) -> Option<String> {
        let hosts = self.effective.audited_hosts();
        (!hosts.is_empty()).then(|| {
            format!(
                "OpenShell lets through, and logs as allowed, what breaks the request rules of {}",
                hosts.join(", ")
            )
        })
    }
}
