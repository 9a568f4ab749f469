//! Sockets in the sandbox's network, made by its init and used from here with no relay between.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    os::fd::OwnedFd,
};

use serde::de::DeserializeOwned;
use tokio::{
    io::{Interest, unix::AsyncFd},
    net::{TcpSocket, TcpStream},
    sync::Mutex,
};

use crate::{
    jail::{SocketReply, SocketRequest, Want, channel},
    net::Stream,
    sys::net::asynchronous,
};

pub struct Sockets {
    channel: AsyncFd<OwnedFd>,
    /// The id of the last request. Holding the lock is having the channel.
    last: Mutex<u64>,
}

impl Sockets {
    pub fn new(channel: OwnedFd) -> io::Result<Self> {
        Ok(Self { channel: asynchronous(channel)?, last: Mutex::new(0) })
    }

    /// Connects to whatever listens on this port of the sandbox's loopback.
    pub async fn connect_to_port(&self, port: u16) -> io::Result<Box<dyn Stream>> {
        let stream = match self.connect(Want::Tcp { ipv6: false }, (Ipv4Addr::LOCALHOST, port).into()).await {
            Err(refused) if refused.kind() == io::ErrorKind::ConnectionRefused => {
                self.connect(Want::Tcp { ipv6: true }, (Ipv6Addr::LOCALHOST, port).into()).await.map_err(|_| refused)
            }
            other => other,
        };
        Ok(Box::new(stream?))
    }

    pub async fn connect(&self, want: Want, to: SocketAddr) -> io::Result<TcpStream> {
        let stream = TcpSocket::from_std_stream(self.open(want).await?.into()).connect(to).await?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    pub async fn open(&self, want: Want) -> io::Result<OwnedFd> {
        let mut last = self.last.lock().await;
        *last += 1;
        channel::send(&self.channel, &SocketRequest { id: *last, want }, &[])?;
        loop {
            let (reply, mut fds) = receive::<SocketReply>(&self.channel).await?.ok_or(io::ErrorKind::BrokenPipe)?;
            // Any other answers a caller that gave up waiting.
            if reply.id == *last {
                let errno = if reply.errno == 0 { libc::EMFILE } else { reply.errno };
                return fds.pop().ok_or_else(|| io::Error::from_raw_os_error(errno));
            }
        }
    }
}

pub async fn receive<T: DeserializeOwned>(channel: &AsyncFd<OwnedFd>) -> io::Result<Option<(T, Vec<OwnedFd>)>> {
    channel.async_io(Interest::READABLE, |channel| channel::receive(channel)).await
}
