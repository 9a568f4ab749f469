//! A sandbox that pods will start, as the user's machine knows it: its part of a key, and what a pod needs for it.

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;

use super::{
    error::PodsError,
    fleet::Fleet,
    message::{Cargo, ImageRoute, PodTraits},
    parcel::{Parcel, ParcelContent},
};
use crate::{
    backend::{BackendError, Instance, Launcher, RequirementList},
    cache::{Files, Ingredients, Unhashable},
    digest::Digest,
    image::Resolved,
    model::{Agent, Image, ImageName, Reference, Sandbox},
    net,
    witness::Witness,
};

#[derive(Default)]
pub struct PodLauncher {
    /// `None` in a dry run, if no pod has been seen yet.
    traits: Option<PodTraits>,
    image: Option<Resolved>,
    requirements: Option<Digest>,
    /// The part that is the same for each of its cells.
    pub(super) cargo: Cargo,
    pub(super) parcels: Vec<Arc<Parcel>>,
}

impl PodLauncher {
    pub async fn new(fleet: &Arc<Fleet>, sandbox: &Sandbox, is_dry: bool) -> Result<Arc<Self>, PodsError> {
        let mut launcher = Self::default();
        if let Agent::Image(image) = &sandbox.agent {
            let resolved = fleet.host.images.resolve(image).await?;
            let route = resolved.pullable().filter(|_| pulled_by_pods(image).is_some()).map(ImageRoute::Pulled);
            let route = route.unwrap_or_else(|| {
                let (name, content) = (Digest::of(&resolved.digest), ParcelContent::Image(resolved.clone().into()));
                launcher.parcels.push(fleet.add_parcel(name, || Parcel::new(&image.reference, content)));
                ImageRoute::Sent(name)
            });
            (launcher.cargo.image, launcher.image) = (Some((route, resolved.digest.clone())), Some(resolved));
        }
        if let Some(file) = &sandbox.requirements {
            let paths = RequirementList::read(&file.full, &fleet.host.files).map_err(Arc::new)?.paths;
            let content = content_of(&fleet.host.files, &paths)?;
            let name = Parcel::name(content, &paths);
            launcher.parcels.push(fleet.add_parcel(name, || Parcel::new(file, ParcelContent::Paths(paths))));
            (launcher.cargo.requirements, launcher.requirements) = (Some(name), Some(content));
        }
        launcher.traits = fleet.traits(is_dry).await?;
        Ok(launcher.into())
    }

    /// For a cell whose tests run on the runner image's own programs.
    pub fn add_runner(&self, ingredients: &mut Ingredients) {
        ingredients.add("the runner image", self.traits.as_ref().map_or("", |traits| &traits.image));
    }
}

#[async_trait]
impl Launcher for PodLauncher {
    fn fingerprint(&self, ingredients: &mut Ingredients) -> bool {
        ingredients.add("the set of protections in a pod", self.traits.as_ref().map_or("", |it| &it.protections));
        match &self.image {
            Some(image) => ingredients.add("the image's digest", &image.digest),
            None => self.add_runner(ingredients),
        }
        self.requirements.into_iter().for_each(|content| ingredients.add_digest("the list of requirements", content));
        true
    }

    fn caveat(&self) -> Option<&str> {
        self.image.as_ref()?.note.as_deref()
    }

    async fn start(&self, _: &Arc<Witness>) -> Result<Box<dyn Instance>, BackendError> {
        unreachable!("on this machine the trials of such a cell are only counted")
    }
}

/// Its name, if it has a registry that pods can reach too. Any other image is sent to them.
pub fn pulled_by_pods(image: &Image) -> Option<ImageName> {
    let Ok(Reference::Named(name)) = Reference::parse(&image.reference) else { return None };
    let registry = net::web_url(&format!("https://{}", name.host.as_ref()?))?;
    (!net::is_loopback(&registry)).then_some(name)
}

/// A digest of what these files and folders hold, wherever they lie.
pub fn content_of(files: &Files, paths: &[PathBuf]) -> Result<Digest, Unhashable> {
    let hash = |path: &PathBuf| files.tree(path, &path.file_name().unwrap_or_default().to_string_lossy(), &|_| false);
    Ok(Digest::of_value(&paths.iter().map(hash).collect::<Result<Vec<_>, _>>()?))
}
