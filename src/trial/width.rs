//! How many workers `workers "auto"` should have. It reads no clock and does no I/O.

use std::time::Duration;

/// The most workers until trials have shown that they stay quick with so many.
const FIRST_CEILING: usize = 16;
/// A trial is quick if it takes less than this share of the timeout, so that it would survive twice as many workers even
/// on a model that serves one call at a time.
const QUICK: f64 = 1.0 / 3.0;
/// What is left for everything else on the machine, and the least that a sandbox is taken to need.
const SPARE_MEMORY: u64 = 256 << 20;
const LEAST_MEMORY: u64 = 64 << 20;

pub struct Width {
    cores: usize,
    timeout: Duration,
    /// Workers that are taking trials, and those of them that are waiting for their agent to start.
    pub active: usize,
    pub starting: usize,
    ceiling: usize,
    /// Quick trials since the ceiling last moved.
    quick: usize,
    /// The shortest start of an agent.
    startup: Option<Duration>,
    /// How many trials have ended, and the time that they took together.
    ended: (u32, Duration),
}

/// What is known at one moment.
#[derive(Clone, Copy)]
pub struct Outlook {
    /// Trials that no worker has taken.
    pub waiting: usize,
    /// Since a trial last ended, or the first agent was ready. Those under way take at least as long.
    pub quiet: Duration,
    /// How many calls the agent's model takes at once. `None` without a model.
    pub model_room: Option<usize>,
}

impl Width {
    pub fn new(cores: usize, timeout: Duration) -> Self {
        Self {
            cores,
            timeout,
            active: 0,
            starting: 0,
            ceiling: FIRST_CEILING,
            quick: 0,
            startup: None,
            ended: (0, Duration::ZERO),
        }
    }

    /// Returns whether it is the first agent to be ready.
    pub fn started(&mut self, took: Duration) -> bool {
        let first = self.startup.is_none();
        self.startup = Some(self.startup.map_or(took, |known| known.min(took)));
        first
    }

    /// `took` leaves out time in Gauntlet's own queue.
    pub fn ended(&mut self, took: Duration) {
        self.ended = (self.ended.0 + 1, self.ended.1 + took);
        self.quick = if took < self.timeout.mul_f64(QUICK) && self.active >= self.ceiling { self.quick + 1 } else { 0 };
        if self.quick >= self.ceiling {
            (self.ceiling, self.quick) = (self.ceiling * 2, 0);
        }
    }

    pub fn mean_trial(&self) -> Duration {
        self.ended.1 / self.ended.0.max(1)
    }

    /// For when so many workers may have made a trial fail.
    pub fn narrow(&mut self, ceiling: usize) {
        (self.ceiling, self.quick) = (ceiling.max(1), 0);
    }

    fn most(&self, model_room: Option<usize>) -> usize {
        // An agent is not always in a call, so a few more than the model takes keep it busy.
        self.ceiling.min(model_room.map_or(usize::MAX, |room| room + room.div_ceil(4)))
    }

    pub fn is_too_wide(&self, model_room: Option<usize>) -> bool {
        self.active > self.most(model_room)
    }

    /// Whether one more worker would shorten the run.
    pub fn wants_another(&self, Outlook { waiting, quiet, model_room }: Outlook) -> bool {
        let Some(startup) = self.startup.map(|startup| startup.as_secs_f64()) else { return false };
        let (active, cores) = (self.active as f64, self.cores as f64);
        // An agent without a model may be computing, and then takes longer only because it shares a core.
        let crowding = if model_room.is_some() { 1.0 } else { (active / cores).max(1.0) };
        let left = waiting as f64 * self.mean_trial().max(quiet).as_secs_f64() / crowding / active;
        let saved = left / (active + 1.0);
        (1..self.most(model_room)).contains(&self.active)
            && self.starting < self.cores.max(self.active - self.starting)
            && left > startup
            && saved > startup / cores
    }

    /// Whether memory allows one more, given what was free `before` the first agent started and what is free `now`.
    pub fn fits_another(&self, before: u64, now: u64) -> bool {
        let each = (before.saturating_sub(now) / (self.active - self.starting).max(1) as u64).max(LEAST_MEMORY);
        now > SPARE_MEMORY + each * (self.starting as u64 + 2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn millis(millis: u64) -> Duration {
        Duration::from_millis(millis)
    }

    /// The width at which it stops adding workers.
    fn settles(startup: u64, trial: u64, waiting: usize, model_room: Option<usize>) -> usize {
        let mut width = Width { active: 1, ..Width::new(2, millis(60_000)) };
        width.started(millis(startup));
        while width.wants_another(Outlook { waiting, quiet: millis(trial), model_room }) {
            width.active += 1;
        }
        width.active
    }

    #[test]
    fn it_widens_only_while_that_pays() {
        assert_eq!(settles(150, 1000, 90, Some(1024)), FIRST_CEILING);
        assert_eq!(settles(150, 1000, 90, Some(4)), 5);
        assert_eq!(settles(150, 1, 90, None), 1, "an instant agent");
        assert_eq!(settles(20_000, 1000, 10, Some(1024)), 1, "the suite ends before another agent has started");
    }

    #[test]
    fn after_a_timeout_only_quick_trials_widen_it_again() {
        let mut width = Width { active: 8, ..Width::new(2, millis(60_000)) };
        width.narrow(1);
        assert!(width.is_too_wide(None));
        width.active = 1;
        width.ended(millis(30_000));
        assert_eq!(width.most(None), 1);
        width.ended(millis(10_000));
        assert_eq!(width.most(None), 2);
    }

    #[test]
    fn it_leaves_memory_for_agents_that_are_still_starting() {
        let width = |starting| Width { active: 2 + starting, starting, ..Width::new(2, millis(1)) };
        assert!(width(0).fits_another(5 << 30, 3 << 30));
        assert!(!width(1).fits_another(5 << 30, 3 << 30));
    }
}
