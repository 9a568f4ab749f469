//! Polling futures that wake each other, without a trip through the scheduler.
//!
//! Tokio takes a task that wakes itself to be yielding, and rouses another thread for it. For a request to a quick
//! agent, that costs about as much as sending it.

use std::{
    future::poll_fn,
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering::SeqCst},
    },
    task::{Context, Poll, Wake, Waker},
};

use futures::task::AtomicWaker;

/// After this many polls in a row it does yield, so that an endless answer cannot hold off a deadline.
const MOST_POLLS: usize = 4;

const IDLE: u8 = 0;
const POLLING: u8 = 1;
const WOKEN: u8 = 2;

#[derive(Default)]
struct WakeFilter {
    state: AtomicU8,
    task: AtomicWaker,
}

impl Wake for WakeFilter {
    fn wake(self: Arc<Self>) {
        if self.state.compare_exchange(POLLING, WOKEN, SeqCst, SeqCst) == Err(IDLE) {
            self.task.wake();
        }
    }
}

/// Like [`poll_fn`], but a wake that comes during a poll is answered with another poll at once.
pub async fn absorb_wakes<T>(mut poll: impl FnMut(&mut Context) -> Poll<T>) -> T {
    let filter = Arc::new(WakeFilter::default());
    let waker = Waker::from(filter.clone());
    poll_fn(|task| {
        filter.task.register(task.waker());
        for _ in 0..MOST_POLLS {
            filter.state.store(POLLING, SeqCst);
            let polled = poll(&mut Context::from_waker(&waker));
            if polled.is_ready() || filter.state.swap(IDLE, SeqCst) == POLLING {
                return polled;
            }
        }
        task.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

#[cfg(test)]
mod tests {
    use std::{pin::pin, sync::Mutex};

    use super::*;

    #[derive(Default)]
    struct Count(AtomicU8);

    impl Wake for Count {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, SeqCst);
        }
    }

    #[test]
    fn the_task_is_woken_from_outside_and_by_a_future_that_never_rests_but_not_by_one_that_does() {
        for (mut own_wakes, passed_on) in [(MOST_POLLS - 1, 0), (usize::MAX, 1)] {
            let (wakes, kept) = (Arc::new(Count::default()), Mutex::new(Waker::noop().clone()));
            let mut future = pin!(absorb_wakes(|cx| {
                kept.lock().unwrap().clone_from(cx.waker());
                if own_wakes > 0 {
                    own_wakes -= 1;
                    cx.waker().wake_by_ref();
                }
                Poll::<()>::Pending
            }));
            assert!(future.as_mut().poll(&mut Context::from_waker(&wakes.clone().into())).is_pending());
            assert_eq!(wakes.0.load(SeqCst), passed_on);
            kept.lock().unwrap().wake_by_ref();
            assert_eq!(wakes.0.load(SeqCst), passed_on + 1);
        }
    }
}
