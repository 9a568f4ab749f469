//! One go at a cell: a pod leads it, and idle pods help with a round of trials if that shortens it.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use tokio::{sync::mpsc, time};

use super::{
    deck::Deck,
    message::{CellResult, SeatId, SeatNews},
    remote_cell::RemoteCell,
    roster::PodSeat,
};
use crate::{agent::Hand, digest::Digest};

/// How often help is considered.
const TICK: Duration = Duration::from_millis(100);
/// For pods to give what they have, after an interrupt.
const WINDING_UP: Duration = Duration::from_secs(3);

pub struct Pass<'a, 'c> {
    cell: &'c mut RemoteCell<'a>,
    leader: SeatId,
    takers: HashMap<SeatId, Taker<'a>>,
    sender: mpsc::UnboundedSender<(SeatId, SeatNews)>,
    news: mpsc::UnboundedReceiver<(SeatId, SeatNews)>,
    began: Instant,
    /// With when it was offered.
    deck: Option<(Deck, Instant)>,
    /// How long the leader took to come to its first round.
    setup: Option<Duration>,
    /// Whether a helper has drawn trials. Then no pod's own outcome has seen them all.
    is_shared: bool,
    /// Trials that have ended, and all of them.
    progress: (u64, u64),
}

struct Taker<'a> {
    seat: PodSeat<'a>,
    since: Instant,
    has_drawn: bool,
}

impl<'a, 'c> Pass<'a, 'c> {
    pub fn new(cell: &'c mut RemoteCell<'a>, seat: PodSeat<'a>) -> Self {
        let ((sender, news), takers, began) = (mpsc::unbounded_channel(), HashMap::new(), Instant::now());
        let (deck, setup, is_shared, progress) = Default::default();
        let mut pass = Self { cell, leader: seat.id, takers, sender, news, began, deck, setup, is_shared, progress };
        pass.assign(seat);
        pass
    }

    /// The cell's result, if the leader ran it to its end alone.
    pub async fn run(mut self) -> Option<CellResult> {
        let stopping = self.cell.subject.stopping.clone();
        if let Some(result) = stopping.run_until_cancelled(self.attend()).await {
            return result;
        }
        self.deck = None;
        self.takers.values().for_each(|taker| taker.seat.stop());
        time::timeout(WINDING_UP, self.attend()).await.ok()?
    }

    async fn attend(&mut self) -> Option<CellResult> {
        let mut ticks = time::interval(TICK);
        ticks.set_missed_tick_behavior(time::MissedTickBehavior::Delay);
        // A helper that has drawn nothing has nothing to give.
        while self.takers.iter().any(|(id, taker)| *id == self.leader || taker.has_drawn) {
            tokio::select! {
                Some((seat, news)) = self.news.recv() => {
                    if let Some(result) = self.hear(seat, news) {
                        return Some(result);
                    }
                }
                _ = ticks.tick(), if self.deck.is_some() => while self.recruit().is_some() {},
            }
        }
        None
    }

    fn assign(&mut self, seat: PodSeat<'a>) {
        let is_helping = seat.id != self.leader;
        tracing::debug!(cell = self.cell.node.id, pod = seat.link.pod, is_helping, "a pod takes a cell");
        seat.assign(self.cell.assignment(is_helping), self.sender.clone());
        self.takers.insert(seat.id, Taker { seat, since: Instant::now(), has_drawn: false });
    }

    fn recruit(&mut self) -> Option<()> {
        let ((deck, offered), fleet) = (self.deck.as_ref()?, self.cell.fleet);
        let coming = self.takers.values().filter(|taker| !taker.has_drawn).count();
        let is_new = self.is_shared || !self.cell.shared.contains(&deck.round);
        (is_new && deck.wants_help(offered.elapsed(), self.setup?, coming)).then_some(())?;
        self.assign(fleet.roster.idle_seat(fleet.cost(&self.cell.node.id))?);
        Some(())
    }

    fn hear(&mut self, seat: SeatId, news: SeatNews) -> Option<CellResult> {
        let link = self.takers.get(&seat)?.seat.link.clone();
        match news {
            SeatNews::Records(ticket, records) => {
                let history = self.cell.subject.history.clone();
                history.adopt(&records);
                self.cell.records.extend(records);
                tokio::spawn(async move {
                    history.saved_if_worthwhile(Duration::ZERO).await;
                    link.answer(ticket, &());
                });
            }
            SeatNews::Offer(round, hands) => {
                self.setup.get_or_insert(self.began.elapsed());
                self.deck = Some((Deck::new(round, hands), Instant::now()));
            }
            SeatNews::Draw(ticket, round) => link.answer(ticket, &self.draw(seat, round)),
            SeatNews::Advanced { done, total } => {
                self.progress = if self.is_shared { ((self.progress.0 + 1).min(total), total) } else { (done, total) };
                self.cell.subject.advanced(self.progress.0, self.progress.1);
            }
            SeatNews::Finished(result) => {
                let has_drawn = self.leave(seat);
                if seat == self.leader && !self.is_shared {
                    return Some(*result);
                }
                // A helper that could not even begin would be asked again and again.
                self.setup.take_if(|_| !has_drawn);
            }
            SeatNews::Lost => _ = self.leave(seat),
        }
        None
    }

    fn draw(&mut self, seat: SeatId, round: Digest) -> Option<(Hand, usize)> {
        let drawn = self.deck.as_mut().filter(|(deck, _)| deck.round == round)?.0.draw()?;
        self.takers.get_mut(&seat)?.has_drawn = true;
        if seat != self.leader {
            self.is_shared = true;
            self.cell.shared.insert(round);
        }
        Some(drawn)
    }

    /// Returns whether it had drawn any trial.
    fn leave(&mut self, seat: SeatId) -> bool {
        let Some(Taker { since, has_drawn, .. }) = self.takers.remove(&seat) else { return false };
        self.cell.took += since.elapsed();
        has_drawn
    }
}
