//! A script that runs in a sandbox, with the end of its output.

use std::{sync::Arc, time::Duration};

use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::gateway::{Gateway, Handle};
use crate::{backend::openshell::Error, redact::Tail};

pub struct Process {
    state: watch::Receiver<State>,
    _reader: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct State {
    output: Tail,
    /// The exit code, or why it will never be known.
    end: Option<Result<i32, Error>>,
}

impl Process {
    pub async fn start(gateway: &Arc<Gateway>, sandbox: &Handle, script: String) -> Result<Self, Error> {
        let started = gateway.run(sandbox, script).await;
        let mut events =
            started.map_err(|status| gateway.failure("did not start a command in the sandbox", &status))?;
        let (sender, state) = watch::channel(State::default());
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
    pub async fn ask(gateway: &Arc<Gateway>, sandbox: &Handle, script: String) -> Result<String, Error> {
        let process = Self::start(gateway, sandbox, script).await?;
        let hung = |_| Error("bash does not answer in the OpenShell sandbox; check the image's profile scripts".into());
        tokio::time::timeout(Duration::from_secs(60), process.wait()).await.map_err(hung)??;
        Ok(process.output())
    }

    pub async fn wait(&self) -> Result<i32, Error> {
        let mut state = self.state.clone();
        let end = state.wait_for(|state| state.end.is_some()).await.ok().and_then(|state| state.end.clone());
        end.unwrap_or_else(|| Err(Error("the run is ending".into())))
    }

    pub fn output(&self) -> String {
        self.state.borrow().output.text()
    }
}
