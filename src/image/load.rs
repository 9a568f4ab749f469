//! Handing an image on: to the Docker daemon, for the back ends that run it there, or to another machine.
//!
//! The daemon is not asked to pull: what runs must be what was resolved and verified, also offline and from a file.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
};

use bollard::query_parameters::ImportImageOptions;
use futures::TryStreamExt;
use serde_json::json;
use tokio_util::io::ReaderStream;

use super::{
    allowance::ImageAllowance,
    blob::blocking,
    error::ImageError,
    layers::{Layer, Layers},
    resolved::{ImageSource, Resolved},
    shelf::{Found, ShelfEntry},
    store::ImageStore,
};
use crate::{digest::Digest, record::Notice};

impl ImageStore {
    /// Sees to it that the Docker daemon has exactly this image, and gives its id there. It adds no tag.
    pub async fn load(&self, image: &Resolved) -> Result<String, ImageError> {
        self.loaded(image).await.map_err(|error| image.blame(error))
    }

    /// Exactly this image as a `docker-archive:`, in a file without a name.
    pub async fn archive(&self, image: &Resolved) -> Result<File, ImageError> {
        let (_turn, file) = (self.turns.acquire().await, self.shelf.scratch()?);
        self.write(image, file.try_clone()?).await.map_err(|error| image.blame(error))?;
        Ok(file)
    }

    async fn write(&self, image: &Resolved, to: File) -> Result<(), ImageError> {
        let layers = Layers::open(self, image).await?;
        let _guard = layers.allowance.guard();
        let fetched = layers.fetch(0..layers.digests.len()).await?;
        let (json, allowance) = (image.contents.json.clone(), layers.allowance.clone());
        blocking(move || write_archive(to, &json, fetched, &allowance)).await
    }

    async fn loaded(&self, image: &Resolved) -> Result<String, ImageError> {
        if matches!(image.origin, ImageSource::Daemon) {
            return Ok(image.digest.clone());
        }
        let daemon = self.daemon().await?;
        let configuration = Digest::of(&image.contents.json);
        let id = format!("sha256:{configuration}");
        if daemon.image(&id).await?.is_some() {
            return Ok(id);
        }
        let _turn = self.turns.acquire().await;
        let Found::Missing(claim) = self.shelf.find(ShelfEntry::Load(configuration)).await? else {
            return Err(ImageError::DamagedStore);
        };
        if daemon.image(&id).await?.is_some() {
            return Ok(id);
        }

        (self.notify)(Notice::info(format!("loading {} into Docker", image.reference)));
        self.write(image, File::create_new(&claim.path)?).await?;

        let archive = ReaderStream::with_capacity(tokio::fs::File::open(&claim.path).await?, 256 << 10);
        let options = ImportImageOptions { quiet: true, ..ImportImageOptions::default() };
        let said: Vec<_> = daemon.client.import_image_stream(options, archive, None).try_collect().await?;
        // With containerd's image store, the id is not the configuration's digest.
        let given = said.iter().find_map(|line| line.stream.as_deref()?.strip_prefix("Loaded image ID: "));
        Ok(given.map_or(id, |given| given.trim().to_owned()))
    }
}

/// Writes what `docker save` would, with plain layers, since older daemons cannot read zstd.
fn write_archive(
    to: File,
    configuration: &[u8],
    layers: Vec<Layer>,
    allowance: &ImageAllowance,
) -> Result<(), ImageError> {
    let header = |size: usize| {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(size as u64);
        header
    };
    let mut archive = tar::Builder::new(BufWriter::with_capacity(256 << 10, to));
    let names: Vec<_> = (0..layers.len()).map(|index| format!("{index}.tar")).collect();
    for (name, layer) in names.iter().zip(layers) {
        let mut header = header(0);
        let mut member = archive.append_writer(&mut header, name)?;
        layer.read(allowance, |plain| Ok(io::copy(plain, &mut member).map(drop)?))?;
        member.finish()?;
    }
    let list = json!([{"Config": "config.json", "Layers": names}]).to_string();
    archive.append_data(&mut header(configuration.len()), "config.json", configuration)?;
    archive.append_data(&mut header(list.len()), "manifest.json", list.as_bytes())?;
    Ok(archive.into_inner()?.flush()?)
}
