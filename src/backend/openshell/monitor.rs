//! Following a sandbox's state and its log, and passing OpenShell's decisions on to the witness.
//!
//! The log arrives in batches, so a denial can still be on its way when the agent has replied. To know that it has
//! caught up, the monitor opens a tunnel to a loopback address that it has just made up, and waits for the line about it.

use std::{net::Ipv4Addr, sync::Arc, time::Duration};

use tokio::{sync::watch, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{
    decision,
    gateway::{GatewayClient, SandboxHandle},
    wire,
};
use crate::{backend::openshell::OpenShellError, record::Event, witness::Witness};

/// A port on which the agent, which is not root, does not listen.
const DISCARD: u16 = 9;

pub struct Monitor {
    gateway: Arc<GatewayClient>,
    sandbox: SandboxHandle,
    state: watch::Sender<MonitorState>,
    _reader: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct MonitorState {
    ready: bool,
    /// Why the sandbox, or the view of it, is gone.
    lost: Option<OpenShellError>,
    /// The supervisor's last complaint.
    complaint: Option<String>,
    landlock: bool,
    /// The made-up address that the log has yet to show.
    awaited: Option<String>,
}

impl Monitor {
    /// Requests to `witness_at` are left out: the witness has seen those itself.
    pub async fn start(
        gateway: &Arc<GatewayClient>,
        sandbox: &SandboxHandle,
        witness: &Arc<Witness>,
        witness_at: Option<String>,
    ) -> Result<Self, OpenShellError> {
        let mut events = gateway.watch(sandbox).await.map_err(|status| gateway.failure("went away", &status))?;
        let state = watch::Sender::new(MonitorState::default());
        let reader = tokio::spawn({
            let (gateway, witness, state) = (gateway.clone(), witness.clone(), state.clone());
            async move {
                let status = loop {
                    match events.message().await {
                        Ok(Some(event)) => {
                            state.send_modify(|state| state.absorb(event, &witness, witness_at.as_deref()))
                        }
                        Ok(None) => break tonic::Status::unavailable("it ended the sandbox's log"),
                        Err(status) => break status,
                    }
                };
                state.send_modify(|state| _ = state.lost.get_or_insert(gateway.failure("went away", &status)));
            }
        });
        Ok(Self { gateway: gateway.clone(), sandbox: sandbox.clone(), state, _reader: AbortOnDropHandle::new(reader) })
    }

    pub async fn ready(&self, patience: Duration) -> Result<(), OpenShellError> {
        timeout(patience, self.until(|state| state.ready)).await.unwrap_or(Err(OpenShellError::NotReady(patience)))
    }

    /// Resolves if the sandbox or the gateway goes away.
    pub async fn lost(&self) -> OpenShellError {
        self.until(|_| false).await.expect_err("only a loss ends the wait")
    }

    /// Whether the supervisor has said that Landlock is in force.
    pub fn saw_landlock(&self) -> bool {
        self.state.borrow().landlock
    }

    /// Whether all that the sandbox has logged so far arrived in time.
    pub async fn catch_up(&self, patience: Duration) -> Result<bool, OpenShellError> {
        let random = getrandom::u32().unwrap_or_default();
        let address = Ipv4Addr::from(0x7f80_0000 | (random & 0x3f_ffff));
        self.state.send_modify(|state| state.awaited = Some(format!("{address}:{DISCARD}")));
        // The attempt is logged although it is refused. If it fails in another way, the line does not come.
        let _attempt = self.gateway.tunnel(&self.sandbox, address, DISCARD).await;
        match timeout(patience, self.until(|state| state.awaited.is_none())).await {
            Ok(arrived) => arrived.map(|()| true),
            Err(_) => Ok(false),
        }
    }

    async fn until(&self, reached: impl Fn(&MonitorState) -> bool) -> Result<(), OpenShellError> {
        let mut changes = self.state.subscribe();
        let state = changes.wait_for(|state| state.lost.is_some() || reached(state)).await;
        state.expect("the sender is borrowed").lost.clone().map_or(Ok(()), Err)
    }
}

impl MonitorState {
    fn absorb(&mut self, event: wire::SandboxStreamEvent, witness: &Witness, witness_at: Option<&str>) {
        if let Some(sandbox) = event.sandbox {
            self.ready |= sandbox.phase() == wire::SANDBOX_PHASE_READY;
            if !sandbox.is_alive() && self.lost.is_none() {
                self.lost = Some(self.explain_end(&sandbox));
            }
        }
        if let Some(warning) = event.warning {
            witness.record(Event::Broken(format!("OpenShell dropped part of the sandbox's log: {}", warning.message)));
        }
        let Some(wire::SandboxLogLine { level, message }) = event.log else { return };
        tracing::trace!(level, "OpenShell logged: {message}");
        match decision::parse(&message).filter(|_| level == "OCSF") {
            Some(_) if witness_at.is_some_and(|at| decision::allows(&message, at)) => {}
            Some(request) => {
                let unread = format!("OpenShell logs the request to {} without its content", request.destination);
                witness.record_logged(request);
                witness.record(Event::Unreadable(unread));
            }
            None if level == "ERROR" || message.contains(" [HIGH] ") => self.complaint = Some(message),
            None => {
                self.landlock |=
                    message.starts_with("CONFIG:BUILT [INFO] Landlock") && !message.contains("rules_applied:0");
                self.awaited.take_if(|address| message.contains(&*address));
            }
        }
    }

    /// A supervisor that gives up while it starts rarely gets its reason into the log.
    fn explain_end(&self, sandbox: &wire::Sandbox) -> OpenShellError {
        let complaint = self.complaint.as_ref().map(|said| format!("; it said: {said}")).unwrap_or_default();
        let said = format!("{}{complaint}", sandbox.trouble());
        if self.ready { OpenShellError::Ended { said } } else { OpenShellError::DidNotStart { said } }
    }
}
