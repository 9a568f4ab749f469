//! The witness's port on Docker's bridge. Every container can reach it, so requests must carry the sandbox's token.

use std::{
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::task::AbortOnDropHandle;

use super::Error;
use crate::witness::{Access, Peer, Witness};

pub struct Door {
    pub access: Access,
    used: Arc<AtomicBool>,
    _serving: AbortOnDropHandle<()>,
}

impl Door {
    pub async fn open(address: Ipv4Addr, witness: &Arc<Witness>) -> Result<Self, Error> {
        let failed = |error| Error(format!("the witness cannot listen on Docker's bridge, {address}: {error}"));
        let listener = TcpListener::bind((address, 0)).await.map_err(failed)?;
        let authority = listener.local_addr().map_err(failed)?.to_string();
        let used = Arc::<AtomicBool>::default();
        let serving = tokio::spawn(serve(listener, witness.clone(), used.clone()));
        let access = Access { authority, token: true, proxy: true, files_dir: "/run/gauntlet".into() };
        Ok(Self { access, used, _serving: AbortOnDropHandle::new(serving) })
    }

    /// Whether anything has come through, which shows that no firewall is in the way.
    pub fn was_used(&self) -> bool {
        self.used.load(Ordering::Relaxed)
    }
}

/// The witness bounds its connections itself, and records a flood as evidence.
async fn serve(listener: TcpListener, witness: Arc<Witness>, used: Arc<AtomicBool>) {
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        match listener.accept().await {
            Ok((stream, _)) => {
                used.store(true, Ordering::Relaxed);
                let _ = stream.set_nodelay(true);
                connections.spawn(witness.clone().serve(Box::new(stream), Peer::default()));
            }
            // Out of descriptors, for now.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}
