//! Running a command in a pod, as `kubectl exec` does.
//!
//! The API server carries it over a WebSocket, on which the first byte of each message names a channel. So a pod opens
//! no port, and nothing that it sends is in the cluster's logs.

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{SinkExt, StreamExt};
use http::{Method, header};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, DuplexStream},
    task::JoinHandle,
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, protocol::Role},
};

use super::{
    client::{ClusterClient, Resource},
    error::ClusterError,
    manifest::CONTAINER,
};
use crate::{digest::random_hex, redact};

const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const BUFFER: usize = 256 << 10;
/// How much of the end of standard error is kept.
const KEPT: usize = 4 << 10;

pub struct PodCommand {
    /// Its standard input and output. Dropping it closes them.
    pub stream: DuplexStream,
    /// Resolves when it has ended, with the last of what it and the cluster said about that.
    pub last_words: JoinHandle<String>,
}

impl PodCommand {
    pub async fn start(client: &ClusterClient, pod: &str, command: &[&str]) -> Result<Self, ClusterError> {
        let mut query = vec![("container", CONTAINER), ("stdin", "true"), ("stdout", "true"), ("stderr", "true")];
        query.extend(command.iter().map(|word| ("command", *word)));
        let to = Resource { action: "run a command in a pod", path: &format!("pods/{pod}/exec"), query: &query };
        let upgrade = |request: reqwest::RequestBuilder| {
            request
                .header(header::CONNECTION, "Upgrade")
                .header(header::UPGRADE, "websocket")
                .header(header::SEC_WEBSOCKET_VERSION, "13")
                .header(header::SEC_WEBSOCKET_KEY, BASE64_STANDARD.encode(&random_hex(16)[..16]))
                .header(header::SEC_WEBSOCKET_PROTOCOL, "v4.channel.k8s.io")
        };
        let answer = client.send(Method::GET, &to, upgrade).await?;
        let socket = answer.upgrade().await.map_err(|error| client.unreachable(error))?;
        let (stream, far_end) = tokio::io::duplex(BUFFER);
        let socket = WebSocketStream::from_raw_socket(socket, Role::Client, None).await;
        Ok(Self { stream, last_words: tokio::spawn(carry(socket, far_end, pod.to_owned())) })
    }
}

async fn carry(socket: WebSocketStream<reqwest::Upgraded>, stream: DuplexStream, pod: String) -> String {
    let ((mut to_pod, mut from_pod), (mut input, mut output)) = (socket.split(), tokio::io::split(stream));
    let mut said = Vec::new();
    let send = async {
        loop {
            let mut message = Vec::with_capacity(BUFFER);
            message.push(STDIN);
            let is_open = input.read_buf(&mut message).await.is_ok_and(|read| read > 0);
            if !is_open || to_pod.send(Message::binary(message)).await.is_err() {
                break;
            }
        }
    };
    let receive = async {
        while let Some(Ok(message)) = from_pod.next().await {
            let Message::Binary(message) = message else { continue };
            match message.split_first() {
                Some((&STDOUT, bytes)) if output.write_all(bytes).await.is_err() => break,
                Some((&STDOUT, _) | (_, [])) | None => {}
                Some((_, bytes)) => {
                    tracing::debug!(pod, "{}", String::from_utf8_lossy(bytes));
                    said.extend(bytes);
                    said.drain(..said.len().saturating_sub(KEPT));
                }
            }
        }
    };
    tokio::select! {
        () = send => {}
        () = receive => {}
    }
    redact::last_lines(&String::from_utf8_lossy(&said), 8).join("\n")
}
