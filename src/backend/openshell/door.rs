//! The port on this machine at which one sandbox reaches its witness.

use std::{io, net::Ipv4Addr, sync::Arc};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use super::{
    gateway::{GatewayClient, SandboxHandle},
    process::RemoteScript,
    script,
};
use crate::{
    backend::{openshell::OpenShellError, port::Port},
    digest,
    model::WitnessAddress,
    net,
    witness::Witness,
};

/// What a sandbox calls the machine that its gateway runs on.
const GATEWAY_HOST: &str = "host.openshell.internal";
/// Others can reach the port, so what they can hold open is bounded.
const MOST_GREETINGS: usize = 256;

pub struct WitnessPort {
    pub host: String,
    pub port: u16,
    /// Whether the sandbox must get through: the plan named this address, or it is known to be this machine's.
    pub expected: bool,
    listeners: Vec<TcpListener>,
}

impl WitnessPort {
    /// Takes a port, which the policy has to name before the sandbox exists. `None` if nothing leads back here.
    pub async fn reserve(
        way: Option<&WitnessAddress>,
        gateway: &GatewayClient,
    ) -> Result<Option<Self>, OpenShellError> {
        let (host, port) = match way {
            Some(WitnessAddress { host, port }) => (host.as_str(), *port),
            None if gateway.settings.is_loopback() => (GATEWAY_HOST, 0),
            None => return Ok(None),
        };
        // Docker Desktop delivers the gateway's host to loopback. For Docker on Linux, `knock` adds the bridge.
        let address =
            if host == GATEWAY_HOST { Ipv4Addr::LOCALHOST } else { host.parse().unwrap_or(Ipv4Addr::UNSPECIFIED) };
        let bound = match TcpListener::bind((address, port)).await {
            // The address is forwarded here, and as with a name, nothing says to which interface.
            Err(error) if error.kind() == io::ErrorKind::AddrNotAvailable => {
                TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await
            }
            bound => bound,
        };
        let (address, listener) =
            bound.and_then(|listener| Ok((listener.local_addr()?, listener))).map_err(cannot_listen)?;
        let expected = way.is_some() || gateway.shares_docker;
        Ok(Some(Self { host: host.to_owned(), port: address.port(), expected, listeners: vec![listener] }))
    }

    pub fn authority(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    /// Tries the way from inside the sandbox, before the agent runs. Gives what went wrong there, if anything did.
    ///
    /// Without this, an agent that cannot reach its tools would look like one that chose not to call them.
    pub async fn knock(
        &mut self,
        gateway: &Arc<GatewayClient>,
        sandbox: &SandboxHandle,
    ) -> Result<Option<String>, OpenShellError> {
        if self.host == GATEWAY_HOST {
            self.listen_on_bridge(&RemoteScript::ask(gateway, sandbox, script::address_of(GATEWAY_HOST)).await?)
                .await?;
        }
        let (path, answer) = (format!("/{}", digest::random_hex(8)), format!("HTTP/1.1 204 {}", digest::random_hex(8)));
        let greet = async {
            let mut greetings = JoinSet::new();
            loop {
                let stream = net::accept(&self.listeners).await;
                while greetings.try_join_next().is_some() {}
                if greetings.len() < MOST_GREETINGS {
                    greetings.spawn(greet(stream, path.clone(), answer.clone()));
                }
            }
        };
        tokio::select! {
            heard = RemoteScript::ask(gateway, sandbox, script::request(&self.host, self.port, &path)) => {
                let heard = heard?;
                let last = heard.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("no answer");
                Ok((!heard.contains(&answer)).then(|| last.trim().to_owned()))
            }
            never = greet => never,
        }
    }

    /// The image has a say in `addresses`, so only a private one is taken.
    async fn listen_on_bridge(&mut self, addresses: &str) -> Result<(), OpenShellError> {
        let Some(bridge) = addresses.lines().flat_map(str::parse).find(Ipv4Addr::is_private) else { return Ok(()) };
        match TcpListener::bind((bridge, self.port)).await {
            Ok(listener) => self.listeners.push(listener),
            Err(error) if error.kind() == io::ErrorKind::AddrNotAvailable => {}
            Err(error) => return Err(cannot_listen(error)),
        }
        Ok(())
    }

    pub fn open(self, witness: &Arc<Witness>) -> Port {
        Port::open(self.listeners, witness)
    }
}

async fn greet(mut stream: TcpStream, path: String, answer: String) -> io::Result<()> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") && head.len() < 4096 {
        head.push(stream.read_u8().await?);
    }
    if String::from_utf8_lossy(&head).contains(&path) {
        stream.write_all(format!("{answer}\r\nConnection: close\r\n\r\n").as_bytes()).await?;
    }
    Ok(())
}

fn cannot_listen(error: io::Error) -> OpenShellError {
    OpenShellError::CannotListen(Arc::new(error))
}
