//! The calls about sandboxes, each in the words of both generations.

use std::{collections::BTreeMap, io, net::Ipv4Addr};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tokio_util::io::{ReaderStream, StreamReader};
use tonic::{Status, Streaming};

use super::{
    GatewayClient,
    Generation::{V0, V1},
};
use crate::{
    backend::openshell::wire::{self, PolicyEndpoint, v0, v1},
    net::Stream,
};

/// How a sandbox is addressed: by id in most of 0.0, and by name in 0.1.
#[derive(Clone, Debug)]
pub struct SandboxHandle {
    pub id: String,
    pub name: String,
}

const PAGE: u16 = 100;
/// Covers all that a sandbox logs before the watch begins.
const LOG_TAIL: u32 = 1000;

impl GatewayClient {
    fn workspace(&self) -> String {
        self.settings.workspace.clone()
    }

    fn scope(&self) -> Option<v1::WorkspaceSelector> {
        Some(v1::WorkspaceSelector { workspace: self.workspace() })
    }

    pub async fn create(
        &self,
        name: &str,
        labels: BTreeMap<String, String>,
        mut spec: wire::SandboxSpec,
    ) -> Result<SandboxHandle, Status> {
        const METHOD: &str = "CreateSandbox";
        if self.generation == V1 {
            spec.policy
                .iter_mut()
                .flat_map(wire::SandboxPolicy::endpoints_mut)
                .for_each(PolicyEndpoint::words_to_numbers);
        }
        let (spec, name) = (Some(spec), name.to_owned());
        let created: wire::SandboxResponse = match self.generation {
            V0 => {
                self.transport
                    .call(METHOD, v0::CreateSandboxRequest { spec, name, labels, workspace: self.workspace() })
                    .await
            }
            V1 => {
                self.transport
                    .call(METHOD, v1::CreateSandboxRequest { spec, name, labels, workspace_scope: self.scope() })
                    .await
            }
        }?;
        let metadata = created.sandbox.and_then(|sandbox| sandbox.metadata);
        metadata
            .map(|found| SandboxHandle { id: found.id, name: found.name })
            .ok_or_else(|| Status::internal("no sandbox in its answer"))
    }

    /// Fails with `NotFound` once the sandbox is gone.
    pub async fn look_up(&self, name: &str) -> Result<(), Status> {
        const METHOD: &str = "GetSandbox";
        let name = name.to_owned();
        match self.generation {
            V0 => self.transport.call(METHOD, v0::GetSandboxRequest { name, workspace: self.workspace() }).await,
            V1 => self.transport.call(METHOD, v1::GetSandboxRequest { name, workspace_scope: self.scope() }).await,
        }
    }

    /// Only begins the deletion.
    pub async fn delete(&self, name: &str) -> Result<(), Status> {
        const METHOD: &str = "DeleteSandbox";
        let name = name.to_owned();
        match self.generation {
            V0 => self.transport.call(METHOD, v0::DeleteSandboxRequest { name, workspace: self.workspace() }).await,
            V1 => self.transport.call(METHOD, v1::DeleteSandboxRequest { name, workspace_scope: self.scope() }).await,
        }
    }

    pub async fn list(&self, selector: &str) -> Result<Vec<wire::Sandbox>, Status> {
        const METHOD: &str = "ListSandboxes";
        const MOST_PAGES: usize = 1000;
        let (mut all, mut page_token) = (Vec::new(), String::new());
        for _ in 0..MOST_PAGES {
            let label_selector = selector.to_owned();
            let (sandboxes, more) = match self.generation {
                V0 => {
                    let (limit, offset) = (PAGE.into(), all.len() as u32);
                    let request =
                        v0::ListSandboxesRequest { limit, offset, label_selector, workspace: self.workspace() };
                    let v0::ListSandboxesResponse { sandboxes } = self.transport.call(METHOD, request).await?;
                    let full = sandboxes.len() >= PAGE.into();
                    (sandboxes, full)
                }
                V1 => {
                    let (page_size, workspace_scope) = (PAGE.into(), self.scope());
                    let request = v1::ListSandboxesRequest { page_size, page_token, label_selector, workspace_scope };
                    let page: v1::ListSandboxesResponse = self.transport.call(METHOD, request).await?;
                    page_token = page.next_page_token;
                    (page.sandboxes, !page_token.is_empty())
                }
            };
            all.extend(sandboxes);
            if !more {
                break;
            }
        }
        Ok(all)
    }

