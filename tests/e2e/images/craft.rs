//! Images made byte by byte, so that they can be as odd as a test needs.

use std::{collections::BTreeMap, fs, io::Write, path::PathBuf};

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};

use crate::support::{Project, have_program};

pub const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[must_use]
pub fn have_busybox() -> bool {
    have_program("busybox")
}

/// A tar stream that takes any name, which the tar crate's builder would not.
#[derive(Clone, Default)]
pub struct Tar(pub Vec<u8>);

impl Tar {
    /// A header alone, which claims `size` bytes.
    pub fn header(mut self, kind: EntryType, path: &str, link: &str, mode: u32, size: u64) -> Self {
        for (extension, name) in [(EntryType::GNULongName, path), (EntryType::GNULongLink, link)] {
            if name.len() > 100 {
                self = self.entry(extension, "././@LongLink", "", 0, format!("{name}\0").as_bytes());
            }
        }
        let mut header = Header::new_gnu();
        let fields = header.as_old_mut();
        for (field, name) in [(&mut fields.name, path), (&mut fields.linkname, link)] {
            field.iter_mut().zip(name.bytes()).for_each(|(to, byte)| *to = byte);
        }
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_mtime(1_700_000_000);
        header.set_size(size);
        header.set_cksum();
        self.0.extend(header.as_bytes());
        self
    }

    pub fn entry(self, kind: EntryType, path: &str, link: &str, mode: u32, content: &[u8]) -> Self {
        let mut bytes = self.header(kind, path, link, mode, content.len() as u64).0;
        bytes.extend_from_slice(content);
        bytes.resize(bytes.len().next_multiple_of(512), 0);
        Self(bytes)
    }

    pub fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.entry(EntryType::Regular, path, "", 0o644, content.as_ref())
    }

    pub fn folder(self, path: &str) -> Self {
        self.header(EntryType::Directory, path, "", 0o755, 0)
    }

    pub fn symlink(self, path: &str, target: &str) -> Self {
        self.header(EntryType::Symlink, path, target, 0o777, 0)
    }

    pub fn hard_link(self, path: &str, target: &str) -> Self {
        self.header(EntryType::Link, path, target, 0o644, 0)
    }

    pub fn end(mut self) -> Vec<u8> {
        self.0.extend([0; 1024]);
        self.0
    }
}

/// An image's parts, before they are put into a layout or a registry.
#[derive(Clone)]
pub struct Image {
    pub config: Value,
    /// As they are stored.
    pub layers: Vec<Vec<u8>>,
}

impl Image {
    /// BusyBox and `tests/fixtures/images/agent.sh`.
    pub fn agent() -> Self {
        let path = std::env::var_os("PATH").unwrap();
        let busybox = std::env::split_paths(&path).find_map(|dir| fs::read(dir.join("busybox")).ok()).unwrap();
        let base = Tar::default().folder("bin").entry(EntryType::Regular, "bin/busybox", "", 0o755, &busybox);
        let base = ["sh", "nc", "head", "tr", "cat", "cut", "id", "stat", "sleep", "wget"]
            .iter()
            .fold(base, |base, applet| base.symlink(&format!("bin/{applet}"), "busybox"))
            .file("agent.sh", include_str!("../../fixtures/images/agent.sh"));
        let config = json!({
            "os": "linux",
            "architecture": ARCHITECTURE,
            "config": {"Entrypoint": ["sh", "-c"], "Cmd": ["exec nc -ll -p $PORT -e sh /agent.sh"], "Env": ["PATH=/bin"]},
            "rootfs": {"type": "layers", "diff_ids": []},
        });
        Self { config, layers: Vec::new() }.layer(base)
    }

    pub fn layer(self, tar: Tar) -> Self {
        self.stored_layer(&tar.end(), <[u8]>::to_vec)
    }

    pub fn stored_layer(mut self, plain: &[u8], store: impl FnOnce(&[u8]) -> Vec<u8>) -> Self {
        self.config["rootfs"]["diff_ids"].as_array_mut().unwrap().push(digest(plain).into());
        self.layers.push(store(plain));
        self
    }

    /// Sets a field of the process's configuration, such as `User`.
    pub fn with(mut self, field: &str, value: Value) -> Self {
        self.config["config"][field] = value;
        self
    }

    pub fn id(&self) -> String {
        digest(self.config.to_string())
    }

    pub fn manifest(&self) -> Vec<u8> {
        let describe = |kind: &str, bytes: &[u8]| json!({"mediaType": format!("application/vnd.oci.image.{kind}"), "digest": digest(bytes), "size": bytes.len()});
        let layers: Vec<_> = self.layers.iter().map(|layer| describe("layer.v1.tar", layer)).collect();
        let config = describe("config.v1+json", self.config.to_string().as_bytes());
        json!({"schemaVersion": 2, "config": config, "layers": layers}).to_string().into_bytes()
    }

    /// Its entry in an index.
    pub fn listing(&self, tag: &str) -> Value {
        json!({
            "digest": digest(self.manifest()),
            "size": self.manifest().len(),
            "platform": {"os": self.config["os"], "architecture": self.config["architecture"]},
            "annotations": {"org.opencontainers.image.ref.name": tag},
        })
    }

    /// Everything in it, by digest.
    pub fn blobs(&self) -> BTreeMap<String, Vec<u8>> {
        let documents = [self.manifest(), self.config.to_string().into_bytes()];
        documents.into_iter().chain(self.layers.clone()).map(|bytes| (digest(&bytes), bytes)).collect()
    }

    /// Writes an OCI layout into the project's folder `dir`.
    pub fn write(&self, project: &Project, dir: &str) {
        layout(&[("latest", self)])
            .into_iter()
            .for_each(|(name, bytes)| project.write(&format!("{dir}/{name}"), bytes));
    }
}

/// The files of an OCI layout of these tagged images.
pub fn layout(images: &[(&str, &Image)]) -> BTreeMap<String, Vec<u8>> {
    let index =
        json!({"schemaVersion": 2, "manifests": Vec::from_iter(images.iter().map(|(tag, it)| it.listing(tag)))});
    let blobs = images.iter().flat_map(|(_, image)| image.blobs());
    let blobs = blobs.map(|(digest, bytes)| (format!("blobs/{}", digest.replace(':', "/")), bytes));
    blobs.chain([("index.json".into(), index.to_string().into_bytes())]).collect()
}

/// Where the layout in the project's folder `image` keeps these bytes.
pub fn blob_path(project: &Project, bytes: impl AsRef<[u8]>) -> PathBuf {
    project.path("image/blobs").join(digest(bytes).replace(':', "/"))
}
