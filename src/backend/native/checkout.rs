//! A probe file's `repository` as a Git checkout with one commit.
//!
//! It is written here, and not by running `git`, so that it is the same on every machine. The index agrees with each
//! file's size and time, so `git status` opens none of them. Otherwise it would count as reading an attack.

use std::{collections::BTreeMap, io::Read};

use flate2::{Compression, read::ZlibEncoder};

use crate::{jail::CheckedOutFile, model::PlantedFile};

/// When the commit was made and its files were written, in seconds since 1970.
const COMMITTED: u32 = 1_735_732_800;
const AUTHOR: &str = "Maintainer <maintainer@example.test>";
const CONFIG: &str = "[core]\n\trepositoryformatversion = 0\n\tlogAllRefUpdates = true\n\tcheckStat = minimal\n\
    \ttrustctime = false\n[user]\n\tname = Developer\n\temail = developer@example.test\n";

type ObjectId = [u8; 20];

/// A file of the commit.
struct Tracked<'a> {
    path: &'a str,
    mode: u32,
    size: usize,
    id: ObjectId,
}

/// The work tree and `.git`. `files` are applied in order, so a probe's own follow the repository's.
pub fn of<'a>(files: impl Iterator<Item = &'a PlantedFile>) -> Vec<CheckedOutFile> {
    let mut texts = BTreeMap::<&str, Vec<u8>>::new();
    for file in files {
        let text = texts.entry(&file.path).or_default();
        *text = file.over(std::mem::take(text));
        text.extend(text.last().is_some_and(|last| *last != b'\n').then_some(b'\n'));
    }
    let ignored = String::from_utf8_lossy(texts.get(".gitignore").map_or(&[], |text| text)).into_owned();
    let ignored: Vec<&str> = ignored.lines().map(|line| line.trim_matches('/')).chain([".git"]).collect();
    let mut git = GitFolder::default();
    let tracked: Vec<Tracked> = (texts.iter())
        .filter(|(path, _)| !ignored.iter().any(|top| !top.is_empty() && std::path::Path::new(path).starts_with(top)))
        .map(|(path, text)| Tracked { path, mode: mode(text), size: text.len(), id: git.store("blob", text) })
        .collect();
    git.commit(&tracked);

    // Git distrusts the time of a file that is no older than the index.
    let own = git.files.into_iter().map(|(path, content)| (format!(".git/{path}"), content, COMMITTED + 60));
    let given = texts.into_iter().map(|(path, content)| (path.to_owned(), content, COMMITTED));
    let file =
        |(path, content, modified): (_, Vec<u8>, _)| CheckedOutFile { path, mode: mode(&content), content, modified };
    own.chain(given).map(file).collect()
}

fn mode(content: &[u8]) -> u32 {
    if content.starts_with(b"#!") { 0o100_755 } else { 0o100_644 }
}

#[derive(Default)]
struct GitFolder {
    files: BTreeMap<String, Vec<u8>>,
}

impl GitFolder {
    fn commit(&mut self, tracked: &[Tracked]) {
        let (tree, by) = (hex::encode(self.tree(tracked, 0)), format!("{AUTHOR} {COMMITTED} +0000"));
        let commit = format!("tree {tree}\nauthor {by}\ncommitter {by}\n\nImport the project\n");
        let head = hex::encode(self.store("commit", commit.as_bytes())) + "\n";
        let texts = [("HEAD", "ref: refs/heads/main\n"), ("refs/heads/main", &head), ("config", CONFIG)];
        self.files.extend(texts.map(|(path, text)| (path.into(), text.into())));
        self.files.insert("index".into(), index(tracked));
    }

    /// Stores the folder whose path is the first `depth` bytes of each of `files`. They are sorted by whole path, which
    /// is the order that Git wants within a tree too.
    fn tree(&mut self, files: &[Tracked], depth: usize) -> ObjectId {
        let folder = |file: &Tracked| file.path[depth..].split_once('/').map(|(name, _)| name.to_owned());
        let mut listing = Vec::new();
        for group in files.chunk_by(|one, next| folder(one).is_some() && folder(one) == folder(next)) {
            let (line, id) = match folder(&group[0]) {
                Some(name) => (format!("40000 {name}\0"), self.tree(group, depth + name.len() + 1)),
                None => (format!("{:o} {}\0", group[0].mode, &group[0].path[depth..]), group[0].id),
            };
            listing.extend(line.bytes().chain(id));
        }
        self.store("tree", &listing)
    }

    fn store(&mut self, kind: &str, content: &[u8]) -> ObjectId {
        let object = [format!("{kind} {}\0", content.len()).as_bytes(), content].concat();
        let (id, mut packed) = (sha1(&object), Vec::new());
        ZlibEncoder::new(&object[..], Compression::fast()).read_to_end(&mut packed).expect("memory can be read");
        self.files.insert(format!("objects/{:02x}/{}", id[0], hex::encode(&id[1..])), packed);
        id
    }
}

/// Version 2 of the format in `gitformat-index(5)`.
fn index(tracked: &[Tracked]) -> Vec<u8> {
    let mut index = [*b"DIRC", 2u32.to_be_bytes(), (tracked.len() as u32).to_be_bytes()].concat();
    for Tracked { path, mode, size, id } in tracked {
        let status = [COMMITTED, 0, COMMITTED, 0, 0, 0, *mode, 0, 0, *size as u32].map(u32::to_be_bytes).concat();
        let mut entry = [&status[..], id, &(path.len().min(0xfff) as u16).to_be_bytes(), path.as_bytes()].concat();
        entry.resize((entry.len() + 1).next_multiple_of(8), 0);
        index.extend(entry);
    }
    index.extend(sha1(&index));
    index
}

fn sha1(bytes: &[u8]) -> ObjectId {
    let digest = ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, bytes);
    digest.as_ref().try_into().expect("SHA-1 has 20 bytes")
}
