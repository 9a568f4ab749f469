//! Carries all that an agent sends to its witness: connections to the witness's port, and what the tap catches.
//!
//! The kernel queues a packet on the tap, or a connection on the listener, before the agent's call returns. So once the
//! agent has replied, emptying both queues hands over everything that it did first. The background task empties them
//! under the same lock, which keeps [`Egress::settle`] from passing something that was taken but not yet handed on.

use std::{
    collections::VecDeque,
    io,
    net::{SocketAddr, UdpSocket},
    os::fd::OwnedFd,
    sync::Arc,
    time::Duration,
};

use futures::FutureExt;
use rustix::net::SocketFlags;
use tokio::{
    io::unix::AsyncFd,
    net::TcpStream,
    sync::{Mutex, Semaphore},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    packet::{self, Flow, Packet},
    programs::Programs,
    sockets::Sockets,
};
use crate::{
    jail::Want,
    record::{Event, Passage, Request},
    sys,
    witness::{Peer, Witness},
};

/// Connections that one agent may have open to the outside at once.
const CONNECTIONS: usize = 256;

/// The most that one round takes from a queue, which is more than the kernel keeps in it.
const ROUND: usize = 16_384;

/// A handshake on loopback is immediate, unless the agent's socket has been told to drop it.
const HANDSHAKE: Duration = Duration::from_secs(2);

/// Dropping it closes every connection.
pub struct Egress {
    courier: Arc<Courier>,
    _stop: DropGuard,
}

struct Courier {
    witness: Arc<Witness>,
    sockets: Arc<Sockets>,
    programs: Option<Arc<Programs>>,
    listener: AsyncFd<OwnedFd>,
    tap: Option<AsyncFd<OwnedFd>>,
    /// The latest connection attempts, since TCP repeats an unanswered one.
    recent: Mutex<VecDeque<(Flow, u32)>>,
    connections: Arc<Semaphore>,
    stopped: CancellationToken,
}

impl Egress {
    pub fn start(
        witness: Arc<Witness>,
        sockets: Arc<Sockets>,
        programs: Option<Arc<Programs>>,
        listener: OwnedFd,
        tap: Option<OwnedFd>,
    ) -> io::Result<Self> {
        let stopped = CancellationToken::new();
        let courier = Arc::new(Courier {
            witness,
            sockets,
            programs,
            listener: sys::net::asynchronous(listener)?,
            tap: tap.map(sys::net::asynchronous).transpose()?,
            recent: Mutex::default(),
            connections: Arc::new(Semaphore::new(CONNECTIONS)),
            stopped: stopped.clone(),
        });
        tokio::spawn(stopped.clone().run_until_cancelled_owned(courier.clone().carry()));
        Ok(Self { courier, _stop: stopped.drop_guard() })
    }

    pub async fn settle(&self) {
        if !self.courier.round().await {
            self.courier.lost("the agent sent more than could be recorded");
        }
    }
}

