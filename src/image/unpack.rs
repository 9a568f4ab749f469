//! Stacking layers into a root.
//!
//! A root is named by its layers, so one image is unpacked once, whatever it is called and wherever it came from. The
//! stack up to a large layer is kept as a root of its own, and the images built on it share its files: twenty agents on
//! one base cost one base.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use futures::future::{BoxFuture, try_join};

use super::{
    blob::blocking,
    document::{Config, Platform},
    error::ImageError,
    layer,
    layers::Layers,
    resolved::Resolved,
    shelf::{Found, Held, ShelfClaim, ShelfEntry},
    store::ImageStore,
    tree,
};
use crate::digest::Digest;

/// A layer stored in fewer bytes is quicker to unpack again than to share.
const LARGE: u64 = 8 << 20;
/// Each base costs a copy of the folder tree, and what images have in common is at the bottom.
const BASES: usize = 4;

/// An unpacked image. The store does not remove it while this lives.
///
/// Gauntlet's user owns every file, and anyone may read it. Links are as the image has them, so they can point anywhere.
#[derive(Debug)]
pub struct Root {
    /// Shared by every sandbox of this image, so never written to.
    pub dir: PathBuf,
    pub config: Config,
    _held: Held,
}

fn entry(layers: &[Digest]) -> ShelfEntry {
    ShelfEntry::Root(Digest::of_value(&layers))
}

impl ImageStore {
    /// Fetches and unpacks the image, unless that has been done.
    pub async fn unpack(&self, image: &Resolved) -> Result<Arc<Root>, ImageError> {
        let held = self.root(image).await.map_err(|error| image.blame(error))?;
        Ok(Arc::new(Root { dir: held.path.clone(), config: image.config.clone(), _held: held }))
    }

    async fn root(&self, image: &Resolved) -> Result<Held, ImageError> {
        if !image.contents.platform.is_ours() {
            return Err(Platform::refusal([&image.contents.platform].into_iter()));
        }
        let entry = entry(&image.contents.layers);
        if let Some(held) = self.shelf.hold(entry)? {
            return Ok(held);
        }
        let _turn = self.turns.acquire().await;
        match self.shelf.find(entry).await? {
            Found::Ready(held) => Ok(held),
            Found::Missing(claim) => {
                tracing::debug!("unpacking the {} layers of {}", image.contents.layers.len(), image.reference);
                let layers = Layers::open(self, image).await?;
                let _guard = layers.allowance.guard();
                self.stack(&layers, layers.digests.len(), claim).await
            }
        }
    }

    /// Makes the root of the lowest `height` layers. Claims are taken from the top down, so no two runs wait for each
    /// other.
    fn stack<'a>(
        &'a self,
        layers: &'a Layers,
        height: usize,
        claim: ShelfClaim,
    ) -> BoxFuture<'a, Result<Held, ImageError>> {
        Box::pin(async move {
            let base_height = (1..height).filter(|height| layers.size(height - 1) >= LARGE).take(BASES).last();
            let base = async {
                let Some(height) = base_height else { return Ok(None) };
                match self.shelf.find(entry(&layers.digests[..height])).await? {
                    Found::Ready(held) => Ok(Some(held)),
                    Found::Missing(claim) => self.stack(layers, height, claim).await.map(Some),
                }
            };
            let (base, above) = try_join(base, layers.fetch(base_height.unwrap_or(0)..height)).await?;
            let allowance = layers.allowance.clone();
            blocking(move || {
                match base {
                    Some(base) => tree::share(&base.path, &claim.path, &allowance)?,
                    None => tree::make_folder(&claim.path)?,
                }
                for next in above {
                    next.read(&allowance, |plain| layer::apply(&claim.path, plain, &allowance))?;
                }
                flush(&claim.path)?;
                Ok(claim.publish()?)
            })
            .await
        })
    }
}

/// A root is never checked again, so it must be on the disk before its name says that it is whole.
fn flush(root: &Path) -> io::Result<()> {
    let root = File::open(root)?;
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(&root)?;
    root.sync_all()
}
