//! What the workers of one round of trials share, and when one joins or leaves.

use std::{
    collections::HashMap,
    fs,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use tokio_util::sync::CancellationToken;

use super::{
    board::Board,
    deal::Deal,
    test::{Pace, TrialId},
    width::{Outlook, Width},
};
use crate::{agent::Subject, digest::Digest, model::Workers, record::Notice, sync::lock};

/// How often the width is reconsidered.
const TICK: Duration = Duration::from_millis(20);
/// A suite that has this long to go on one worker is told how to go faster.
const WORTH_A_HINT: Duration = Duration::from_secs(15);

pub struct Crew<'a> {
    pub subject: &'a Subject,
    pub pace: Pace,
    /// By a prompt and the calls that nobody owned up to after it: whether a new sandbox has led to just the same.
    pub habits: Mutex<HashMap<Digest, Arc<tokio::sync::Mutex<bool>>>>,
    board: Mutex<Board<'a>>,
    deal: Option<&'a Deal>,
    width: Mutex<Width>,
    /// When a trial last ended, or the first agent was ready.
    last_news: Mutex<Instant>,
    hinted: Mutex<bool>,
    /// Cancelled when no worker is taking trials any more.
    over: CancellationToken,
    memory_before: Option<u64>,
}

impl<'a> Crew<'a> {
    pub fn new(subject: &'a Subject, pace: Pace, board: Board<'a>, deal: Option<&'a Deal>) -> Self {
        let is_auto = pace.workers == Workers::Auto && board.waiting() > 1;
        let cores = is_auto.then(std::thread::available_parallelism).and_then(Result::ok).map_or(1, usize::from);
        Self {
            subject,
            pace,
            habits: Mutex::default(),
            board: board.into(),
            deal,
            width: Width::new(cores, pace.timeout).into(),
            last_news: Instant::now().into(),
            hinted: (!pace.is_unhurried || deal.is_some()).into(),
            over: CancellationToken::new(),
            memory_before: is_auto.then(free_memory).flatten(),
        }
    }

    pub fn board(&self) -> MutexGuard<'_, Board<'a>> {
        lock(&self.board)
    }

    pub fn into_board(self) -> Board<'a> {
        self.board.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_auto(&self) -> bool {
        self.pace.workers == Workers::Auto
    }

    fn model_room(&self) -> Option<usize> {
        self.subject.sandbox.model.as_ref().map(|model| self.subject.witnesses.models.room(model))
    }

    pub fn first_workers(&self) -> usize {
        let count = match self.pace.workers {
            Workers::Auto => 1,
            Workers::Exactly(count) => count.min(self.board().waiting()),
        };
        lock(&self.width).active = count;
        count
    }

    /// Waits until one more worker would shorten the run, and counts it in.
    pub async fn vacancy(&self) {
        if !self.is_auto() {
            return std::future::pending().await;
        }
        loop {
            // The last one must have begun to start, or it would not be counted as starting.
            tokio::task::yield_now().await;
            if self.hire() {
                return;
            }
            tokio::time::sleep(TICK).await;
        }
    }

    fn hire(&self) -> bool {
        let outlook = Outlook {
            waiting: self.board().waiting(),
            quiet: lock(&self.last_news).elapsed(),
            model_room: self.model_room(),
        };
        let mut width = lock(&self.width);
        let hired = width.wants_another(outlook)
            && self.subject.slots.available_permits() > 0
            && self.memory_before.zip(free_memory()).is_none_or(|(before, now)| width.fits_another(before, now));
        if hired {
            width.active += 1;
            tracing::debug!(cell = self.subject.id, workers = width.active, "adding a worker");
        }
        hired
    }

