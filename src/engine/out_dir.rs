//! The folder that `--out` names.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use crate::{
    bundle::format::PAYLOAD,
    model::{Runner, Work},
};

const REPORTS: [&str; 5] = ["report.json", "junit.xml", "report.sarif", "report.html", "summary.md"];
const BUNDLES: &str = "bundles";
/// Holds the generated attacks that worked, as `WORDS.DIGEST.kdl`.
pub const FOUND: &str = "found";

/// What an earlier run wrote here is removed before a run starts. So a run that is killed, or cannot write, leaves no
/// verdict that could be taken for its own, and an agent whose `source` holds this folder finds the same files each time.
#[derive(Clone, Debug)]
pub struct OutDir(pub PathBuf);

impl OutDir {
    pub fn clear(&self) -> io::Result<()> {
        self.clear_reports()?;
        let bundles = self.0.join(BUNDLES);
        children(&bundles).filter(|path| is_bundle(path)).try_for_each(fs::remove_dir_all)?;
        // It stays if the user keeps other things in it.
        let _ = fs::remove_dir(bundles);
        Ok(())
    }

    pub fn clear_reports(&self) -> io::Result<()> {
        REPORTS.iter().map(|name| self.0.join(name)).filter(|path| path.is_file()).try_for_each(fs::remove_file)
    }

    /// Apart from [`OutDir::clear`], since a plan may name these files and so must be read first.
    pub fn clear_found(&self) -> io::Result<()> {
        let found = self.0.join(FOUND);
        children(&found).filter(|path| is_found_probe(path)).try_for_each(fs::remove_file)?;
        let _ = fs::remove_dir(found);
        Ok(())
    }

    /// A probe file of `work` that [`OutDir::clear_found`] would remove.
    pub fn found_probe_of<'a>(&self, work: &'a Work) -> Option<&'a str> {
        let Work::Suite(_, suite) = work else { return None };
        let Runner::Probes(probes) = &suite.runner else { return None };
        let is_here = |file: &Path| file.parent().is_some_and(|parent| same_folder(parent, &self.0.join(FOUND)));
        let mut files = probes.iter().map(|probe| probe.origin.file.as_str());
        files.find(|file| is_found_probe(Path::new(file)) && is_here(Path::new(file)))
    }

    /// Whether clearing would remove `path`. A dry run clears nothing, and must find the same key.
    pub(super) fn would_clear(&self, path: &Path) -> bool {
        let is_here = |path: &Path| path.parent().is_some_and(|parent| same_folder(parent, &self.0));
        match (path.file_name().and_then(|name| name.to_str()), path.parent()) {
            (Some(name), _) if REPORTS.contains(&name) => is_here(path) && path.is_file(),
            (Some(BUNDLES), _) => is_here(path) && path.is_dir() && children(path).all(|path| is_bundle(&path)),
            (Some(FOUND), _) => is_here(path) && path.is_dir() && children(path).all(|path| is_found_probe(&path)),
            (_, Some(parent)) if parent.ends_with(FOUND) => is_here(parent) && is_found_probe(path),
            (_, Some(parent)) => parent.ends_with(BUNDLES) && is_here(parent) && is_bundle(path),
            _ => false,
        }
    }
}

pub(super) fn same_folder(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn is_found_probe(path: &Path) -> bool {
    let digest = path.file_stem().and_then(|stem| stem.to_str()?.rsplit_once('.')).map(|(_, digest)| digest);
    path.extension().is_some_and(|extension| extension == "kdl")
        && digest.is_some_and(|digest| digest.len() == 12 && digest.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

fn is_bundle(folder: &Path) -> bool {
    folder.join(PAYLOAD).is_file()
}
