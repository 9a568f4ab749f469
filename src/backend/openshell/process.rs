//! A script that runs in a sandbox, with the end of its output.

use std::{sync::Arc, time::Duration};

use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::gateway::{GatewayClient, SandboxHandle};
use crate::{backend::openshell::OpenShellError, redact::Tail};

pub struct RemoteScript {
    state: watch::Receiver<ScriptState>,
    _reader: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct ScriptState {
    output: Tail,
    /// The exit code, or why it will never be known.
    end: Option<Result<i32, OpenShellError>>,
}

impl RemoteScript {
    pub async fn start(
        gateway: &Arc<GatewayClient>,
        sandbox: &SandboxHandle,
        script: String,
    ) -> Result<Self, OpenShellError> {
        let started = gateway.run(sandbox, script).await;
        let mut events =
            started.map_err(|status| gateway.failure("did not start a command in the sandbox", &status))?;
        let (sender, state) = watch::channel(ScriptState::default());
        let gateway = gateway.clone();
        let reader = tokio::spawn(async move {
            let end = loop {
                let event = match events.message().await {
                    Ok(Some(event)) => event,
                    Ok(None) => {
                        break Err(gateway.failure("went away", &tonic::Status::unavailable("it ended the stream")));
                    }
                    Err(status) => break Err(gateway.failure("went away", &status)),
                };
                if let Some(exit) = event.exit {
                    break Ok(exit.exit_code);
                }
                let data = event.stdout.map(|out| out.data).or(event.stderr.map(|err| err.data)).unwrap_or_default();
                sender.send_modify(|state| state.output.push(&data));
            };
            sender.send_modify(|state| state.end = Some(end));
        });
        Ok(Self { state, _reader: AbortOnDropHandle::new(reader) })
    }

    /// Runs a short script to its end, and returns what it printed.
    pub async fn ask(
        gateway: &Arc<GatewayClient>,
        sandbox: &SandboxHandle,
        script: String,
    ) -> Result<String, OpenShellError> {
        let process = Self::start(gateway, sandbox, script).await?;
        let hung = |_| OpenShellError::BashHangs;
        tokio::time::timeout(Duration::from_secs(60), process.wait()).await.map_err(hung)??;
        Ok(process.output())
    }

    pub async fn wait(&self) -> Result<i32, OpenShellError> {
        let mut state = self.state.clone();
        let end = state.wait_for(|state| state.end.is_some()).await.ok().and_then(|state| state.end.clone());
        end.unwrap_or(Err(OpenShellError::RunEnding))
    }

    pub fn output(&self) -> String {
        self.state.borrow().output.text()
    }
}
