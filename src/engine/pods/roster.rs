//! The pods that are at work, and which of them gets the next cell.

use std::sync::Arc;

use tokio::sync::{Mutex, mpsc, watch};

use super::{
    error::PodsError,
    link::PodLink,
    message::{Assignment, PodTraits, SeatId, SeatNews, ToPod},
};

pub struct Roster {
    pub state: watch::Sender<RosterState>,
    /// Cells in one pod at once.
    seats_each: usize,
    /// Cells get their seats in the order in which they asked, which is the costliest first.
    line: Mutex<()>,
}

#[derive(Default)]
pub struct RosterState {
    pub berths: Vec<Berth>,
    /// False while the first pods are starting, so that the quickest does not get every cell.
    pub is_open: bool,
    /// What all the pods are like, and so what the run's keys hold.
    pub traits: Option<PodTraits>,
    /// Why no more pods will come.
    pub failure: Option<PodsError>,
    last_seat: SeatId,
}

pub struct Berth {
    pub link: Arc<PodLink>,
    seats: usize,
    /// What the cells in those seats are expected to take together, in milliseconds.
    cost: u64,
}

/// A cell's place in one pod. Dropping it stops the cell there.
pub struct PodSeat<'a> {
    pub id: SeatId,
    pub link: Arc<PodLink>,
    cost: u64,
    roster: &'a Roster,
}

impl Roster {
    pub fn new(seats_each: usize) -> Self {
        Self { state: watch::Sender::default(), seats_each, line: Mutex::default() }
    }

    pub fn add(&self, link: Arc<PodLink>) {
        self.state.send_modify(|state| state.berths.push(Berth { link, seats: 0, cost: 0 }));
    }

    pub fn remove(&self, link: &Arc<PodLink>) {
        self.state.send_modify(|state| state.berths.retain(|berth| !Arc::ptr_eq(&berth.link, link)));
    }

    /// Waits for a seat, in the pod that has the least to do.
    pub async fn seat(&self, cost: u64) -> Result<PodSeat<'_>, PodsError> {
        let (_first, mut changes) = (self.line.lock().await, self.state.subscribe());
        loop {
            if let Some(failure) = &changes.borrow_and_update().failure {
                return Err(failure.clone());
            }
            if let Some(seat) = self.take(self.seats_each, cost) {
                return Ok(seat);
            }
            _ = changes.changed().await;
        }
    }

    /// A seat in a pod that has nothing to do, if no cell is waiting.
    pub fn idle_seat(&self, cost: u64) -> Option<PodSeat<'_>> {
        self.line.try_lock().ok().and_then(|_first| self.take(1, cost))
    }

    fn take(&self, fewer_than: usize, cost: u64) -> Option<PodSeat<'_>> {
        let mut seat = None;
        // Nobody waits for a seat to be taken, so nobody is woken.
        self.state.send_if_modified(|state| {
            let free = state.berths.iter_mut().filter(|berth| state.is_open && berth.seats < fewer_than);
            seat = free.min_by_key(|berth| (berth.cost, berth.seats)).map(|berth| {
                (berth.seats, berth.cost, state.last_seat) = (berth.seats + 1, berth.cost + cost, state.last_seat + 1);
                PodSeat { id: state.last_seat, link: berth.link.clone(), cost, roster: self }
            });
            false
        });
        seat
    }
}

impl PodSeat<'_> {
    /// Starts the cell. All that the pod says about it goes to `news`.
    pub fn assign(&self, assignment: Assignment, news: mpsc::UnboundedSender<(SeatId, SeatNews)>) {
        self.link.listen(self.id, news);
        self.link.wire.send(&ToPod::Assign(self.id, assignment.into()));
    }

    pub fn stop(&self) {
        self.link.wire.send(&ToPod::Stop(self.id));
    }
}

impl Drop for PodSeat<'_> {
    fn drop(&mut self) {
        self.stop();
        self.link.forget(self.id);
        self.roster.state.send_modify(|state| {
            if let Some(berth) = state.berths.iter_mut().find(|berth| Arc::ptr_eq(&berth.link, &self.link)) {
                (berth.seats, berth.cost) = (berth.seats - 1, berth.cost - self.cost);
            }
        });
    }
}
