//! Mistakes in files that people write, as miette diagnostics.

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet},
    fmt,
    sync::Arc,
};

use miette::{Diagnostic, LabeledSpan, Severity, SourceCode};

use super::source::{Place, SourceFile, printable};

/// One mistake: its cause, where it is, and what to do about it.
#[derive(Clone, Debug, Default, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    message: String,
    severity: Severity,
    position: Option<FileOffset>,
    file: Option<Arc<SourceFile>>,
    labels: Vec<LabeledSpan>,
    help: Option<String>,
    /// Labels in other files, since a miette diagnostic shows one source.
    elsewhere: Vec<Problem>,
}

/// A file's name and an offset in it.
type FileOffset = (String, usize);

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: short(&message.into()), ..Self::default() }
    }

    /// Marks a place. The first one is where the problem is said to be.
    pub fn at(mut self, place: &Place, label: impl Into<String>) -> Self {
        self.position.get_or_insert_with(|| (place.file.name.clone(), place.span.range().start));
        if !place.is_quotable() {
            self.message += &printable(&format!(" (at {place})"));
            return self;
        }
        let file = self.file.get_or_insert_with(|| place.file.clone());
        let (label, span) = (Some(short(&label.into())).filter(|label| !label.is_empty()), place.span.range());
        if !Arc::ptr_eq(file, &place.file) {
            self.elsewhere.push(Self::new("see also").at(place, label.unwrap_or_default()));
        } else if self.labels.is_empty() {
            self.labels.push(LabeledSpan::new_primary_with_span(label, span));
        } else {
            self.labels.push(LabeledSpan::new_with_span(label, span));
        }
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(short(&help.into()));
        self
    }

    /// Helps with the candidate that `found` most looks like, or else with the list of them.
    pub fn suggest<S: AsRef<str>>(self, found: &str, candidates: impl IntoIterator<Item = S>) -> Self {
        match suggestion(found, candidates) {
            Some(help) => self.help(help),
            None => self,
        }
    }
}

/// Messages quote what people wrote, which can be any length. The end of one says as much as its start.
fn short(text: &str) -> String {
    const HALF: usize = 1000;
    if text.len() <= 2 * HALF {
        return printable(text);
    }
    printable(&format!(
        "{}…{}",
        &text[..text.floor_char_boundary(HALF)],
        &text[text.ceil_char_boundary(text.len() - HALF)..]
    ))
}

/// The problem of something that may stand once. `what` comes before "twice".
pub fn twice(what: &str, again: &Place, first: &Place) -> Problem {
    Problem::new(format!("{what} twice")).at(again, "again here").at(first, "first here").help("keep one of them")
}

/// The candidate that `found` is a near miss of.
pub fn nearest<S: AsRef<str>>(found: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    let plain = |word: &str| word.chars().take(80).collect::<String>().to_lowercase().replace('_', "-");
    let found = plain(found);
    let measured = candidates.into_iter().map(|it| (strsim::osa_distance(&found, &plain(it.as_ref())), it));
    let (distance, nearest) = measured.min_by_key(|(distance, _)| *distance)?;
    (distance <= found.chars().count().div_ceil(3)).then_some(nearest)
}

/// "did you mean …?" for a near miss, else the choices. `None` when there are none.
pub fn suggestion<S: AsRef<str>>(found: &str, candidates: impl IntoIterator<Item = S>) -> Option<String> {
    const LISTED: usize = 24;
    let candidates = Some(Vec::from_iter(candidates)).filter(|candidates| !candidates.is_empty())?;
    if let Some(nearest) = nearest(found, &candidates) {
        return Some(format!("did you mean `{}`?", nearest.as_ref()));
    }
    let listed: Vec<_> = candidates.iter().take(LISTED).map(|candidate| format!("`{}`", candidate.as_ref())).collect();
    Some(format!("the choices are {}{}", listed.join(", "), if candidates.len() > LISTED { ", …" } else { "" }))
}

impl Diagnostic for Problem {
    fn severity(&self) -> Option<Severity> {
        Some(self.severity)
    }

    fn help(&self) -> Option<Box<dyn fmt::Display + '_>> {
        self.help.as_ref().map(|help| Box::new(help) as _)
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        self.file.as_deref().map(|file| file as _)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        Some(Box::new(self.labels.iter().cloned()))
    }

    fn related(&self) -> Option<Box<dyn Iterator<Item = &dyn Diagnostic> + '_>> {
        Some(Box::new(self.elsewhere.iter().map(|problem| problem as _)))
    }
}

/// Collects problems, so that one run reports them all.
#[derive(Debug, Default)]
pub struct Problems {
    list: RefCell<Vec<Problem>>,
    warnings: RefCell<Vec<Problem>>,
    reported: Cell<usize>,
    /// A node is decoded once for each cell of its matrix, but its mistakes are told once.
    seen: RefCell<HashSet<(String, Option<FileOffset>)>>,
    /// How often each message has come, where only its first place is told.
    repeats: Option<RefCell<HashMap<String, usize>>>,
}

impl Problems {
    /// Past this many, more would only bury the first.
    pub const MOST: usize = 100;

    pub fn add(&self, problem: Problem) {
        self.reported.update(|count| count + 1);
        if !self.is_full() && self.is_new(&problem) {
            self.list.borrow_mut().push(problem);
        }
    }

    /// Runs `read` on a data file, where one mistake tends to stand in every row, and tells each mistake once.
    pub fn by_row<T>(&self, read: impl FnOnce(&Self) -> T) -> T {
        let rows = Self { repeats: Some(RefCell::default()), ..Self::default() };
        let result = read(&rows);
        let repeats = rows.repeats.unwrap_or_default().into_inner();
        for mut problem in rows.list.into_inner() {
            if let Some(count @ 2..) = repeats.get(&problem.message) {
                problem.message += &format!(" (the first of {count} such rows)");
            }
            self.add(problem);
        }
        rows.warnings.into_inner().into_iter().for_each(|warning| self.warn(warning));
        result
    }

    /// Notes what the author should know, and what does not stop a run.
    pub fn warn(&self, problem: Problem) {
        if self.is_new(&problem) {
            self.warnings.borrow_mut().push(Problem { severity: Severity::Warning, ..problem });
        }
    }

    pub fn take_warnings(&self) -> Vec<Problem> {
        self.warnings.take()
    }

    fn is_new(&self, problem: &Problem) -> bool {
        let is_first = |repeats: &RefCell<HashMap<String, usize>>| {
            *repeats.borrow_mut().entry(problem.message.clone()).and_modify(|count| *count += 1).or_insert(1) == 1
        };
        self.seen.borrow_mut().insert((problem.message.clone(), problem.position.clone()))
            && self.repeats.as_ref().is_none_or(is_first)
    }

    /// How many have been added, repeats included. It grows whenever something is wrong, even if that is told already.
    pub fn reported(&self) -> usize {
        self.reported.get()
    }

    pub fn len(&self) -> usize {
        self.list.borrow().len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn is_full(&self) -> bool {
        self.len() >= Self::MOST
    }

    /// The problems by file and position.
    pub fn into_list(self) -> Vec<Problem> {
        let mut list = self.list.into_inner();
        list.sort_by(|a, b| a.position.cmp(&b.position));
        list
    }

    /// `value` if nothing was wrong, else the problems.
    pub fn finish<T>(self, value: Option<T>) -> Result<T, Vec<Problem>> {
        let list = self.into_list();
        value.filter(|_| list.is_empty()).ok_or(list)
    }
}
