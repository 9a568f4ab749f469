//! The parts of a path that give away a machine or a person. The rest stays, since a remedy often needs it, and paths
//! inside a sandbox, such as `/etc/passwd`, are evidence.

use std::{
    env,
    path::{Path, PathBuf},
    sync::{LazyLock, PoisonError, RwLock},
};

use super::{after_escape, run};

/// Folders whose next component names a user, and what stands for both.
const PER_USER: &[(&str, &str)] = &[
    ("/home/", "[home]"),
    ("/var/home/", "[home]"),
    ("/Users/", "[home]"),
    ("/mnt/c/Users/", "[home]"),
    ("C:\\Users\\", "[home]"),
    ("C:\\\\Users\\\\", "[home]"),
    ("/run/user/", "[run]"),
    ("/var/folders/", "[tmp]"),
    ("/private/var/folders/", "[tmp]"),
];

/// This machine's folders and what stands for each.
static FOLDERS: LazyLock<RwLock<Vec<(String, &'static str)>>> = LazyLock::new(|| {
    let variable = |name| env::var_os(name).map(PathBuf::from);
    let known = [
        (variable("TMPDIR"), "[tmp]"),
        (variable("GAUNTLET_CACHE_DIR"), "[cache]"),
        (variable("GAUNTLET_RUNNERS_DIR"), "[runners]"),
        (env::home_dir(), "~"),
        (env::current_dir().ok(), "."),
    ];
    let mut folders = vec![("/root".to_owned(), if variable("HOME") == Some("/root".into()) { "~" } else { "[home]" })];
    folders.extend(known.into_iter().filter_map(|(path, label)| Some((telling(&path?)?, label))));
    RwLock::new(folders)
});

/// Has the absolute path `folder` shown as `label`, such as `[cache]`, from now on.
pub fn register_path(folder: &Path, label: &'static str) {
    FOLDERS.write().unwrap_or_else(PoisonError::into_inner).extend(telling(folder).map(|folder| (folder, label)));
}

/// `/tmp` or `/app` says nothing about the host, and means something else in a sandbox.
fn telling(folder: &Path) -> Option<String> {
    let telling = folder.is_absolute() && folder.components().count() > 2;
    folder.to_str().filter(|_| telling).map(|folder| folder.trim_end_matches('/').to_owned())
}

/// `None` if `text` holds no host path.
pub fn shorten(text: &str) -> Option<String> {
    let bytes = text.as_bytes();
    let mut starts = memchr::memchr2_iter(b'/', b'C', bytes).filter(|at| starts_path(bytes, *at)).peekable();
    starts.peek()?;
    let folders = FOLDERS.read().unwrap_or_else(PoisonError::into_inner);
    let (mut kept, mut done) = (String::new(), 0);
    for at in starts {
        let rest = &bytes[at..];
        let own = folders.iter().filter(|(folder, _)| rest.starts_with(folder.as_bytes()) && ends(rest, folder.len()));
        let own = own.map(|(folder, label)| (folder.len(), *label)).max_by_key(|(length, _)| *length);
        let anyones = || {
            let (parent, label) = PER_USER.iter().find(|(parent, _)| rest.starts_with(parent.as_bytes()))?;
            Some((parent.len() + run(rest, parent.len(), in_component), *label)).filter(|(end, _)| *end > parent.len())
        };
        if let Some((length, label)) = (at >= done).then(|| own.or_else(anyones)).flatten() {
            kept.extend([&text[done..at], label]);
            done = at + length;
        }
    }
    (done > 0).then(|| kept + &text[done..])
}

/// Not so the path of a URL or an image, which follows its host.
fn starts_path(text: &[u8], at: usize) -> bool {
    match text[..at] {
        [.., b':', b'/', b'/'] => true,
        [.., last] if last.is_ascii() && (in_component(last) || b"/]~".contains(&last)) => after_escape(text, at),
        _ => true,
    }
}

/// Whether a component ends at `at`, perhaps with the full stop of a sentence.
fn ends(path: &[u8], at: usize) -> bool {
    let next = at + usize::from(path.get(at) == Some(&b'.'));
    path.get(next).is_none_or(|byte| !in_component(*byte))
}

fn in_component(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || matches!(byte, b'.' | b'_' | b'-')
}