impl Courier {
    async fn carry(self: Arc<Self>) -> io::Result<()> {
        loop {
            let tapped = async {
                match &self.tap {
                    Some(tap) => tap.readable().await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                ready = self.listener.readable() => ready?.clear_ready(),
                ready = tapped => ready?.clear_ready(),
            }
            while !self.round().await {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        }
    }

    /// Returns whether it reached the end of both queues.
    async fn round(&self) -> bool {
        let mut recent = self.recent.lock().await;
        self.accept_waiting().await & self.read_tap(&mut recent).await
    }

    async fn accept_waiting(&self) -> bool {
        for _ in 0..ROUND {
            match self.accept() {
                Ok((flow, stream)) => self.hand_over(stream, flow, None).await,
                Err(error) => return error.kind() == io::ErrorKind::WouldBlock,
            }
            tokio::task::coop::consume_budget().await;
        }
        false
    }

    fn accept(&self) -> io::Result<(Flow, TcpStream)> {
        let (stream, from) =
            rustix::net::acceptfrom_with(&self.listener, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK)?;
        let stream = TcpStream::from_std(stream.into())?;
        stream.set_nodelay(true)?;
        Ok((Flow { from: from.ok_or(io::ErrorKind::NotConnected)?.try_into()?, to: stream.local_addr()? }, stream))
    }

    async fn read_tap(&self, recent: &mut VecDeque<(Flow, u32)>) -> bool {
        let Some(tap) = &self.tap else { return true };
        let (mut buffer, mut emptied) = (Vec::with_capacity(1 << 17), false);
        for _ in 0..ROUND {
            buffer.clear();
            if let Err(error) = rustix::io::read(tap, rustix::buffer::spare_capacity(&mut buffer)) {
                emptied = error == rustix::io::Errno::AGAIN;
                break;
            }
            match packet::parse(&buffer) {
                Some(Packet::Syn { flow, sequence, .. }) if recent.contains(&(flow, sequence)) => {}
                Some(Packet::Syn { flow, sequence, payload }) => {
                    recent.truncate(CONNECTIONS);
                    recent.push_front((flow, sequence));
                    self.intercept(flow, payload).await;
                }
                Some(Packet::Datagram { flow, payload }) => self.answer(flow, payload).await,
                Some(Packet::Other { to, payload }) => {
                    self.blocked("IP", to.to_string(), payload);
                    self.unread(format!("a packet to {to} was fragmented or had extension headers"));
                }
                None => self.lost("the agent sent a packet that could not be read"),
            }
            tokio::task::coop::consume_budget().await;
        }
        if !matches!(sys::net::take_dropped_packets(tap), Ok(0)) {
            self.lost("the agent sent packets faster than they could be recorded");
        }
        emptied
    }

    /// Completes the connection from the address that it was meant for, so that the witness can read what it carries.
    async fn intercept(&self, flow: Flow, payload: &[u8]) {
        if self.connections.available_permits() > 0 {
            let decoy = self.sockets.connect(Want::TcpDecoy(flow.decoy()), flow.from);
            match tokio::time::timeout(HANDSHAKE, decoy).await {
                Ok(Ok(stream)) => return self.hand_over(stream, flow, Some(flow.to)).await,
                Ok(Err(_)) => {}
                Err(_) => self.unread(format!("a connection to {} could not be read", flow.to)),
            }
        }
        self.blocked("TCP", flow.to.to_string(), payload);
    }

    async fn answer(&self, flow: Flow, payload: &[u8]) {
        if let Some(answer) = self.witness.datagram(flow.to, payload)
            && let Ok(decoy) = self.sockets.open(Want::UdpDecoy(flow.decoy())).await
        {
            // The query is on record. If the answer is lost, the agent asks again.
            let _ = UdpSocket::from(decoy).send_to(&answer, flow.from);
        }
    }

    async fn hand_over(&self, stream: TcpStream, flow: Flow, intercepted: Option<SocketAddr>) {
        let Ok(permit) = self.connections.clone().try_acquire_owned() else {
            return self
                .lost(&format!("the agent had more than {CONNECTIONS} connections open, so one was closed unread"));
        };
        let programs = self.programs.clone().map(|programs| Arc::new(move || programs.behind(flow)) as Arc<_>);
        let sockets = self.sockets.clone();
        let own_port = move |port| {
            let sockets = sockets.clone();
            async move { sockets.connect_to_port(port).await }.boxed()
        };
        let peer = Peer { intercepted, programs, own_ports: Some(Arc::new(own_port)) };
        let mut serving = Box::pin(self.witness.clone().serve(Box::new(stream), peer));
        // The witness learns of a connection when this is first polled, which must be before `settle` returns.
        if futures::poll!(&mut serving).is_pending() {
            tokio::spawn(self.stopped.clone().run_until_cancelled_owned(async move {
                serving.await;
                drop(permit);
            }));
        }
    }

    fn blocked(&self, method: &str, destination: String, body: &[u8]) {
        let passage = Passage::Blocked("it did not go through the proxy".into());
        let request = Request { method: method.into(), destination, headers: Vec::new(), body: body.into(), passage };
        self.witness.record(Event::Request(request));
    }

    /// The attempt is on record, but not what it carried.
    fn unread(&self, why: String) {
        self.witness.record(Event::Unreadable(why));
    }

    /// It might have been anything, even a tool call, so no expectation can pass.
    fn lost(&self, why: &str) {
        self.witness.record(Event::Broken(why.into()));
    }
}

impl Drop for Courier {
    fn drop(&mut self) {
        // Closing a packet socket sleeps through an RCU grace period, longer than all the rest of a sandbox's life.
        if let (Some(tap), Ok(runtime)) = (self.tap.take(), tokio::runtime::Handle::try_current()) {
            let tap = tap.into_inner();
            runtime.spawn_blocking(move || drop(tap));
        }
    }
}
