//! Where shared entries lie: in an S3 bucket or a folder.

use std::{fs, io, path::PathBuf};

use url::Url;

use super::{
    error::{BadLocation, RemoteError},
    s3::{S3, TIMEOUT},
};
use crate::disk;

const MAX_ENTRY_BYTES: usize = 256 << 20;

pub enum Location {
    Folder(PathBuf),
    S3(Box<S3>),
}

impl Location {
    pub fn parse(text: &str) -> Result<Self, BadLocation> {
        let Some((scheme, rest)) = text.split_once("://") else { return Ok(Self::Folder(text.into())) };
        match scheme.to_lowercase().as_str() {
            "file" => Url::parse(text)
                .ok()
                .and_then(|url| url.to_file_path().ok())
                .map(Self::Folder)
                .ok_or(BadLocation::RelativeFile),
            "s3" => Ok(Self::S3(S3::new(rest)?.into())),
            _ => Err(BadLocation::Scheme(scheme.into())),
        }
    }

    /// An entry that is too large comes back empty, and so fails its signature.
    pub async fn get(&self, name: &str) -> Result<Option<Vec<u8>>, RemoteError> {
        match self {
            Self::S3(s3) => s3.get(name, MAX_ENTRY_BYTES).await,
            Self::Folder(folder) => {
                let path = folder.join(name);
                let read = move |file| match disk::read_at_most(file, MAX_ENTRY_BYTES as u64) {
                    Err(error) if error.kind() == io::ErrorKind::FileTooLarge => Ok(Vec::new()),
                    bytes => bytes,
                };
                in_time(move || disk::if_present(fs::File::open(path).and_then(read))).await
            }
        }
    }

    /// The names of what lies in `folder`.
    pub async fn list(&self, folder: &str) -> Result<Vec<String>, RemoteError> {
        match self {
            Self::S3(s3) => s3.list(folder).await,
            Self::Folder(root) => {
                let path = root.join(folder);
                let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
                in_time(move || disk::if_present(fs::read_dir(path))?.into_iter().flatten().map(name).collect()).await
            }
        }
    }

    pub async fn put(&self, name: &str, bytes: Vec<u8>) -> Result<(), RemoteError> {
        match self {
            Self::S3(s3) => s3.put(name, bytes.into()).await,
            Self::Folder(folder) => {
                let path = folder.join(name);
                in_time(move || disk::write_atomically(&path, &bytes)).await
            }
        }
    }
}

/// A folder on a network can hang like any server.
async fn in_time<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> Result<T, RemoteError> {
    match tokio::time::timeout(TIMEOUT, tokio::task::spawn_blocking(work)).await {
        Ok(Ok(result)) => Ok(result?),
        _ => Err(RemoteError::FolderHangs),
    }
}
