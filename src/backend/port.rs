//! A witness on a port of this machine. Others can reach it too, so each request must carry the sandbox's token.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    net,
    witness::{Peer, Witness},
};

/// Dropping it closes the listeners and every connection.
pub struct Port {
    used: Arc<AtomicBool>,
    serving: AbortOnDropHandle<()>,
}

impl Port {
    /// The witness bounds its connections itself, and records a flood as evidence.
    pub fn open(listeners: Vec<TcpListener>, witness: &Arc<Witness>) -> Self {
        let used = Arc::<AtomicBool>::default();
        let (witness, ever_used) = (witness.clone(), used.clone());
        let serving = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let stream = net::accept(&listeners).await;
                ever_used.store(true, Ordering::Relaxed);
                while connections.try_join_next().is_some() {}
                connections.spawn(witness.clone().serve(Box::new(stream), Peer::default()));
            }
        });
        Self { used, serving: AbortOnDropHandle::new(serving) }
    }

    /// Whether anything has come through, which shows that no firewall is in the way.
    pub fn was_used(&self) -> bool {
        self.used.load(Ordering::Relaxed)
    }

    /// Returns once the port is free.
    pub async fn close(self) {
        self.serving.abort();
        let _cancelled = self.serving.await;
    }
}
