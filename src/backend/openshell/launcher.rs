//! Starting an agent: create an idle sandbox, check what holds in it, and only then run the agent's command.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::json;

use super::{
    Link,
    door::{Door, Way},
    gateway::Handle,
    image::AgentImage,
    instance::Running,
    lease::Lease,
    monitor::Monitor,
    policy::{self, WITNESS_RULE, effective::Effective},
    process::Process,
    script,
    standing::Standing,
    wire,
};
use crate::{
    backend::{self, Host, Instance, Launcher, openshell::Error},
    cache::Ingredients,
    model::Sandbox,
    witness::{Access, Witness},
};

const DEFAULT_CAPACITY: usize = 8;
/// A gateway may have to pull the image, or add a node.
const PROVISIONING: Duration = Duration::from_secs(300);
/// A log that has not shown a tunnel by then probably words them in a way that Gauntlet does not know.
const FIRST_LINE: Duration = Duration::from_secs(10);

pub struct Prepared {
    host: Arc<Host>,
    link: Arc<Link>,
    sandbox: Arc<Sandbox>,
    image: AgentImage,
    command: Vec<String>,
    policy: wire::SandboxPolicy,
    way: Option<Way>,
}

impl Prepared {
    pub async fn new(host: &Arc<Host>, link: Arc<Link>, sandbox: &Arc<Sandbox>) -> Result<Self, Error> {
        let way = sandbox.gateway.witness.as_deref().map(Way::parse).transpose()?;
        let image = AgentImage::find(host, &link.gateway, sandbox).await?;
        let policy = policy::translate(&sandbox.policy, image.runs_as_root, link.gateway.generation)?;
        if policy.network_policies.contains_key(WITNESS_RULE) {
            return Err(Error(format!("the network policy `{WITNESS_RULE}` has a name that Gauntlet uses; rename it")));
        }
        let command = backend::command(sandbox, &image.config)?;
        Ok(Self { host: host.clone(), link, sandbox: sandbox.clone(), image, command, policy, way })
    }

    fn spec(&self, image: String, policy: &wire::SandboxPolicy) -> wire::SandboxSpec {
        let limit = |bytes: u64| wire::Struct::of(&json!({"limits": {"memory": bytes.to_string()}}));
        let resources = self.sandbox.policy.limits.memory.and_then(limit);
        let template = Some(wire::SandboxTemplate { image, resources });
        wire::SandboxSpec { template, policy: Some(policy.clone()), command: Vec::new() }
    }

    /// The door if the sandbox gets through it, or else why the agent has no witness.
    async fn try_door(
        &self,
        door: Option<Door>,
        sandbox: &Handle,
        effective: &Effective,
    ) -> Result<Result<Door, String>, Error> {
        const REMEDY: &str =
            "give `witness=` on the sandbox's `gateway` line an address at which sandboxes reach this machine";
        let Some(mut door) = door else {
            return Ok(Err(format!("the gateway is remote, so the agent cannot reach the witness; {REMEDY}")));
        };
        if !effective.policy.network_policies.contains_key(WITNESS_RULE) {
            return Ok(Err(
                "the gateway replaced the policy with one that does not let the agent reach the witness".into()
            ));
        }
        let Some(heard) = door.knock(&self.link.gateway, sandbox).await? else { return Ok(Ok(door)) };
        let why = format!("the OpenShell sandbox cannot reach the witness at {} ({heard})", door.host);
        if door.expected {
            return Err(Error(format!("{why}; let port {} through this machine's firewall, or {REMEDY}", door.port)));
        }
        Ok(Err(format!("{why}; {REMEDY}")))
    }
}

#[async_trait]
impl Launcher for Prepared {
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

        let door = Door::reserve(self.way.as_ref(), gateway).await?;
        let mut sent = self.policy.clone();
        sent.network_policies
            .extend(door.iter().map(|door| (WITNESS_RULE.into(), policy::witness_rule(&door.host, door.port))));
        let lease = Lease::create(&self.host, gateway, self.spec(image, &sent), seat).await?;
        let handle = &lease.sandbox;
        let monitor = Monitor::start(gateway, handle, witness, door.as_ref().map(Door::authority)).await?;
        monitor.ready(self.sandbox.ready_timeout.max(PROVISIONING)).await?;

        let config =
            gateway.config(handle).await.map_err(|status| gateway.failure("did not show the policy", &status))?;
        let effective = Effective::of(config, &sent)?;
        let door = self.try_door(door, handle, &effective).await?;
        if let (Err(why), Some(_)) = (&door, &self.sandbox.model) {
            return Err(
                Error(format!("the agent's model is served by the witness, which holds the key, but {why}")).into()
            );
        }
        let log_shows_tunnels = monitor.catch_up(FIRST_LINE).await?;
        let standing = Standing {
            sandbox: &self.sandbox,
            image: &self.image,
            effective: &effective,
            landlock: effective.requires_landlock() || monitor.saw_landlock(),
            no_witness: door.as_ref().err().map(String::as_str),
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
        let agent = Process::start(gateway, handle, script).await?;
        Ok(Box::new(Running {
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
