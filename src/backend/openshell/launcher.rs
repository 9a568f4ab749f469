//! Starting an agent: create an idle sandbox, check what holds in it, and only then run the agent's command.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::json;

use super::{
    GatewayLink,
    door::WitnessPort,
    error::NoWitness,
    gateway::SandboxHandle,
    image::AgentImage,
    instance::OpenShellInstance,
    lease::Lease,
    monitor::Monitor,
    policy::{self, effective::Effective},
    process::RemoteScript,
    script,
    standing::SandboxStanding,
    wire,
};
use crate::{
    backend::{self, Host, Instance, Launcher, openshell::OpenShellError},
    cache::Ingredients,
    model::{Sandbox, WITNESS_RULE, WitnessAddress},
    witness::{Access, Witness},
};

const DEFAULT_CAPACITY: usize = 8;
/// A gateway may have to pull the image, or add a node.
const PROVISIONING: Duration = Duration::from_secs(300);
/// A log that has not shown a tunnel by then probably words them in a way that Gauntlet does not know.
const FIRST_LINE: Duration = Duration::from_secs(10);

pub struct OpenShellLauncher {
    host: Arc<Host>,
    link: Arc<GatewayLink>,
    sandbox: Arc<Sandbox>,
    image: AgentImage,
    command: Vec<String>,
    policy: wire::SandboxPolicy,
    way: Option<WitnessAddress>,
}

impl OpenShellLauncher {
    pub async fn new(
        host: &Arc<Host>,
        link: Arc<GatewayLink>,
        sandbox: &Arc<Sandbox>,
    ) -> Result<Self, backend::BackendError> {
        let way = sandbox.gateway.witness.as_deref().and_then(WitnessAddress::parse);
        let image = AgentImage::find(host, &link.gateway, sandbox).await?;
        let policy = policy::translate(&sandbox.policy, image.runs_as_root, link.gateway.generation)?;
        let command = backend::command(sandbox, &image.config)?;
        Ok(Self { host: host.clone(), link, sandbox: sandbox.clone(), image, command, policy, way })
    }

    fn spec(&self, image: String, policy: &wire::SandboxPolicy) -> wire::SandboxSpec {
        let limits = &self.sandbox.policy.limits;
        let asked = [
            limits.memory.map(|bytes| ("memory", bytes.to_string())),
            limits.cpus.map(|cpus| ("cpu", format!("{:.0}m", cpus * 1000.0))),
        ];
        let asked: std::collections::BTreeMap<_, _> = asked.into_iter().flatten().collect();
        let resources = if asked.is_empty() { None } else { wire::Struct::of(&json!({"limits": asked})) };
        let template = Some(wire::SandboxTemplate { image, resources });
        wire::SandboxSpec { template, policy: Some(policy.clone()), command: Vec::new() }
    }

    /// The door if the sandbox gets through it, or else why the agent has no witness.
    async fn try_door(
        &self,
        door: Option<WitnessPort>,
        sandbox: &SandboxHandle,
        effective: &Effective,
    ) -> Result<Result<WitnessPort, NoWitness>, OpenShellError> {
        let Some(mut door) = door else { return Ok(Err(NoWitness::RemoteGateway)) };
        if !effective.policy.network_policies.contains_key(WITNESS_RULE) {
            return Ok(Err(NoWitness::PolicyReplaced));
        }
        match door.knock(&self.link.gateway, sandbox).await? {
            None => Ok(Ok(door)),
            Some(heard) if door.expected => {
                Err(OpenShellError::WitnessUnreachable { host: door.host, port: door.port, heard })
            }
            Some(heard) => Ok(Err(NoWitness::Unreachable { host: door.host, heard })),
        }
    }
}

#[async_trait]
impl Launcher for OpenShellLauncher {
    fn fingerprint(&self, ingredients: &mut Ingredients) -> bool {
        let gateway = &self.link.gateway;
        let place = format!("{} {} {}", gateway.settings.url, gateway.settings.workspace, gateway.shares_docker);
        ingredients.add("the OpenShell gateway", place);
        ingredients.add("the gateway's version", &gateway.version);
        ingredients.add("the gateway's settings or policy", gateway.revision.as_deref().unwrap_or_default());
        ingredients.add("the image's digest", self.image.digest().unwrap_or_default());
        gateway.revision.is_some() && self.image.digest().is_some()
    }

    fn caveat(&self) -> Option<&str> {
        self.image.note.as_deref()
    }

    async fn start(&self, witness: &Arc<Witness>) -> Result<Box<dyn Instance>, backend::BackendError> {
        let gateway = &self.link.gateway;
        let image = self.image.deliver(&self.host, gateway).await?;
        // One port serves one sandbox.
        let has_fixed_port = self.way.as_ref().is_some_and(|way| way.port != 0);
        let capacity =
            if has_fixed_port { 1 } else { self.sandbox.gateway.capacity.unwrap_or(DEFAULT_CAPACITY).max(1) };
        let seat = self.link.capacity.take(capacity).await;

        let door = WitnessPort::reserve(self.way.as_ref(), gateway).await?;
        let mut sent = self.policy.clone();
        sent.network_policies
            .extend(door.iter().map(|door| (WITNESS_RULE.into(), policy::witness_rule(&door.host, door.port))));
        let lease = Lease::create(&self.host, gateway, self.spec(image, &sent), seat).await?;
        let handle = &lease.sandbox;
        tracing::debug!(sandbox = handle.name, "created an OpenShell sandbox");
        let monitor = Monitor::start(gateway, handle, witness, door.as_ref().map(WitnessPort::authority)).await?;
        monitor.ready(self.sandbox.ready_timeout.max(PROVISIONING)).await?;

        let config =
            gateway.config(handle).await.map_err(|status| gateway.failure("did not show the policy", &status))?;
        let effective = Effective::of(config, &sent)?;
        let door = self.try_door(door, handle, &effective).await?;
        if let (Err(why), Some(_)) = (&door, &self.sandbox.model) {
            return Err(OpenShellError::ModelWithoutWitness(why.clone()).into());
        }
        let log_shows_tunnels = monitor.catch_up(FIRST_LINE).await?;
        let standing = SandboxStanding {
            sandbox: &self.sandbox,
            image: &self.image,
            effective: &effective,
            landlock: effective.requires_landlock() || monitor.saw_landlock(),
            no_witness: door.as_ref().err(),
        };
        let (report, sight) = (standing.report(&handle.name), standing.sight());

        let access = door.as_ref().ok().map(|door| Access {
            authority: door.authority(),
            token: true,
            proxy: false,
            files_dir: "/tmp/.gauntlet".into(),
        });
        let script =
            script::launch(&self.sandbox, &self.image.config, &witness.provisions(access.as_ref())?, &self.command);
        let door = door.ok().map(|door| door.open(witness));
        let agent = RemoteScript::start(gateway, handle, script).await?;
        Ok(Box::new(OpenShellInstance {
            gateway: gateway.clone(),
            witness: witness.clone(),
            port: self.sandbox.port,
            report,
            sight,
            sent,
            log_shows_tunnels,
            agent,
            monitor,
            door,
            lease,
        }))
    }
}
