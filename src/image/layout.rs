//! Images in files: an OCI layout, or an archive of one or from `docker save`.

use std::{
    cell::Cell,
    collections::HashMap,
    fs::File,
    io::{self, Read, Seek},
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use serde::Deserialize;

use super::{
    allowance::ImageAllowance,
    blob::{Blob, blocking, verify},
    document::{self, Config, Contents, ImageDocument},
    error::{ImageError, LayoutError},
    expand::{Compression, Expanded, HEADERS, Rationed},
    shelf::{Found, Shelf, ShelfEntry},
};
use crate::{cache::Files, digest::Digest};

const MEMBERS: usize = 65_536;
/// No tool gives a longer name to a member that matters.
const NAME: usize = 256;

pub enum ImageLayout {
    Folder(PathBuf),
    Archive(HashMap<PathBuf, Blob>),
}

/// A file of a layout, and the digest that it must have.
#[derive(Clone, Debug)]
pub struct LayoutMember {
    path: PathBuf,
    pub digest: Option<Digest>,
}

impl LayoutMember {
    fn blob(digest: Digest) -> Self {
        Self { path: format!("blobs/sha256/{digest}").into(), digest: Some(digest) }
    }

    /// `docker save` names most files after their digest.
    fn named(name: &str) -> Self {
        let path = normalise(Path::new(name));
        let digest = path.file_stem().and_then(|stem| stem.to_str()?.trim_start_matches("sha256:").parse().ok());
        Self { path, digest }
    }
}

/// One image of a layout.
pub struct Listed {
    pub digest: Digest,
    pub described: (Config, Contents),
    pub layers: Vec<LayoutMember>,
}

impl ImageLayout {
    /// Reads only headers, except the first time that it meets a compressed archive.
    pub async fn open(path: &Path, shelf: &Shelf, files: &Arc<Files>) -> Result<Self, ImageError> {
        if path.is_dir() {
            return Ok(Self::Folder(path.to_owned()));
        }
        let mut archive = Blob::open(path).map_err(|error| LayoutError::Unreadable(error.into()))?;
        let mut start = Vec::new();
        archive.clone().take(8).read_to_end(&mut start)?;
        if Compression::of(&start)? != Compression::None {
            let (path, files) = (path.to_owned(), files.clone());
            let digest = blocking(move || Ok(files.digest(&path)?)).await?;
            archive = decompress(archive, digest, shelf).await?;
        }
        blocking(move || Self::index(&archive)).await
    }

    /// Finds where each member of a plain archive lies.
    pub fn index(archive: &Blob) -> Result<Self, ImageError> {
        let invalid = |error: io::Error| LayoutError::NotTar(error.into());
        let (mut members, mut links) = (HashMap::new(), Vec::new());
        let ration = Cell::new(HEADERS);
        archive.file().rewind()?;
        let mut tar = tar::Archive::new(Rationed { inner: archive.file(), ration: &ration });
        for (count, entry) in tar.entries_with_seek()?.enumerate() {
            if count == MEMBERS {
                return Err(LayoutError::TooManyMembers(MEMBERS).into());
            }
            ration.set(HEADERS);
            let entry = entry.map_err(invalid)?;
            if entry.path_bytes().len().max(entry.link_name_bytes().map_or(0, |name| name.len())) > NAME {
                continue;
            }
            let (path, kind) = (normalise(&entry.path()?), entry.header().entry_type());
            if kind.is_file() {
                let member = archive.part(entry.raw_file_position(), entry.size());
                members.insert(path, member.ok_or_else(|| invalid(io::ErrorKind::UnexpectedEof.into()))?);
            } else if let Some(target) = entry.link_name()? {
                // `docker save` writes a layer that occurs twice as a link to the first.
                let from = path.parent().filter(|_| kind.is_symlink()).unwrap_or(Path::new(""));
                links.push((normalise(&from.join(target)), path));
            }
        }
        for (target, path) in links {
            members.extend(members.get(&target).cloned().map(|blob| (path, blob)));
        }
        Ok(Self::Archive(members))
    }

    pub fn blob(&self, member: &LayoutMember) -> Result<Blob, ImageError> {
        let found = match self {
            Self::Folder(dir) => Blob::open(&dir.join(&member.path)),
            Self::Archive(members) => members.get(&member.path).cloned().ok_or(io::ErrorKind::NotFound.into()),
        };
        found.map_err(|error| LayoutError::UnreadableMember { member: member.path.clone(), error: error.into() }.into())
    }

    fn read(&self, member: &LayoutMember) -> Result<Vec<u8>, ImageError> {
        let (mut blob, mut bytes) = (self.blob(member)?, Vec::new());
        if blob.size > document::SIZE {
            return Err(LayoutError::LargeMember(member.path.clone()).into());
        }
        blob.read_to_end(&mut bytes)?;
        member.digest.map_or(Ok(()), |expected| verify(Digest::of(&bytes), expected))?;
        Ok(bytes)
    }

    /// The image called `tag`, or the only one.
    pub fn image(&self, tag: Option<&str>) -> Result<Listed, ImageError> {
        let [saved, index] = ["manifest.json", "index.json"].map(LayoutMember::named);
        if self.blob(&saved).is_ok() {
            self.saved_image(&self.read(&saved)?, tag)
        } else if self.blob(&index).is_ok() {
            self.oci_image(&self.read(&index)?, tag)
        } else {
            Err(LayoutError::NoImage.into())
        }
    }

    fn saved_image(&self, list: &[u8], tag: Option<&str>) -> Result<Listed, ImageError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Saved {
            config: String,
            repo_tags: Option<Vec<String>>,
            layers: Option<Vec<String>>,
        }
        let list: Vec<Saved> = document::parse("manifest.json", list)?;
        let chosen = select(list, tag, |saved| saved.repo_tags.iter().flatten().map(String::as_str).collect())?;
        let [saved] = &chosen[..] else { return Err(LayoutError::Untagged.into()) };
        let config = self.read(&LayoutMember::named(&saved.config))?;
        // A layer's name is not always its digest. The configuration has the digests that count.
        let layers = saved
            .layers
            .iter()
            .flatten()
            .map(|name| LayoutMember { digest: None, ..LayoutMember::named(name) })
            .collect();
        Ok(Listed { digest: Digest::of(&config), described: document::describe(config)?, layers })
    }

    fn oci_image(&self, index: &[u8], tag: Option<&str>) -> Result<Listed, ImageError> {
        let ImageDocument::Index(entries) = ImageDocument::parse(index)? else {
            return Err(LayoutError::NotAnIndex.into());
        };
        let mut entries = select(entries, tag, |entry| entry.names().collect())?;
        for _ in 0..document::NESTING {
            let digest = document::choose(&entries)?;
            match ImageDocument::parse(&self.read(&LayoutMember::blob(digest))?)? {
                ImageDocument::Index(inner) => entries = inner,
                ImageDocument::Manifest(manifest) => {
                    let described = document::describe(self.read(&LayoutMember::blob(manifest.config.digest.0))?)?;
                    let layers = manifest.layers.iter().map(|layer| LayoutMember::blob(layer.digest.0)).collect();
                    return Ok(Listed { digest, described, layers });
                }
            }
        }
        Err(document::too_nested())
    }
}

