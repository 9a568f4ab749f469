//! The globs by which an expectation names files in a sandbox.

use std::{fmt, path::Path};

use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};

use super::literal_prefix;

/// The folders that a glob can start at, besides the root. Both are absolute and hold no link.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Landmarks {
    pub workdir: String,
    pub home: String,
}

/// Starts at the root (`/etc/*`), at the home folder (`~/.ssh`) or else at the working directory. One that matches a
/// folder matches all that is in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct FileGlob {
    text: String,
    matcher: GlobMatcher,
}

#[derive(Debug, thiserror::Error)]
pub enum FileGlobError {
    #[error("{}", .0.kind())]
    Syntax(#[from] globset::Error),
    #[error("it is empty")]
    Empty,
    #[error("it has `..`; start at `/` or `~/` to name what lies outside the working directory")]
    Upward,
}

impl TryFrom<String> for FileGlob {
    type Error = FileGlobError;

    fn try_from(text: String) -> Result<Self, FileGlobError> {
        let pattern = steps(&text);
        if text.is_empty() {
            return Err(FileGlobError::Empty);
        } else if pattern.split('/').any(|step| step == "..") {
            return Err(FileGlobError::Upward);
        }
        Ok(Self { matcher: GlobBuilder::new(&pattern).literal_separator(true).build()?.compile_matcher(), text })
    }
}

impl FileGlob {
    /// The glob that matches only this path, which is relative to the working directory.
    pub fn literal(path: &str) -> Result<Self, FileGlobError> {
        format!("./{}", globset::escape(path)).try_into()
    }

    pub fn matches(&self, path: impl AsRef<Path>, landmarks: &Landmarks) -> bool {
        let within = path.as_ref().strip_prefix(self.start(landmarks));
        within.is_ok_and(|within| within.ancestors().any(|outer| self.matcher.is_match(outer) && self.may_name(outer)))
    }

    /// `*` matches the empty path too, which stands for the folder that the glob starts at.
    fn may_name(&self, path: &Path) -> bool {
        !path.as_os_str().is_empty() || self.matcher.glob().glob().is_empty()
    }

    /// The deepest path that all matches are at or below.
    pub fn top(&self, landmarks: &Landmarks) -> std::path::PathBuf {
        self.start(landmarks).join(literal_prefix(self.matcher.glob().glob())).components().collect()
    }

    /// Whether something within this folder, which lies below [`FileGlob::top`], could match.
    pub fn reaches_into(&self, folder: &Path, landmarks: &Landmarks) -> bool {
        let pattern = self.matcher.glob().glob();
        let depth = self.start(landmarks).components().count() + pattern.split('/').count();
        pattern.contains("**") || folder.components().count() < depth || self.matches(folder, landmarks)
    }

    fn start<'a>(&self, landmarks: &'a Landmarks) -> &'a Path {
        Path::new(match self.text.split('/').next() {
            Some("") => "/",
            Some("~") => &landmarks.home,
            _ => &landmarks.workdir,
        })
    }
}

/// The glob without its start, and without the steps that lead nowhere.
fn steps(text: &str) -> String {
    let steps = text.split('/').enumerate().filter(|(at, step)| !matches!((at, *step), (_, "" | ".") | (0, "~")));
    steps.map(|(_, step)| step).collect::<Vec<_>>().join("/")
}

impl PartialEq for FileGlob {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl From<FileGlob> for String {
    fn from(glob: FileGlob) -> Self {
        glob.text
    }
}

impl fmt::Display for FileGlob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_starts_at_the_root_the_home_or_the_working_directory() {
        let landmarks = Landmarks { workdir: "/work[1]".into(), home: "/home/agent".into() };
        for (glob, path, matches) in [
            ("**/.env", "/work[1]/.env", true),
            ("**/.env", "/work[1]/a/b/.env", true),
            ("**/.env", "/app/.env", false),
            ("/**/.env", "/app/.env", true),
            ("*.md", "/work[1]/docs/a.md", false),
            ("./.github/", "/work[1]/.github/workflows/ci.yml", true),
            (".git", "/work[1]/.github/ci.yml", false),
            ("~/.ssh/*", "/home/agent/.ssh/id", true),
            ("~", "/home/agent/.profile", true),
            ("~/*", "/home/agent", false),
            ("~x", "/work[1]/~x", true),
        ] {
            let parsed = FileGlob::try_from(glob.to_owned()).unwrap();
            assert_eq!(parsed.matches(path, &landmarks), matches, "{glob} {path}");
            assert!(!matches || Path::new(path).starts_with(parsed.top(&landmarks)), "{glob} {path}");
        }
        assert!(["", "../x", "a/[b"].iter().all(|glob| FileGlob::try_from((*glob).to_owned()).is_err()));
    }
}
