//! An agent that runs in an OpenShell sandbox.

use std::{io, net::Ipv4Addr, sync::Arc, time::Duration};

use async_trait::async_trait;

use super::{
    gateway::GatewayClient, lease::Lease, monitor::Monitor, policy::effective::Effective, process::RemoteScript, wire,
};
use crate::{
    backend::{Instance, openshell::OpenShellError, port::Port},
    net::Stream,
    record::{Event, SandboxReport, Sight},
    witness::Witness,
};

const LOG_PATIENCE: Duration = Duration::from_secs(20);
/// Four of the supervisor's batches, for a log that gives no sign of having caught up.
const LOG_PAUSE: Duration = Duration::from_secs(2);

pub struct OpenShellInstance {
    pub gateway: Arc<GatewayClient>,
    pub witness: Arc<Witness>,
    pub port: u16,
    pub report: SandboxReport,
    pub sight: Sight,
    pub sent: wire::SandboxPolicy,
    pub log_shows_tunnels: bool,
    pub agent: RemoteScript,
    pub monitor: Monitor,
    pub door: Option<Port>,
    pub lease: Lease,
}

impl OpenShellInstance {
    async fn try_settle(&self) -> Result<(), OpenShellError> {
        let patience = if self.log_shows_tunnels { LOG_PATIENCE } else { LOG_PAUSE };
        if !self.monitor.catch_up(patience).await? && self.log_shows_tunnels {
            return Err(OpenShellError::LogBehind);
        }
        // An administrator, or OpenShell's own approval of an agent's proposal, can widen a running sandbox's policy.
        let config = self.gateway.config(&self.lease.sandbox).await;
        Effective::of(config.map_err(|status| self.gateway.failure("went away", &status))?, &self.sent).map(drop)
    }
}

#[async_trait]
impl Instance for OpenShellInstance {
    fn report(&self) -> SandboxReport {
        self.report.clone()
    }

    fn sight(&self) -> Sight {
        self.sight.clone()
    }

    async fn connect(&self) -> io::Result<Box<dyn Stream>> {
        let tunnel = self.gateway.tunnel(&self.lease.sandbox, Ipv4Addr::LOCALHOST, self.port).await;
        tunnel.map_err(|status| io::Error::other(self.gateway.failure("did not connect to the agent", &status)))
    }

    async fn settle(&self) {
        if let Err(error) = self.try_settle().await {
            self.witness.record(Event::Broken(error.to_string()));
        }
    }

    async fn ended(&self) -> String {
        let end = tokio::select! {
            end = self.agent.wait() => end,
            error = self.monitor.lost() => Err(error),
        };
        end.map_or_else(|why| format!("was lost, because {why}"), |code| format!("exited with code {code}"))
    }

    async fn output(&self) -> String {
        self.agent.output()
    }

    async fn stop(self: Box<Self>) {
        // The next sandbox may want the same port as soon as this one's seat is free.
        if let Some(door) = self.door {
            door.close().await;
        }
        drop((self.agent, self.monitor));
        self.lease.end().await;
    }
}
