//! Messages over a stream of bytes: two lengths, some JSON, and a *tail* of plain bytes.

use std::{io, time::Duration};

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    sync::mpsc,
    time::timeout,
};

/// An empty message is sent after this long without another, so that silence means that the other end is gone.
const BEAT: Duration = Duration::from_secs(5);
const SILENCE: Duration = Duration::from_secs(45);

/// Sends in order, without waiting. What is sent after the stream has ended is lost, which its reader finds out.
#[derive(Clone)]
pub struct WireSender(mpsc::UnboundedSender<(Vec<u8>, Bytes)>);

impl WireSender {
    /// The stream is closed when the last clone is dropped.
    pub fn new(mut stream: impl AsyncWrite + Unpin + Send + 'static) -> Self {
        let (sender, mut waiting) = mpsc::unbounded_channel::<(Vec<u8>, Bytes)>();
        tokio::spawn(async move {
            while let Some((json, tail)) = timeout(BEAT, waiting.recv()).await.unwrap_or(Some(Default::default())) {
                let lengths = [json.len(), tail.len()].map(|length| (length as u64).to_be_bytes());
                stream.write_all(&[lengths.as_flattened(), &json, &tail].concat()).await?;
                stream.flush().await?;
            }
            stream.shutdown().await
        });
        Self(sender)
    }

    pub fn send(&self, message: &impl Serialize) {
        self.send_with(message, Bytes::new());
    }

    pub fn send_with(&self, message: &impl Serialize, tail: Bytes) {
        _ = self.0.send((json(message), tail));
    }
}

pub fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("Gauntlet's own types serialise")
}

pub struct WireReader<R>(BufReader<R>);

impl<R: AsyncRead + Unpin> WireReader<R> {
    pub fn new(stream: R) -> Self {
        Self(BufReader::with_capacity(64 << 10, stream))
    }

    pub async fn next<T: DeserializeOwned>(&mut self) -> io::Result<(T, Bytes)> {
        loop {
            let lengths: [u8; 16] = self.read(16).await?.try_into().expect("it reads what it is asked for");
            let [json, tail] = [0, 1].map(|which| u64::from_be_bytes(lengths.as_chunks().0[which]));
            let (json, tail) = (self.read(json).await?, self.read(tail).await?);
            if !json.is_empty() {
                return Ok((serde_json::from_slice(&json)?, tail.into()));
            }
        }
    }

    async fn read(&mut self, length: u64) -> io::Result<Vec<u8>> {
        let (mut bytes, mut rest) = (Vec::new(), (&mut self.0).take(length));
        while rest.limit() > 0 {
            if timeout(SILENCE, rest.read_buf(&mut bytes)).await?? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(bytes)
    }
}
