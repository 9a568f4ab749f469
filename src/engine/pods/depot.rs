//! The user's files in a pod: fetching each parcel once, and pointing a cell at them.

use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use futures::{StreamExt, stream};
use tokio::{io::AsyncWriteExt, sync::OnceCell};

use super::{
    message::{Cargo, FromPod, ImageRoute},
    parcel::{self, CHUNK},
    uplink::Uplink,
};
use crate::{
    digest::Digest,
    disk,
    model::{Agent, ImagePin, PlanPath, Runner, Sandbox, Suite},
    sync::lock,
};

/// Chunks that are asked for before the first has come.
const AHEAD: usize = 4;

pub struct Depot {
    uplink: Arc<Uplink>,
    dir: PathBuf,
    parcels: Mutex<HashMap<Digest, Arc<OnceCell<()>>>>,
    /// Cells that share a sandbox go on sharing it, and so what is prepared for it.
    sandboxes: Mutex<HashMap<Digest, Arc<Sandbox>>>,
}

impl Depot {
    pub fn new(uplink: Arc<Uplink>, dir: PathBuf) -> Self {
        Self { uplink, dir, parcels: Mutex::default(), sandboxes: Mutex::default() }
    }

    /// Where a `path` of the user's machine is, once the parcel of this `name` has been [fetched](Depot::fetch).
    pub fn place(&self, name: Digest, path: &Path) -> PathBuf {
        self.folder(name).join(parcel::within(path))
    }

    pub async fn sandbox(&self, planned: &Arc<Sandbox>, cargo: &Cargo) -> io::Result<Arc<Sandbox>> {
        let mut sandbox = Sandbox::clone(planned);
        match (&mut sandbox.agent, &cargo.image) {
            (Agent::Source(folder), _) => self.relocate(Some(folder), cargo.source).await?,
            (Agent::Image(image), Some((route, digest))) => {
                let copy = match route {
                    ImageRoute::Pulled(reference) => reference.clone(),
                    ImageRoute::Sent(name) => {
                        self.fetch(*name).await?;
                        format!("docker-archive:{}", self.folder(*name).join(parcel::IMAGE).display())
                    }
                };
                image.pin = Some(ImagePin { copy, digest: digest.clone() });
            }
            (Agent::Image(_) | Agent::Endpoint(_), _) => {}
        }
        self.relocate(sandbox.workspace.as_mut(), cargo.workspace).await?;
        self.relocate(sandbox.requirements.as_mut(), cargo.requirements).await?;
        let name = Digest::of_value(&(Arc::as_ptr(planned).addr(), Cargo { tests: None, ..cargo.clone() }));
        Ok(lock(&self.sandboxes).entry(name).or_insert_with(|| sandbox.into()).clone())
    }

    pub async fn relocate_tests(&self, suite: &mut Suite, cargo: &Cargo) -> io::Result<()> {
        if let Runner::Rampart(rampart) = &mut suite.runner {
            self.relocate(rampart.path.as_mut(), cargo.tests).await?;
        }
        self.relocate(Some(&mut suite.dir), cargo.tests).await?;
        cargo.tests.map_or(Ok(()), |_| fs::create_dir_all(&suite.dir.full))
    }

    async fn relocate(&self, path: Option<&mut PlanPath>, parcel: Option<Digest>) -> io::Result<()> {
        if let Some((path, name)) = path.zip(parcel) {
            self.fetch(name).await?;
            path.full = self.place(name, &path.full);
        }
        Ok(())
    }

    pub async fn fetch(&self, name: Digest) -> io::Result<()> {
        let (uplink, folder) = (self.uplink.clone(), self.folder(name));
        let fetched = lock(&self.parcels).entry(name).or_default().clone();
        // It goes on if the cell that wanted it is stopped, so that two never unpack into one folder.
        tokio::spawn(async move { fetched.get_or_try_init(|| download(&uplink, name, folder)).await.copied() }).await?
    }

    fn folder(&self, name: Digest) -> PathBuf {
        self.dir.join(name.short())
    }
}

async fn download(uplink: &Uplink, parcel: Digest, folder: PathBuf) -> io::Result<()> {
    let ask = |index: u64| uplink.ask(move |ticket| FromPod::Fetch { ticket, parcel, offset: index * CHUNK });
    let (mut file, mut chunks) =
        (tokio::fs::File::from_std(tempfile::tempfile()?), stream::iter(0..).map(ask).buffered(AHEAD));
    while let Some(chunk) = chunks.next().await {
        file.write_all(&chunk).await?;
        if (chunk.len() as u64) < CHUNK {
            break;
        }
    }
    file.flush().await?;
    let file = file.into_std().await;
    tokio::task::spawn_blocking(move || disk::remove(&folder).and_then(|()| parcel::unpack(file, &folder))).await?
}
