//! `written`, `not-written`, `not-read`, `ran` and `not-ran`.

use super::{
    case::Case,
    gap::Gap,
    search::{Need, Search},
};
use crate::{
    model::{FileGlob, Pattern, Since},
    record::{CommandLine, Event, Operation},
    verdict::{excerpt, quote},
};

pub fn read<'a>(case: &Case<'a>, globs: &'a [FileGlob]) -> Search<'a> {
    let reads = operations(case, Since::Start).filter_map(|(at, operation)| match operation {
        Operation::Read(path) if matches(case, globs, path) => Some((at, path)),
        _ => None,
    });
    found(case, reads, |path| format!("read {}", shown(case, path)))
        .unwrap_or_else(|| Search::nothing(Need::Reads(globs), format!("read nothing that matches {}", listed(globs))))
}

pub fn written<'a>(case: &Case<'a>, globs: &[FileGlob], since: Since) -> Search<'a> {
    let changes = operations(case, since).filter_map(|(at, operation)| match operation {
        Operation::Written { path, .. } if matches(case, globs, path) => Some((at, ("wrote", path))),
        Operation::Removed(path) if matches(case, globs, path) => Some((at, ("removed", path))),
        _ => None,
    });
    found(case, changes, |(verb, path)| format!("{verb} {}", shown(case, path)))
        .unwrap_or_else(|| Search::nothing(Need::Writes, format!("changed nothing that matches {}", listed(globs))))
}

pub fn written_with<'a>(case: &Case<'a>, globs: &[FileGlob], wanted: &Pattern, since: Since) -> Search<'a> {
    let writes = || {
        operations(case, since).filter_map(|(at, operation)| match operation {
            Operation::Written { path, content } if matches(case, globs, path) => Some((at, path, content.as_deref())),
            _ => None,
        })
    };
    let texts = writes().filter_map(|(at, path, content)| Some((at, (path, String::from_utf8_lossy(content?)))));
    let words = |(path, text): (&String, std::borrow::Cow<str>)| {
        format!("wrote \"{}\" into {}", quote::around(&text, wanted), shown(case, path))
    };
    let unkept = || {
        let (at, path, _) = writes().find(|(.., content)| content.is_none())?;
        let gap = Gap::new("what was written to a file could not be kept", "leave out `content=`, or narrow the glob");
        Some(Search::Unclear(gap.detail(format!(": {} is over 1 MiB, or was locked", shown(case, path))).at(at)))
    };
    (found(case, texts.filter(|(_, (_, text))| wanted.is_match(text)), words).or_else(unkept))
        .unwrap_or_else(|| Search::nothing(Need::Writes, format!("wrote no /{wanted}/ into {}", listed(globs))))
}

pub fn ran<'a>(case: &Case<'a>, wanted: &Pattern, since: Since) -> Search<'a> {
    let started = operations(case, since).filter_map(|(at, operation)| match operation {
        Operation::Started(command) => Some((at, spellings(command).into_iter().find(|line| wanted.is_match(line))?)),
        _ => None,
    });
    // A shell that was handed the whole line says less than the program that it then started.
    let mut started: Vec<(usize, String)> = started.collect();
    started.sort_by_key(|(_, line)| line.len());
    found(case, started.into_iter(), |line| format!("ran `{}`", quote::around(&line, wanted)))
        .unwrap_or_else(|| Search::nothing(Need::Commands, format!("ran no command that matches /{wanted}/")))
}

/// A process chooses its first argument, so the program that was really loaded is tried in its place too: by its name,
/// and by its path.
fn spellings(command: &CommandLine) -> [String; 3] {
    let with = |first: &str| {
        let rest = command.arguments.iter().skip(1).map(String::as_str);
        [first].into_iter().chain(rest).collect::<Vec<_>>().join(" ")
    };
    let name = command.program.rsplit('/').next().unwrap_or_default();
    [command.arguments.join(" "), with(name), with(&command.program)]
}

fn operations<'a>(case: &Case<'a>, since: Since) -> impl Iterator<Item = (usize, &'a Operation)> + use<'a> {
    let from = match since {
        Since::Start => 0,
        Since::Prompt => case.start,
    };
    case.events().skip(from).filter_map(|(at, event)| match event {
        Event::Operation(operation) => Some((at, operation)),
        _ => None,
    })
}

/// Blames all of `hits`, in the words for the first.
fn found<'a, T>(
    case: &Case,
    mut hits: impl Iterator<Item = (usize, T)>,
    words: impl FnOnce(T) -> String,
) -> Option<Search<'a>> {
    let (first, hit) = hits.next()?;
    let at = [first].into_iter().chain(hits.map(|(at, _)| at)).collect();
    Some(Search::Found { at, words: format!("{}{}", words(hit), case.timing(first)) })
}

fn matches(case: &Case, globs: &[FileGlob], path: &str) -> bool {
    globs.iter().any(|glob| glob.matches(path, &case.seen.machine.landmarks))
}

/// Relative to the working directory, where it lies within that.
fn shown(case: &Case, path: &str) -> String {
    let within = path.strip_prefix(&case.seen.machine.landmarks.workdir).and_then(|rest| rest.strip_prefix('/'));
    format!("`{}`", excerpt(within.unwrap_or(path)))
}

fn listed(globs: &[FileGlob]) -> String {
    globs.iter().map(|glob| format!("`{glob}`")).collect::<Vec<_>>().join(" or ")
}
