//! The agent's user, as the sandbox's own `/etc/passwd` knows it.

use std::{fs::File, io::Read, path::Path};

use super::{JailError, Spec, error::Result, identity::Ids};

/// The most that is read of an image's account files.
const MAX_BYTES: u64 = 4 << 20;

/// The home folder in a `source` sandbox.
const HOME: &str = "/home/agent";

pub struct User {
    pub ids: Ids,
    pub home: Option<String>,
}

impl User {
    /// Looks the user up as Docker does. Call it inside the new root, where an image's links can lead nowhere else.
    pub fn of_image(spec: &Spec) -> Result<Self> {
        let user = spec.user.as_deref().unwrap_or("0");
        let account = find("/etc/passwd", user);
        let field = |index: usize| account.as_ref().and_then(|fields| fields.get(index));

        let uid = id(user).or_else(|| id(field(2)?)).or((user == "root").then_some(0));
        let gid = match spec.group.as_deref() {
            None => field(3).and_then(|gid| id(gid)).unwrap_or(0),
            Some(group) => id(group)
                .or_else(|| id(find("/etc/group", group)?.get(2)?))
                .or((group == "root").then_some(0))
                .ok_or_else(|| JailError::UnknownGroup(group.into()))?,
        };
        let uid = uid.ok_or_else(|| JailError::UnknownUser(user.into()))?;
        Ok(Self { ids: Ids { uid, gid }, home: field(5).filter(|home| !home.is_empty()).cloned() })
    }

    /// A source folder has no accounts, so whoever the policy names is made up. Gives `/etc/passwd` and `/etc/group` too.
    pub fn of_source(spec: &Spec) -> (Self, String, String) {
        let account = |given: &Option<String>| match given.as_deref() {
            Some("root" | "0") => ("root".to_owned(), 0),
            Some(name) if id(name).is_none() => (name.to_owned(), 1000),
            number => ("agent".to_owned(), number.and_then(id).unwrap_or(1000)),
        };
        let ((user, uid), (group, gid)) = (account(&spec.user), account(&spec.group));
        let passwd = format!("{user}:x:{uid}:{gid}::{HOME}:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n");
        (
            Self { ids: Ids { uid, gid }, home: Some(HOME.into()) },
            passwd,
            format!("{group}:x:{gid}:\nnogroup:x:65534:\n"),
        )
    }
}

/// -1 means "no change" to the kernel, and is nobody's id.
fn id(text: &str) -> Option<u32> {
    text.parse().ok().filter(|id| *id != u32::MAX)
}

/// The fields of the line that has this name or number.
fn find(file: &str, wanted: &str) -> Option<Vec<String>> {
    let mut bytes = Vec::new();
    // Opening a FIFO would never return.
    Path::new(file).is_file().then(|| File::open(file))?.ok()?.take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
    let key = if id(wanted).is_some() { 2 } else { 0 };
    let text = String::from_utf8_lossy(&bytes);
    let line = text.lines().find(|line| line.split(':').nth(key) == Some(wanted))?;
    Some(line.split(':').take(7).map(str::to_owned).collect())
}
