//! Files on their way to pods. A parcel is named by its content, packed when a pod first asks, and sent once to each.

use std::{
    fs::File,
    io::{self, BufWriter, Seek},
    os::unix::fs::FileExt,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use bytes::Bytes;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use tokio::sync::OnceCell;

use super::error::PodsError;
use crate::{backend::Host, digest::Digest, image::Resolved};

/// How much one message carries.
pub const CHUNK: u64 = 1 << 20;
/// The name of an image's archive in its parcel.
pub const IMAGE: &str = "image.tar";

pub enum ParcelContent {
    /// A folder as a sandbox sees it, with its links as they are, and without what `is_left_out`.
    Mounted {
        folder: PathBuf,
        is_left_out: Box<dyn Fn(&Path) -> bool + Send + Sync>,
    },
    /// Files and folders as a program on the host sees them, through links.
    Paths(Vec<PathBuf>),
    Image(Box<Resolved>),
}

pub struct Parcel {
    /// As the plan names it.
    what: String,
    content: ParcelContent,
    packed: OnceCell<Result<Arc<File>, PodsError>>,
}

impl Parcel {
    pub fn new(what: impl ToString, content: ParcelContent) -> Arc<Self> {
        Arc::new(Self { what: what.to_string(), content, packed: OnceCell::new() })
    }

    /// For one that has this `content` at these `paths`.
    pub fn name(content: Digest, paths: &[PathBuf]) -> Digest {
        Digest::of_value(&(content, Vec::from_iter(paths.iter().map(|path| path.as_os_str().as_encoded_bytes()))))
    }

    /// Up to a [`CHUNK`] from `offset` on.
    pub async fn read(self: Arc<Self>, host: &Host, offset: u64) -> Result<Bytes, PodsError> {
        let file = self.packed(host).await?;
        let read = move || {
            let mut bytes = vec![0; file.metadata()?.len().saturating_sub(offset).min(CHUNK) as usize];
            file.read_exact_at(&mut bytes, offset).map(|()| bytes.into())
        };
        self.blocking(read).await
    }

    pub async fn packed(self: &Arc<Self>, host: &Host) -> Result<Arc<File>, PodsError> {
        let pack = || async {
            let image = match &self.content {
                ParcelContent::Image(image) => Some(host.images.archive(image).await?),
                ParcelContent::Mounted { .. } | ParcelContent::Paths(_) => None,
            };
            let parcel = self.clone();
            self.blocking(move || parcel.pack(image).map(Arc::new)).await
        };
        self.packed.get_or_init(pack).await.clone()
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> Result<T, PodsError> {
        let done = tokio::task::spawn_blocking(work).await.unwrap_or_else(|failed| Err(io::Error::other(failed)));
        done.map_err(|cause| PodsError::Unpackable { what: self.what.clone(), cause: cause.into() })
    }

    fn pack(&self, image: Option<File>) -> io::Result<File> {
        let mut archive = tar::Builder::new(GzEncoder::new(BufWriter::new(tempfile::tempfile()?), Compression::fast()));
        archive.sparse(false);
        let mut add = |root: &Path, follows: bool, is_left_out: &dyn Fn(&Path) -> bool| {
            let walk = walkdir::WalkDir::new(root).follow_links(follows).into_iter();
            for entry in walk.filter_entry(|entry| entry.depth() == 0 || !is_left_out(entry.path())) {
                let entry = entry?;
                let kind = entry.file_type();
                // A socket or a device means nothing on another machine.
                if kind.is_file() || kind.is_dir() || kind.is_symlink() {
                    archive.follow_symlinks(follows || entry.depth() == 0);
                    archive.append_path_with_name(entry.path(), within(entry.path()))?;
                }
            }
            io::Result::Ok(())
        };
        match &self.content {
            ParcelContent::Mounted { folder, is_left_out } => add(folder, false, is_left_out)?,
            ParcelContent::Paths(paths) => paths.iter().try_for_each(|path| add(path, true, &|_| false))?,
            ParcelContent::Image(_) => {}
        }
        if let Some(mut image) = image {
            image.rewind()?;
            archive.append_file(IMAGE, &mut image)?;
        }
        Ok(archive.into_inner()?.finish()?.into_inner()?)
    }
}

pub fn unpack(mut packed: File, folder: &Path) -> io::Result<()> {
    packed.rewind()?;
    tar::Archive::new(GzDecoder::new(packed)).unpack(folder)
}

/// Where an absolute path of the user's machine is in a parcel. Paths keep their places relative to each other.
pub fn within(path: &Path) -> PathBuf {
    let mut inner = PathBuf::from("root");
    for step in path.components() {
        match step {
            Component::Normal(name) => inner.push(name),
            Component::ParentDir if inner.components().count() > 1 => _ = inner.pop(),
            Component::ParentDir | Component::CurDir | Component::RootDir | Component::Prefix(_) => {}
        }
    }
    inner
}
