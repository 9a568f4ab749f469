//! The layers of one image, wherever they come from.

use std::{io::Read, ops::Range};

use futures::{StreamExt, TryStreamExt, stream};

use super::{
    allowance::ImageAllowance,
    blob::{Blob, blocking, verify},
    document::Descriptor,
    error::{DocumentError, ImageError},
    expand::Expanded,
    layout::{ImageLayout, LayoutMember},
    resolved::{ImageSource, Resolved},
    store::ImageStore,
};
use crate::{digest::Digest, model::ImageName, record::Notice};

const DOWNLOADS_AT_ONCE: usize = 3;

pub struct Layers<'a> {
    store: &'a ImageStore,
    places: Vec<StoredLayer<'a>>,
    /// The digest of each layer's plain form.
    pub digests: &'a [Digest],
    pub allowance: ImageAllowance,
}

enum StoredLayer<'a> {
    Registry(&'a ImageName, &'a Descriptor),
    /// With the digest of its stored form, if there is one.
    Disk(Blob, Option<Digest>),
}

impl StoredLayer<'_> {
    fn size(&self) -> u64 {
        match self {
            Self::Registry(_, descriptor) => descriptor.size,
            Self::Disk(blob, _) => blob.size,
        }
    }
}

/// A layer on this machine.
pub struct Layer {
    blob: Blob,
    digest: Digest,
    number: usize,
}

impl<'a> Layers<'a> {
    pub async fn open(store: &'a ImageStore, image: &'a Resolved) -> Result<Self, ImageError> {
        let on_disk = |layout: &ImageLayout, members: &[LayoutMember]| -> Result<Vec<_>, ImageError> {
            members.iter().map(|member| Ok(StoredLayer::Disk(layout.blob(member)?, member.digest))).collect()
        };
        let places = match &image.origin {
            ImageSource::Registry { name, layers } => {
                layers.iter().map(|layer| StoredLayer::Registry(name, layer)).collect()
            }
            ImageSource::Local { path, layers } => {
                on_disk(&ImageLayout::open(path, &store.shelf, &store.files).await?, layers)?
            }
            ImageSource::Daemon => {
                (store.notify)(Notice::info(format!("exporting {} from Docker", image.reference)));
                let archive = store.daemon().await?.export(&image.digest, store.shelf.scratch()?).await?;
                let layout = blocking(move || ImageLayout::index(&archive)).await?;
                on_disk(&layout, &layout.image(None)?.layers)?
            }
        };
        let digests = &image.contents.layers;
        if places.len() != digests.len() {
            return Err(DocumentError::LayersDisagree { listed: places.len(), configured: digests.len() }.into());
        }
        let allowance = ImageAllowance::for_stored(places.iter().map(StoredLayer::size).fold(0, u64::saturating_add))?;
        Ok(Self { store, places, digests, allowance })
    }

    /// How many bytes a layer is stored in.
    pub fn size(&self, index: usize) -> u64 {
        self.places[index].size()
    }

    pub async fn fetch(&self, range: Range<usize>) -> Result<Vec<Layer>, ImageError> {
        stream::iter(range).map(|index| self.fetch_one(index)).buffered(DOWNLOADS_AT_ONCE).try_collect().await
    }

    async fn fetch_one(&self, index: usize) -> Result<Layer, ImageError> {
        let blob = match &self.places[index] {
            StoredLayer::Registry(name, descriptor) => self.store.registries.layer(name, descriptor).await,
            StoredLayer::Disk(blob, None) => Ok(blob.clone()),
            StoredLayer::Disk(blob, Some(digest)) => {
                let (blob, digest) = (blob.clone(), *digest);
                blocking(move || blob.verify(digest).map(|()| blob)).await
            }
        };
        let number = index + 1;
        let blob = blob.map_err(|error| error.within(format_args!("layer {number}")))?;
        Ok(Layer { blob, digest: self.digests[index], number })
    }
}

impl Layer {
    /// Passes the plain layer to `consume`. Its digest is known only afterwards, so on an error the caller must throw
    /// away what was made of it.
    pub fn read(
        self,
        allowance: &ImageAllowance,
        consume: impl FnOnce(&mut dyn Read) -> Result<(), ImageError>,
    ) -> Result<(), ImageError> {
        let read = || {
            let mut plain = Expanded::new(self.blob, allowance)?;
            consume(&mut plain)?;
            verify(plain.finish()?, self.digest)
        };
        read().map_err(|error| error.within(format_args!("layer {}", self.number)))
    }
}