/// The entries that are called `tag`. They must all be one image, which may have an entry for each platform.
fn select<T>(mut entries: Vec<T>, tag: Option<&str>, names: impl Fn(&T) -> Vec<&str>) -> Result<Vec<T>, ImageError> {
    let known: Vec<_> = entries.iter().flat_map(&names).take(16).map(|name| format!("{name:.100}")).collect();
    let known = if known.is_empty() { "no tag".into() } else { known.join(", ") };
    if let Some(tag) = tag {
        let matches = |name: &&str| {
            name.strip_suffix(tag).is_some_and(|before| before.is_empty() || before.ends_with([':', '/']))
                || name.strip_suffix(":latest") == Some(tag)
        };
        let exact = entries.iter().any(|entry| names(entry).contains(&tag));
        entries.retain(|entry| if exact { names(entry).contains(&tag) } else { names(entry).iter().any(matches) });
    }
    match entries.first().map(&names) {
        None => Err(LayoutError::NoSuchTag { known }.into()),
        Some(first) if entries.iter().all(|entry| names(entry) == first) => Ok(entries),
        Some(_) => Err(LayoutError::SeveralImages { known }.into()),
    }
}

/// A member's path, which cannot leave the layout.
fn normalise(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut inside, part| {
        match part {
            Component::Normal(name) => inside.push(name),
            Component::ParentDir => _ = inside.pop(),
            _ => {}
        }
        inside
    })
}

/// The plain form of a compressed archive. It is kept, so that later runs can skip over the layers.
async fn decompress(archive: Blob, digest: Digest, shelf: &Shelf) -> Result<Blob, ImageError> {
    let held = match shelf.find(ShelfEntry::Archive(digest)).await? {
        Found::Ready(held) => held,
        Found::Missing(claim) => {
            let allowance = ImageAllowance::for_stored(archive.size)?;
            let _guard = allowance.guard();
            let expand = move || {
                let mut plain = File::create_new(&claim.path)?;
                io::copy(&mut Expanded::new(archive.clone(), &allowance)?, &mut plain)?;
                archive.verify(digest).map_err(|_| LayoutError::Changed)?;
                plain.sync_data()?;
                Ok(claim.publish()?)
            };
            blocking(expand).await?
        }
    };
    Ok(Blob::open(&held.path)?)
}
