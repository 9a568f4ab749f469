//! The layers of one image, wherever they come from.

use std::{io::Read, ops::Range};

use futures::{StreamExt, TryStreamExt, stream};

use super::{
    Error, Origin, Resolved, Store,
    blob::{Blob, verify},
    blocking,
    budget::Budget,
    document::Descriptor,
    expand::Expanded,
    layout::{Layout, Member},
};
use crate::{digest::Digest, model::ImageName, record::Notice};

const DOWNLOADS_AT_ONCE: usize = 3;

pub struct Layers<'a> {
    store: &'a Store,
    places: Vec<Place<'a>>,
    /// The digest of each layer's plain form.
    pub digests: &'a [Digest],
    pub budget: Budget,
}

enum Place<'a> {
    Registry(&'a ImageName, &'a Descriptor),
    /// With the digest of its stored form, if there is one.
    Disk(Blob, Option<Digest>),
}

impl Place<'_> {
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
    pub async fn open(store: &'a Store, image: &'a Resolved) -> Result<Self, Error> {
        let on_disk = |layout: &Layout, members: &[Member]| -> Result<Vec<_>, Error> {
            members.iter().map(|member| Ok(Place::Disk(layout.blob(member)?, member.digest))).collect()
        };
        let places = match &image.origin {
            Origin::Registry { name, layers } => layers.iter().map(|layer| Place::Registry(name, layer)).collect(),
            Origin::Local { path, layers } => on_disk(&Layout::open(path, &store.shelf, &store.files).await?, layers)?,
            Origin::Daemon => {
                (store.notify)(Notice::info(format!("exporting {} from Docker", image.reference)));
                let archive = store.daemon().await?.export(&image.digest, store.shelf.scratch()?).await?;
                let layout = blocking(move || Layout::index(&archive)).await?;
                on_disk(&layout, &layout.image(None)?.layers)?
            }
        };
        let digests = &image.contents.layers;
        if places.len() != digests.len() {
            let (listed, configured) = (places.len(), digests.len());
            return Err(Error(format!("its manifest lists {listed} layers and its configuration {configured}")));
        }
        let budget = Budget::for_stored(places.iter().map(Place::size).fold(0, u64::saturating_add))?;
        Ok(Self { store, places, digests, budget })
    }

    /// How many bytes a layer is stored in.
    pub fn size(&self, index: usize) -> u64 {
        self.places[index].size()
    }

    pub async fn fetch(&self, range: Range<usize>) -> Result<Vec<Layer>, Error> {
        stream::iter(range).map(|index| self.fetch_one(index)).buffered(DOWNLOADS_AT_ONCE).try_collect().await
    }

    async fn fetch_one(&self, index: usize) -> Result<Layer, Error> {
        let blob = match &self.places[index] {
            Place::Registry(name, descriptor) => self.store.registries.layer(name, descriptor).await,
            Place::Disk(blob, None) => Ok(blob.clone()),
            Place::Disk(blob, Some(digest)) => {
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
    pub fn read(self, budget: &Budget, consume: impl FnOnce(&mut dyn Read) -> Result<(), Error>) -> Result<(), Error> {
        let read = || {
            let mut plain = Expanded::new(self.blob, budget)?;
            consume(&mut plain)?;
            verify(plain.finish()?, self.digest)
        };
        read().map_err(|error| error.within(format_args!("layer {}", self.number)))
    }
}
