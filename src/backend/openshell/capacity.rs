//! How many sandboxes one run keeps on a gateway at once.

use tokio::sync::watch;

/// Counts the sandboxes that exist. Each sandbox of a plan brings its own limit, so this is no semaphore.
#[derive(Default)]
pub struct Capacity(watch::Sender<usize>);

pub struct Seat(watch::Sender<usize>);

impl Capacity {
    /// Waits until fewer than `limit` seats are taken.
    pub async fn take(&self, limit: usize) -> Seat {
        let mut changes = self.0.subscribe();
        let sit_down = |taken: &mut usize| {
            let free = *taken < limit;
            *taken += usize::from(free);
            free
        };
        while !self.0.send_if_modified(sit_down) {
            changes.changed().await.expect("the sender is borrowed");
        }
        Seat(self.0.clone())
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.send_modify(|taken| *taken -= 1);
    }
}