    /// The policy that is in force, and where it comes from.
    pub async fn config(&self, sandbox: &SandboxHandle) -> Result<wire::GetSandboxConfigResponse, Status> {
        const METHOD: &str = "GetSandboxConfig";
        let SandboxHandle { id, name } = sandbox.clone();
        let mut config: wire::GetSandboxConfigResponse = match self.generation {
            V0 => return self.transport.call(METHOD, v0::GetSandboxConfigRequest { sandbox_id: id }).await,
            V1 => {
                self.transport.call(METHOD, v1::GetSandboxConfigRequest { name, workspace_scope: self.scope() }).await?
            }
        };
        config
            .policy
            .iter_mut()
            .flat_map(wire::SandboxPolicy::endpoints_mut)
            .for_each(PolicyEndpoint::numbers_to_words);
        Ok(config)
    }

    /// Follows the sandbox's state and its log.
    pub async fn watch(&self, sandbox: &SandboxHandle) -> Result<Streaming<wire::SandboxStreamEvent>, Status> {
        const METHOD: &str = "WatchSandbox";
        let SandboxHandle { id, name: sandbox } = sandbox.clone();
        let (follow_status, follow_logs, log_tail_lines, workspace_scope) = (true, true, LOG_TAIL, self.scope());
        match self.generation {
            V0 => {
                self.transport
                    .receive(METHOD, v0::WatchSandboxRequest { id, follow_status, follow_logs, log_tail_lines })
                    .await
            }
            V1 => {
                let request =
                    v1::WatchSandboxRequest { sandbox, follow_status, follow_logs, log_tail_lines, workspace_scope };
                self.transport.receive(METHOD, request).await
            }
        }
    }

    /// Runs a bash script under the sandbox's policy. It goes in as input, since a gateway logs command lines.
    pub async fn run(
        &self,
        sandbox: &SandboxHandle,
        script: String,
    ) -> Result<Streaming<wire::ExecSandboxEvent>, Status> {
        const METHOD: &str = "ExecSandbox";
        let SandboxHandle { id: sandbox_id, name: sandbox } = sandbox.clone();
        let (command, stdin) = (vec!["bash".into()], script.into());
        match self.generation {
            V0 => self.transport.receive(METHOD, v0::ExecSandboxRequest { sandbox_id, command, stdin }).await,
            V1 => {
                self.transport
                    .receive(METHOD, v1::ExecSandboxRequest { sandbox, command, stdin, workspace_scope: self.scope() })
                    .await
            }
        }
    }

    /// Connects to a loopback address inside the sandbox. A refusal shows when the stream is read.
    pub async fn tunnel(
        &self,
        sandbox: &SandboxHandle,
        address: Ipv4Addr,
        port: u16,
    ) -> Result<Box<dyn Stream>, Status> {
        const METHOD: &str = "ForwardTcp";
        const BUFFER: usize = 64 << 10;
        // A token carries only three connections at once, so each gets its own.
        let authorization_token = self.session(sandbox).await?;
        let SandboxHandle { id: sandbox_id, name: sandbox } = sandbox.clone();
        let tcp = Some(wire::TcpRelayTarget { host: address.to_string(), port: port.into() });
        let (writer, written) = tokio::io::duplex(BUFFER);
        let outgoing = ReaderStream::with_capacity(written, BUFFER).filter_map(|chunk| std::future::ready(chunk.ok()));
        let incoming = match self.generation {
            V0 => {
                let init = Some(v0::TcpForwardInit { sandbox_id, tcp, authorization_token });
                let first = stream::iter([v0::TcpForwardFrame { init, data: Bytes::new() }]);
                let frames = first.chain(outgoing.map(|data| v0::TcpForwardFrame { init: None, data }));
                self.transport.exchange(METHOD, frames).await?.map_ok(|frame: v0::TcpForwardFrame| frame.data).boxed()
            }
            V1 => {
                let init = Some(v1::TcpForwardInit { sandbox, workspace: self.workspace(), tcp, authorization_token });
                let first = stream::iter([v1::TcpForwardFrame { init, data: Bytes::new() }]);
                let frames = first.chain(outgoing.map(|data| v1::TcpForwardFrame { init: None, data }));
                self.transport.exchange(METHOD, frames).await?.map_ok(|frame: v1::TcpForwardFrame| frame.data).boxed()
            }
        };
        let broken = |status: Status| io::Error::other(format!("the gateway's tunnel broke: {}", status.message()));
        Ok(Box::new(tokio::io::join(StreamReader::new(incoming.map_err(broken)), writer)))
    }

    async fn session(&self, sandbox: &SandboxHandle) -> Result<String, Status> {
        const METHOD: &str = "CreateSshSession";
        let SandboxHandle { id: sandbox_id, name: sandbox } = sandbox.clone();
        let session: wire::CreateSshSessionResponse = match self.generation {
            V0 => self.transport.call(METHOD, v0::CreateSshSessionRequest { sandbox_id }).await,
            V1 => {
                self.transport
                    .call(METHOD, v1::CreateSshSessionRequest { sandbox, workspace_scope: self.scope() })
                    .await
            }
        }?;
        Ok(session.token)
    }
}
