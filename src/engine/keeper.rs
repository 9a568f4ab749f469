//! Saving a cell's trials as they end.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Instant,
};

use super::run::Run;
use crate::{
    cache::{History, ReusePolicy, Segment, SegmentFile},
    digest::Digest,
    model::Node,
};

pub struct Keeper<'a> {
    run: &'a Arc<Run>,
    node: &'a Node,
    name: Digest,
    pub history: Arc<History>,
    /// The digest of the files that the history is about.
    files: Digest,
    /// They have been seen to differ. A sandbox may have read them then, so it does not help if they change back.
    spoilt: AtomicBool,
}

impl<'a> Keeper<'a> {
    /// Reads the history called `name`, and joins it with the shared cache's. Without a `policy` there is none.
    pub async fn open(
        run: &'a Arc<Run>,
        node: &'a Node,
        name: Digest,
        files: Digest,
        policy: Option<ReusePolicy>,
    ) -> Self {
        let mut keeper = Self { run, node, name, history: Arc::default(), files, spoilt: false.into() };
        let Some(policy) = policy else { return keeper };
        let file = SegmentFile::new(&run.store, name);
        let (mut segments, file) = run.blocking(move |_| (file.read(), file)).await;
        if let Some(shared) = &run.options.remote {
            let (fetched, lacking) = shared.compare(name, &segments, &run.host.notify).await;
            if !fetched.is_empty() {
                run.check_kept(file.append(&fetched));
            }
            segments.extend(fetched);
            lacking.into_iter().filter(|_| !run.is_dry).for_each(|segment| keeper.share(segment));
        }
        keeper.history = History::new(file, segments, policy).into();
        if !run.is_dry {
            keeper.history.parse_ahead();
        }
        keeper
    }

    /// Saves what is added to the history, for as long as it is polled.
    pub async fn keep_saving(&self) -> std::convert::Infallible {
        let mut last = None;
        loop {
            self.history.due(last).await;
            let began = Instant::now();
            self.save().await;
            last = Some(began.elapsed());
        }
    }

    /// Returns whether the cell's files are still those of its key, which would otherwise vouch for files that the agent
    /// may never have seen. Nothing is lost if it is cancelled.
    pub async fn save(&self) -> bool {
        let count = self.history.unsaved();
        if count > 0
            && !self.spoilt.load(Relaxed)
            && !self.run.files(self.node, Instant::now()).await.is_ok_and(|now| now.key() == self.files)
        {
            self.spoilt.store(true, Relaxed);
            self.run.warn(format!("{} is not cached: its files changed while it ran", self.node.id));
        }
        let vouched = !self.spoilt.load(Relaxed);
        if let Some((segment, written)) = self.history.save(count, vouched) {
            self.run.check_kept(written);
            self.share(segment);
        }
        vouched
    }

    fn share(&self, segment: Segment) {
        if let Some(shared) = self.run.options.remote.clone() {
            let (name, notify) = (self.name, self.run.host.notify.clone());
            self.run.host.cleanup.spawn(async move { shared.add(name, &segment, &notify).await });
        }
    }
}
