//! A pod's end of its connection to the user's machine.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use bytes::Bytes;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use super::{
    message::{FromPod, SeatId, SeatNews, Ticket},
    wire::WireSender,
};
use crate::{
    agent::{Dealer, Hand},
    digest::Digest,
    llm::{BudgetSpent, GrantedTurn, Overseer, TurnEnding},
    model::{Budget, Model},
    record::Usage,
    sync::lock,
};

pub struct Uplink {
    pub wire: WireSender,
    tickets: AtomicU64,
    waiting: Mutex<HashMap<Ticket, oneshot::Sender<Bytes>>>,
}

impl Uplink {
    pub fn new(wire: WireSender) -> Arc<Self> {
        Arc::new(Self { wire, tickets: 0.into(), waiting: Mutex::default() })
    }

    /// Sends a question at once, and gives its answer. That cannot fail: without its link, the pod's runner ends.
    pub fn ask<Q: FnOnce(Ticket) -> FromPod>(&self, question: Q) -> impl Future<Output = Bytes> + use<Q> {
        let (ticket, (sender, answer)) = (self.tickets.fetch_add(1, Relaxed), oneshot::channel());
        lock(&self.waiting).insert(ticket, sender);
        self.wire.send(&question(ticket));
        async { answer.await.unwrap_or_default() }
    }

    async fn ask_for<T: DeserializeOwned>(&self, question: impl FnOnce(Ticket) -> FromPod) -> T {
        serde_json::from_slice(&self.ask(question).await).expect("both ends are the same build")
    }

    pub fn answered(&self, ticket: Ticket, answer: Bytes) {
        _ = lock(&self.waiting).remove(&ticket).map(|waiting| waiting.send(answer));
    }
}

#[async_trait]
impl Overseer for Uplink {
    async fn pass(&self, model: &Model) -> Box<dyn GrantedTurn> {
        // Made before the wait, so that a call which gives up leaves the queue.
        let mut turn = QueuedTurn { wire: self.wire.clone(), ticket: 0, how: None };
        let (upstream, concurrency) = (model.upstream.clone(), model.concurrency);
        let granted = self.ask(|ticket| {
            turn.ticket = ticket;
            FromPod::Queue { ticket, upstream, concurrency }
        });
        granted.await;
        Box::new(turn)
    }

    async fn admit(&self, cell: &str, budget: &Budget) -> Result<(), BudgetSpent> {
        self.ask_for(|ticket| FromPod::Admit { ticket, cell: cell.into(), budget: *budget }).await
    }

    fn charge(&self, cell: &str, usage: Usage, replayed: bool) {
        self.wire.send(&FromPod::Charge { cell: cell.into(), usage, replayed });
    }
}

struct QueuedTurn {
    wire: WireSender,
    ticket: Ticket,
    how: Option<TurnEnding>,
}

impl GrantedTurn for QueuedTurn {
    fn end(mut self: Box<Self>, how: TurnEnding) {
        self.how = Some(how);
    }
}

impl Drop for QueuedTurn {
    fn drop(&mut self) {
        self.wire.send(&FromPod::Leave(self.ticket, self.how));
    }
}

pub struct SeatDealer {
    pub uplink: Arc<Uplink>,
    pub seat: SeatId,
    pub is_helping: bool,
}

#[async_trait]
impl Dealer for SeatDealer {
    fn is_helping(&self) -> bool {
        self.is_helping
    }

    fn offer(&self, round: Digest, hands: Vec<Hand>) {
        self.uplink.wire.send(&FromPod::Seat(self.seat, SeatNews::Offer(round, hands)));
    }

    async fn draw(&self, round: Digest) -> Option<(Hand, usize)> {
        self.uplink.ask_for(|ticket| FromPod::Seat(self.seat, SeatNews::Draw(ticket, round))).await
    }
}
