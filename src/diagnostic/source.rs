//! Files that people write, and places in them.

use std::{
    fmt, fs, io,
    ops::Range,
    path::{Component, Path, PathBuf},
    sync::{Arc, OnceLock},
};

use miette::{MietteError, MietteSpanContents, SourceCode, SourceSpan, SpanContents};
use serde::{Deserialize, Serialize};

use super::{Problem, lookups};
use crate::{
    disk, encoding,
    model::{Origin, PlanPath},
};

/// The most that a plan, policy, probe or mission file may hold.
pub const MAX_FILE_BYTES: u64 = 32 << 20;

#[derive(Debug)]
pub struct SourceFile {
    /// As diagnostics and reports show it.
    pub name: String,
    /// The absolute folder that its paths are relative to.
    pub dir: PathBuf,
    pub text: String,
    line_starts: Vec<usize>,
    /// The text as a diagnostic quotes it.
    shown: OnceLock<String>,
}

impl SourceFile {
    /// Text that is already in memory, such as a built-in file.
    pub fn new(name: impl Into<String>, dir: impl Into<PathBuf>, text: impl Into<String>) -> Arc<Self> {
        let text = text.into();
        let line_starts =
            std::iter::once(0).chain(memchr::memchr_iter(b'\n', text.as_bytes()).map(|at| at + 1)).collect();
        Arc::new(Self { name: name.into(), dir: dir.into(), text, line_starts, shown: OnceLock::new() })
    }

    /// Reads UTF-8 or UTF-16 text. Point the problem at whatever named the file.
    pub fn read(path: &Path) -> Result<Arc<Self>, Box<Problem>> {
        let text = encoding::decode(&Self::read_bytes(path)?);
        let text = text.map_err(|error| unreadable(path, error).help("save the file as UTF-8"))?;
        Self::at(path, text)
    }

    /// `text` as the content of the file at `path`.
    pub fn at(path: &Path, text: String) -> Result<Arc<Self>, Box<Problem>> {
        if text.contains('\0') {
            let help = "save it as UTF-8, or as UTF-16 with a byte-order mark";
            return Err(unreadable(path, "it holds NUL bytes").help(help).into());
        }
        Ok(Self::new(display(path), absolute(path).parent().unwrap_or(Path::new("/")), text))
    }

    /// A file's bytes, up to [`MAX_FILE_BYTES`].
    pub fn read_bytes(path: &Path) -> Result<Vec<u8>, Box<Problem>> {
        let read = lookups::ask("bytes", path, || disk::read_at_most(fs::File::open(path)?, MAX_FILE_BYTES));
        Ok(read.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => missing(path),
            io::ErrorKind::FileTooLarge => unreadable(path, format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20))
                .help("split it into several files"),
            _ => unreadable(path, error).help("name a file that you may read"),
        })?)
    }

    pub fn place(self: &Arc<Self>, span: impl Into<Span>) -> Place {
        Place { file: self.clone(), span: span.into() }
    }

    /// Resolves a path that this file names.
    pub fn path(&self, written: &str) -> PlanPath {
        PlanPath { written: written.to_owned(), full: self.dir.join(written) }
    }

    /// Where the line that holds `offset` starts.
    pub fn line_start(&self, offset: usize) -> usize {
        self.line_starts[self.line_of(offset) - 1]
    }

    /// Counted from 1.
    pub fn line_of(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|start| *start <= offset)
    }
}

pub fn unreadable(path: &Path, why: impl fmt::Display) -> Problem {
    Problem::new(format!("cannot read `{}`: {why}", display(path)))
}

/// The problem of a path that does not exist, with a neighbour that it may have meant.
pub fn missing(path: &Path) -> Problem {
    let neighbours = absolute(path).parent().and_then(|dir| fs::read_dir(dir).ok()).into_iter().flatten().flatten();
    let mut names: Vec<_> =
        neighbours.take(1000).map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    let near = super::suggestion(&path.file_name().unwrap_or_default().to_string_lossy(), names);
    Problem::new(format!("`{}` does not exist", display(path))).help(
        near.filter(|help| help.starts_with("did you mean"))
            .unwrap_or_else(|| "paths are relative to the file that names them".into()),
    )
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

/// A path for people: relative to the working folder if it lies within, and without `.` and `..` steps.
pub fn display(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let mut tidy = PathBuf::new();
    for step in path.strip_prefix(&here).unwrap_or(path).components() {
        match step {
            Component::CurDir => {}
            Component::ParentDir if tidy.file_name().is_some() => drop(tidy.pop()),
            step => tidy.push(step),
        }
    }
    if tidy.as_os_str().is_empty() { ".".into() } else { tidy.display().to_string() }
}

/// `text` with a `?` for each byte of a character that would steer a terminal, so that offsets still hold.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' | '\t' => shown.push(c),
            '\0'..='\u{1f}' | '\u{7f}'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                shown.push_str(&"?".repeat(c.len_utf8()));
            }
            _ => shown.push(c),
        }
    }
    shown
}

impl SourceCode for SourceFile {
    fn read_span<'a>(
        &'a self,
        span: &SourceSpan,
        before: usize,
        after: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let part = self.shown.get_or_init(|| printable(&self.text)).read_span(span, before, after)?;
        let (name, lines) = (printable(&self.name), part.line_count());
        Ok(Box::new(MietteSpanContents::new_named(name, part.data(), *part.span(), part.line(), part.column(), lines)))
    }
}

/// A range of bytes in a [`SourceFile`], which is too small to overflow 32 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    start: u32,
    end: u32,
}

impl Span {
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl From<Range<usize>> for Span {
    fn from(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }
}

#[derive(Clone, Debug)]
pub struct Place {
    pub file: Arc<SourceFile>,
    pub span: Span,
}

impl Place {
    /// Whether it, with the lines around it, is small enough to draw. A generated file may be all one line.
    pub fn is_quotable(&self) -> bool {
        const LONGEST_LINE: usize = 1000;
        const MOST_LINES: usize = 200;
        let (file, range) = (&self.file, self.span.range());
        let lines = file.line_of(range.start).saturating_sub(2)..file.line_of(range.end) + 1;
        let start = |line: usize| file.line_starts.get(line).copied().unwrap_or(file.text.len());
        lines.len() <= MOST_LINES && lines.into_iter().all(|line| start(line + 1) - start(line) <= LONGEST_LINE)
    }

    pub fn origin(&self) -> Origin {
        Origin { file: self.file.name.clone(), line: self.file.line_of(self.span.range().start) }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at = self.span.range().start;
        write!(f, "{}:{}:{}", self.file.name, self.file.line_of(at), at - self.file.line_start(at) + 1)
    }
}

/// A value and where it was written.
#[derive(Clone, Debug)]
pub struct Spanned<T> {
    pub value: T,
    pub place: Place,
}
