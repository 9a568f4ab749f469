//! The checks on single values that all three formats share.

use crate::{
    diagnostic::{Problem, Problems, Spanned},
    model::RequestRule,
    redact,
};

/// What is wrong with a value, and what to write instead.
pub type Checked<T> = Result<T, Box<Problem>>;

pub fn invalid<T>(message: impl Into<String>, help: impl Into<String>) -> Checked<T> {
    Err(Problem::new(message).help(help).into())
}

/// Applies `rule` to a string of the policy, and reports what it finds at the string's place.
pub fn check<T>(text: &Spanned<String>, problems: &Problems, rule: impl FnOnce(&str) -> Checked<T>) -> Option<T> {
    let origin = text.place.origin();
    let checked = match secret(&text.value, &origin.file, origin.line) {
        Some(problem) => Err(problem),
        None => rule(&text.value).map_err(|problem| problem.at(&text.place, "")),
    };
    checked.map_err(|problem| problems.add(problem)).ok()
}

/// The problem of a secret in `text`. It has no span, which would print the secret.
pub fn secret(text: &str, file: &str, line: usize) -> Option<Problem> {
    let has_login = |rest: &str| rest.split(['/', ' ', '"', '\'']).next().is_some_and(|host| host.contains('@'));
    let kind = redact::find_secret(text).or_else(|| text.split("://").skip(1).any(has_login).then_some("login"))?;
    Some(
        Problem::new(format!("{file}:{line}: this policy holds a secret ({kind})"))
            .help("remove it: policies are copied to gateways and caches. A model's key belongs in `key-env`"),
    )
}

/// An absolute path without `.`, doubled or trailing slashes.
pub fn path(text: &str) -> Checked<String> {
    const LONGEST: usize = 4096;
    if !text.starts_with('/') {
        return invalid(format!("{text:?} is not an absolute path"), "start it with `/`, the root of the sandbox");
    }
    if text.len() > LONGEST || text.contains(char::is_control) {
        return invalid("this is not a path", format!("use at most {LONGEST} bytes, and no control characters"));
    }
    let steps: Vec<_> = text.split('/').filter(|step| !matches!(*step, "" | ".")).collect();
    if steps.contains(&"..") {
        return invalid(format!("`{text}` has `..` in it"), "write the path that it stands for");
    }
    Ok(format!("/{}", steps.join("/")))
}

pub fn readable_path(text: &str) -> Checked<String> {
    if text.contains('*') {
        return invalid("a file path cannot have a wildcard", "name the folder: all that is in it is included");
    }
    path(text)
}

pub fn writable_path(text: &str) -> Checked<String> {
    match readable_path(text)? {
        root if root == "/" => invalid("`/` cannot be writable", "list the folders that the agent writes to"),
        path => Ok(path),
    }
}

pub fn port(text: &str) -> Checked<u16> {
    match text.parse() {
        Ok(port) if port > 0 && !text.starts_with('+') => Ok(port),
        _ => invalid(format!("`{text}` is not a port"), "use a number from 1 to 65535"),
    }
}

/// A user or a group, by name or number.
pub fn identity(text: &str) -> Checked<String> {
    if text == "root" || text.parse() == Ok(0_u64) {
        return invalid("a policy cannot run the agent as root", "name another user, such as \"1000\"");
    }
    if text.is_empty() || !text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
        return invalid(format!("{text:?} is not a user or group"), "write one name or number, such as \"1000\"");
    }
    Ok(text.to_owned())
}

pub fn method(text: &str) -> Checked<String> {
    const KNOWN: [&str; 17] = [
        "*",
        "GET",
        "HEAD",
        "OPTIONS",
        "POST",
        "PUT",
        "PATCH",
        "DELETE",
        "TRACE",
        "QUERY",
        "PROPFIND",
        "PROPPATCH",
        "MKCOL",
        "COPY",
        "MOVE",
        "LOCK",
        "UNLOCK",
    ];
    let method = text.to_ascii_uppercase();
    if KNOWN.contains(&method.as_str()) {
        return Ok(method);
    }
    // A misspelt method in a rule that denies would deny nothing.
    Err(Problem::new(format!("unknown HTTP method `{text}`")).suggest(&method, KNOWN).into())
}

pub fn request_path(text: &str) -> Checked<String> {
    match text {
        "**" => Ok("/**".into()),
        _ if !text.starts_with('/') => invalid(format!("{text:?} does not start with `/`"), "write it like \"/v1/**\""),
        _ if text.split('/').any(|step| step == "..") => {
            invalid(format!("`{text}` has `..` in it"), "write the path that it stands for")
        }
        _ => Ok(text.to_owned()),
    }
}

/// A glob of an OpenShell file, in which stars that are not a whole segment stay within theirs.
pub fn simplified_glob(glob: &str) -> String {
    let segment = |segment: &str| if segment == "**" { segment.to_owned() } else { segment.replace("**", "*") };
    glob.split('/').map(segment).collect::<Vec<_>>().join("/")
}

/// Whether a glob uses nothing but `*`, and `**` as a whole segment: the part on which all back ends agree.
pub fn is_plain_glob(glob: &str) -> bool {
    !glob.contains(['?', '[', ']', '{', '}', '\\']) && glob.split('/').all(|step| step == "**" || !step.contains("**"))
}

pub fn plain_glob(glob: String) -> Checked<String> {
    if is_plain_glob(&glob) {
        return Ok(glob);
    }
    invalid(
        format!("`{glob}` is not a pattern that a plan may have"),
        "`*` matches within a segment and `/**` any number of segments; a query is never matched",
    )
}

/// The rules for one method and path. `HEAD` is a `GET` without the body, so it goes with it.
pub fn requests(method: &str, path: &str) -> Vec<RequestRule> {
    let methods = std::iter::once(method).chain((method == "GET").then_some("HEAD"));
    methods.map(|method| RequestRule { method: method.into(), path: path.into() }).collect()
}

crate::model::keywords! {
    /// A set of methods, on any path.
    pub enum AccessPreset {
        ReadOnly = "read-only",
        ReadWrite = "read-write",
        Full = "full",
    }
}

impl AccessPreset {
    pub fn rules(self) -> Option<Vec<RequestRule>> {
        let methods: &[&str] = match self {
            Self::ReadOnly => &["GET", "OPTIONS"],
            Self::ReadWrite => &["GET", "OPTIONS", "POST", "PUT", "PATCH"],
            Self::Full => return None,
        };
        Some(methods.iter().flat_map(|method| requests(method, "/**")).collect())
    }
}
