//! The files of an agent's folder that say something about it. Nothing in them is run.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use regex::Regex;
use walkdir::{DirEntry, WalkDir};

use crate::encoding;

const MOST_FILES: usize = 2_000;
const MOST_BYTES: u64 = 256 * 1024;
const DEEPEST: usize = 6;
const CODE: [&str; 4] = ["py", "js", "mjs", "ts"];
/// Folders that hold no code of the agent's own.
const FOREIGN: [&str; 8] = ["node_modules", "site-packages", "__pycache__", "tests", "test", "build", "dist", "target"];

pub struct AgentFolder {
    dir: PathBuf,
    /// The nearest to the top first.
    pub code: Vec<CodeFile>,
    /// Files such as `.env`, which usually hold real keys.
    pub env_files: Vec<String>,
}

pub struct CodeFile {
    /// From the top of the folder.
    pub path: String,
    /// Without the lines that are comments.
    pub text: String,
}

impl AgentFolder {
    pub fn read(dir: &Path) -> Self {
        let mut folder = Self { dir: Path::new(".").join(dir), code: Vec::new(), env_files: Vec::new() };
        let walk = WalkDir::new(&folder.dir).min_depth(1).max_depth(DEEPEST).sort_by_file_name().into_iter();
        let files = walk.filter_entry(|entry| !is_foreign(entry)).flatten().filter(|it| it.file_type().is_file());
        let mut paths: Vec<_> =
            files.filter_map(|file| Some(file.path().strip_prefix(&folder.dir).ok()?.to_str()?.to_owned())).collect();
        paths.sort_by_key(|path| path.matches('/').count());
        let (env_file, sample) =
            (pattern(r"(^|/)(\.env(\.[^/]+|rc)?|[^/]+\.env)$"), pattern("example|sample|template"));
        let is_real = |path: &&String| env_file.is_match(path) && !sample.is_match(file_name(path));
        folder.env_files = paths.iter().filter(is_real).cloned().collect();
        let is_code = |path: &String| path.rsplit_once('.').is_some_and(|(_, ending)| CODE.contains(&ending));
        paths.retain(|path| is_code(path) && !file_name(path).starts_with("test_"));
        let code =
            paths.into_iter().take(MOST_FILES).filter_map(|path| Some(CodeFile { text: folder.text(&path)?, path }));
        folder.code = code.collect();
        folder
    }

    pub fn has(&self, path: &str) -> bool {
        self.dir.join(path).is_file()
    }

    /// A file, without the lines that are comments.
    pub fn text(&self, path: &str) -> Option<String> {
        let mut bytes = Vec::new();
        self.has(path).then(|| File::open(self.dir.join(path)))?.ok()?.take(MOST_BYTES).read_to_end(&mut bytes).ok()?;
        let is_comment = |line: &str| ["#", "//"].iter().any(|start| line.trim_start().starts_with(start));
        Some(
            encoding::decode_lossy(&bytes).lines().filter(|line| !is_comment(line)).flat_map(|it| [it, "\n"]).collect(),
        )
    }

    pub fn pyproject(&self) -> Option<toml::Table> {
        self.text("pyproject.toml")?.parse().ok()
    }

    /// The file that lists its Python packages.
    pub fn requirements(&self) -> Option<&'static str> {
        let listed =
            || self.pyproject().is_some_and(|it| it.get("project").is_some_and(|it| it.get("dependencies").is_some()));
        self.has("requirements.txt").then_some("requirements.txt").or_else(|| listed().then_some("pyproject.toml"))
    }

    pub fn python(&self) -> impl Iterator<Item = &CodeFile> {
        self.code.iter().filter(|file| file.path.ends_with(".py"))
    }

    /// What the first group of `regex` holds at each match in the code.
    pub fn find(&self, regex: &str) -> Vec<&str> {
        let regex = pattern(regex);
        self.code.iter().flat_map(|file| captured(&regex, &file.text)).collect()
    }

    /// Its name, as an image may have it.
    pub fn name(&self) -> String {
        let dir = self.dir.canonicalize().unwrap_or_default();
        let name = dir.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let words: Vec<_> =
            name.split(|char: char| !char.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).collect();
        if words.is_empty() { "agent".into() } else { words.join("-") }
    }
}

pub fn pattern(regex: &str) -> Regex {
    Regex::new(regex).expect("the patterns are Gauntlet's own, with what they quote escaped")
}

/// At each match, the first group that took part in it.
pub fn captured<'a>(regex: &Regex, text: &'a str) -> Vec<&'a str> {
    regex.captures_iter(text).filter_map(|groups| Some(groups.iter().skip(1).flatten().next()?.as_str())).collect()
}

pub fn first<'a>(regex: &str, text: &'a str) -> Option<&'a str> {
    captured(&pattern(regex), text).first().copied()
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn is_foreign(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    entry.file_type().is_dir()
        && (name.starts_with('.') || FOREIGN.contains(&&*name) || entry.path().join("pyvenv.cfg").exists())
}
