//! Stored bytes: a file, or one member of an archive.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::FileExt,
    path::Path,
    sync::Arc,
};

use super::error::{ImageError, StreamFault};
use crate::digest::Digest;

/// A range of an open file, so it stays readable if the file is replaced or collected. Reading uses it up.
#[derive(Clone, Debug)]
pub struct Blob {
    file: Arc<File>,
    offset: u64,
    pub size: u64,
}

impl Blob {
    pub fn open(path: &Path) -> io::Result<Self> {
        // Opening a pipe would wait for ever.
        if !fs::metadata(path)?.is_file() {
            return Err(StreamFault::NotAFile.into());
        }
        Self::whole(File::open(path)?)
    }

    pub fn whole(file: File) -> io::Result<Self> {
        Ok(Self { size: file.metadata()?.len(), offset: 0, file: Arc::new(file) })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// `None` if the range runs past the end.
    pub fn part(&self, offset: u64, size: u64) -> Option<Self> {
        (offset.checked_add(size)? <= self.size).then(|| Self {
            file: self.file.clone(),
            offset: self.offset + offset,
            size,
        })
    }

    pub fn verify(&self, expected: Digest) -> Result<(), ImageError> {
        verify(Digest::of_reader(self.clone())?, expected)
    }
}

impl Read for Blob {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = buffer.len().min(self.size.try_into().unwrap_or(usize::MAX));
        let read = self.file.read_at(&mut buffer[..most], self.offset)?;
        self.offset += read as u64;
        self.size -= read as u64;
        Ok(read)
    }
}

pub fn verify(found: Digest, expected: Digest) -> Result<(), ImageError> {
    if found == expected {
        return Ok(());
    }
    Err(ImageError::WrongDigest { expected: expected.into(), found: found.into() })
}

/// Runs file work off the runtime's threads.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ImageError> + Send + 'static,
) -> Result<T, ImageError> {
    tokio::task::spawn_blocking(work).await.map_err(io::Error::from)?
}