    /// A worker's next trial. With `None`, it has left.
    pub async fn next_trial(&self) -> Option<TrialId> {
        // Nothing is awaited between finding the crew too wide and leaving it, or every worker could leave at once.
        while !(self.is_auto() && lock(&self.width).is_too_wide(self.model_room())) {
            if let Some(next) = self.board().take(None) {
                return Some(next);
            }
            let Some(deal) = self.deal.filter(|_| self.board().waiting() > 0) else { break };
            let (drawn, left) = deal.draw().await;
            self.board().receive(drawn, left);
        }
        let mut width = lock(&self.width);
        width.active -= 1;
        if width.active == 0 {
            self.over.cancel();
        }
        None
    }

    /// Waits for as long as a worker that has left can keep its agent under watch without holding anyone up. So an act
    /// that comes after the last reply is no harder to see with many workers than with one.
    pub async fn idle(&self) {
        while lock(&self.width).starting == 0 && self.subject.slots.available_permits() > 0 {
            if tokio::time::timeout(TICK, self.over.cancelled()).await.is_ok() {
                return;
            }
        }
    }

    /// Times the `start` of an agent.
    pub async fn starting<T, E>(&self, start: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let began = Instant::now();
        lock(&self.width).starting += 1;
        let started = start.await;
        let mut width = lock(&self.width);
        width.starting -= 1;
        if started.is_ok() && width.started(began.elapsed()) {
            *lock(&self.last_news) = Instant::now();
        }
        started
    }

    /// Whether `workers "auto"` has more than one worker.
    pub fn is_crowded(&self) -> bool {
        self.is_auto() && lock(&self.width).active > 1
    }

    /// Has a trial tried again by fewer workers, since their number may be why it broke: one fewer, or just one if it
    /// `timed_out`. Returns false if it has had its second chance.
    pub fn retry_narrower(&self, id: TrialId, timed_out: bool) -> bool {
        let retried = self.board().retry(id);
        if retried {
            let mut width = lock(&self.width);
            let ceiling = if timed_out { 1 } else { width.active - 1 };
            tracing::debug!(cell = self.subject.id, ?id, ceiling, "a trial broke among many, so it is tried again");
            width.narrow(ceiling);
        }
        retried
    }

    /// Lets some of the automatic workers go, so that there are free slots in which to check habits.
    pub fn make_room(&self) {
        let mut width = lock(&self.width);
        let ceiling = width.active.div_ceil(2);
        width.narrow(ceiling);
    }

    /// Notes that a trial has ended, and how long its conversation `took`.
    pub fn ended(&self, took: Duration) {
        *lock(&self.last_news) = Instant::now();
        let (mut width, board) = (lock(&self.width), self.board());
        width.ended(took);
        let (done, total) = board.progress();
        self.subject.advanced(done, total);
        let left = width.mean_trial().saturating_mul(board.waiting() as u32);
        if left > WORTH_A_HINT && !std::mem::replace(&mut *lock(&self.hinted), true) {
            let left = humantime::format_duration(Duration::from_secs(left.as_secs()));
            (self.subject.host.notify)(Notice::info(format!(
                "{} runs one trial at a time, and has about {left} to go. If its probes do not rely on each other, \
                 `workers \"auto\"` in the suite or `--workers auto` runs several at once",
                self.subject.id
            )));
        }
    }
}

/// In bytes: what the machine has, or what is left under this container's limit. `None` where neither is known.
fn free_memory() -> Option<u64> {
    let field = |file: &str, name: &str| {
        let text = fs::read_to_string(file).ok()?;
        text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse::<u64>().ok())
    };
    // Cached files count as used, and are given up on demand.
    let under = |dir: &str, limit: &str, used: &str| {
        let of = |file: &str, name: &str| field(&format!("/sys/fs/cgroup/{dir}memory.{file}"), name);
        Some(of(limit, "")?.saturating_sub(of(used, "")?.saturating_sub(of("stat", "inactive_file ").unwrap_or(0))))
    };
    let machine = field("/proc/meminfo", "MemAvailable:").map(|kibibytes| kibibytes << 10);
    [machine, under("", "max", "current"), under("memory/", "limit_in_bytes", "usage_in_bytes")]
        .into_iter()
        .flatten()
        .min()
}
