//! What a `requirements.txt` or a `pyproject.toml` asks for.
//!
//! The file is the agent's, so uv never sees it. Even with `--no-build`, a line such as `-e .` or `--no-binary NAME` makes
//! uv run a package's build script. It gets only the lines that are known to do no such thing.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    cache::{Files, Hashed},
    encoding,
};

const MOST_NESTED: usize = 16;

/// Options that only say where to find wheels or which to choose, and whether each takes a value.
const HARMLESS: [(&str, bool); 9] = [
    ("-i", true),
    ("--index-url", true),
    ("--extra-index-url", true),
    ("--trusted-host", true),
    ("--only-binary", true),
    ("--no-index", false),
    ("--pre", false),
    ("--prefer-binary", false),
    ("--require-hashes", false),
];

#[derive(Debug, thiserror::Error)]
pub enum ListingError {
    #[error("cannot read {}: {cause}", file.display())]
    Unreadable { file: PathBuf, cause: io::Error },
    #[error("{} is not valid: {cause}", file.display())]
    Toml { file: PathBuf, cause: Box<toml::de::Error> },
    #[error(
        "{} has no `dependencies` under `[project]`. Export them to a requirements.txt, as with `uv export \
         --no-emit-project` or `poetry export`, and name that", .0.display()
    )]
    NoDependencies(PathBuf),
    #[error(
        "{} has `{word:.80}`, which could run a package's code on this machine. Remove that line: the agent's own code \
         is at /app, and all else must come as wheels", file.display()
    )]
    Unsafe { file: PathBuf, word: String },
    #[error("{} includes itself, or files more than {MOST_NESTED} deep", .0.display())]
    TooDeep(PathBuf),
}

#[derive(Default, Serialize)]
pub struct RequirementList {
    pub wanted: Vec<String>,
    pub constraints: Vec<String>,
    /// The wheels on this machine that the lines name, which can change behind their names.
    local: Hashed,
    /// Those, and the files that the lines were read from.
    #[serde(skip)]
    pub paths: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct PyProject {
    project: Option<ProjectTable>,
}

#[derive(Deserialize)]
struct ProjectTable {
    dependencies: Option<Vec<String>>,
}

impl RequirementList {
    pub fn read(file: &Path, files: &Files) -> Result<Self, ListingError> {
        let mut listing = Self::default();
        listing.include(file, files, false, 0)?;
        Ok(listing)
    }

    fn include(&mut self, file: &Path, files: &Files, constrains: bool, depth: usize) -> Result<(), ListingError> {
        if depth > MOST_NESTED {
            return Err(ListingError::TooDeep(file.into()));
        }
        self.paths.push(file.into());
        for line in lines(file)? {
            let refuse = |word: &str| Err(ListingError::Unsafe { file: file.into(), word: word.into() });
            let beside = |path: &str| file.with_file_name(path.strip_prefix("file://").unwrap_or(path));
            let mut words: Vec<String> = line.split_whitespace().map(str::to_owned).collect();
            if let Some((option, value)) =
                words.first().filter(|it| it.starts_with("--")).and_then(|it| it.split_once('='))
            {
                words.splice(..1, [option.to_owned(), value.to_owned()]);
            }
            let is_option = |word: &&String| word.starts_with('-') && !word.starts_with("--hash");
            if let Some(word) = words.iter().skip(1).find(is_option).or(words.iter().find(|word| word.contains('\\'))) {
                return refuse(word);
            }
            let place = match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                [] => continue,
                [option @ ("-r" | "--requirement" | "-c" | "--constraint"), path] => {
                    let constrains = constrains || matches!(option, "-c" | "--constraint");
                    self.include(&beside(path), files, constrains, depth + 1)?;
                    continue;
                }
                ["-f" | "--find-links", _] => Some(1),
                [option, ref values @ ..] if HARMLESS.contains(&(option, values.len() == 1)) && values.len() < 2 => {
                    None
                }
                [first, ..] if first.starts_with('-') || matches!(first, "." | "./") => return refuse(first),
                ref requirement => requirement.iter().position(|word| word.ends_with(".whl")),
            };
            if let Some(word) = place.map(|at| &mut words[at])
                && let Ok(path) = fs::canonicalize(beside(word))
                && let Ok(url) = url::Url::from_file_path(&path)
            {
                let hashed = files.tree(&path, word, &|_| false);
                let unreadable =
                    |error| ListingError::Unreadable { file: path.clone(), cause: io::Error::other(error) };
                self.local.extend(hashed.map_err(unreadable)?);
                self.paths.push(beside(word));
                *word = url.into();
            }
            if constrains { &mut self.constraints } else { &mut self.wanted }.push(words.join(" "));
        }
        Ok(())
    }
}

/// One for each requirement or option, without comments.
fn lines(file: &Path) -> Result<Vec<String>, ListingError> {
    let text = fs::read(file).and_then(|bytes| encoding::decode(&bytes).map_err(io::Error::other));
    let text = text.map_err(|cause| ListingError::Unreadable { file: file.into(), cause })?;
    if file.extension().is_some_and(|extension| extension == "toml") {
        let parsed: PyProject =
            toml::from_str(&text).map_err(|cause| ListingError::Toml { file: file.into(), cause: Box::new(cause) })?;
        return parsed.project.and_then(|it| it.dependencies).ok_or_else(|| ListingError::NoDependencies(file.into()));
    }
    let uncommented = |line: &str| {
        let words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
        words.collect::<Vec<_>>().join(" ")
    };
    let joined = text.lines().map(uncommented).collect::<Vec<_>>().join("\n").replace("\\\n", " ");
    Ok(joined.lines().map(str::to_owned).collect())
}
