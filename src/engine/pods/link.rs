//! The user's machine's end of the connection to one pod.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use serde::Serialize;
use tokio::{
    io::AsyncRead,
    sync::{mpsc, oneshot},
};

use super::{
    fleet::Fleet,
    message::{FromPod, SeatId, SeatNews, Ticket, ToPod},
    wire::{WireReader, WireSender, json},
};
use crate::{llm::TurnEnding, model::Model, record::Notice, sync::lock};

type Listeners = HashMap<SeatId, mpsc::UnboundedSender<(SeatId, SeatNews)>>;

pub struct PodLink {
    pub pod: String,
    pub wire: WireSender,
    /// `None` once the link has ended.
    listeners: Mutex<Option<Listeners>>,
}

impl PodLink {
    pub fn new(pod: String, wire: WireSender) -> Arc<Self> {
        Arc::new(Self { pod, wire, listeners: Some(Listeners::new()).into() })
    }

    pub fn listen(&self, seat: SeatId, news: mpsc::UnboundedSender<(SeatId, SeatNews)>) {
        match &mut *lock(&self.listeners) {
            Some(listeners) => _ = listeners.insert(seat, news),
            None => _ = news.send((seat, SeatNews::Lost)),
        }
    }

    pub fn forget(&self, seat: SeatId) {
        lock(&self.listeners).iter_mut().for_each(|listeners| _ = listeners.remove(&seat));
    }

    /// Tells each of the pod's cells that it is gone.
    pub fn end(&self) {
        for (seat, news) in lock(&self.listeners).take().into_iter().flatten() {
            _ = news.send((seat, SeatNews::Lost));
        }
    }

    pub fn answer(&self, ticket: Ticket, value: &impl Serialize) {
        self.wire.send_with(&ToPod::Answer(ticket), json(value).into());
    }

    /// Answers the pod until the connection ends.
    pub async fn serve(self: &Arc<Self>, fleet: &Arc<Fleet>, mut reader: WireReader<impl AsyncRead + Unpin>) {
        // Dropping one gives up its call's place, so a pod that is lost holds no other pod up.
        let mut calls: HashMap<Ticket, oneshot::Sender<Option<TurnEnding>>> = HashMap::new();
        while let Ok((message, _)) = reader.next().await {
            match message {
                FromPod::Ready(_) => {}
                FromPod::Seat(seat, news) => self.route(seat, news),
                FromPod::Fetch { ticket, parcel, offset } => {
                    let (wire, fleet) = (self.wire.clone(), fleet.clone());
                    tokio::spawn(async move {
                        // The pod then finds the parcel cut short.
                        let bytes = fleet.read_parcel(parcel, offset).await.unwrap_or_default();
                        wire.send_with(&ToPod::Answer(ticket), bytes);
                    });
                }
                FromPod::Queue { ticket, upstream, concurrency } => {
                    let turnstile = fleet.models.turnstile(&Model { upstream, concurrency, ..Model::default() });
                    let ((leave, mut left), link) = (oneshot::channel(), self.clone());
                    calls.insert(ticket, leave);
                    tokio::spawn(async move {
                        let turn = tokio::select! {
                            turn = turnstile.pass() => turn,
                            _ = &mut left => return,
                        };
                        link.answer(ticket, &());
                        if let Ok(Some(how)) = left.await {
                            turn.end(how);
                        }
                    });
                }
                FromPod::Leave(ticket, how) => _ = calls.remove(&ticket).map(|leave| leave.send(how)),
                FromPod::Admit { ticket, cell, budget } => self.answer(ticket, &fleet.meter(cell).count(&budget)),
                FromPod::Charge { cell, usage, replayed } => fleet.meter(cell).charge(usage, replayed),
                FromPod::Info(text) => fleet.say_once(&text, Notice::Info),
                FromPod::Warning(text) => fleet.say_once(&text, Notice::Warning),
            }
        }
    }

    fn route(&self, seat: SeatId, news: SeatNews) {
        if let Some(listener) = lock(&self.listeners).as_ref().and_then(|listeners| listeners.get(&seat)) {
            _ = listener.send((seat, news));
        }
    }
}
