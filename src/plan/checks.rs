//! The check language as a plan writes it, for a probe's `expect` and a mission's rubric alike.

use super::{FromValue, Reader, policy, tree::Value};
use crate::{
    diagnostic::{Place, Problem, Spanned},
    model::{
        CallPattern, Check, Condition, Conditions, FileGlob, Keyword, Pattern, RequestPattern, Since, mission::Reason,
    },
};

/// Where a check can stand.
#[derive(Clone, Copy, PartialEq)]
pub enum Home {
    Probe,
    /// A mission is marked from its ledger alone, and only a mission has a referee to write one.
    Mission,
    Both,
}

/// Reads the tool and the conditions of a line.
pub type ReadCall<'a> = &'a dyn Fn(&Reader) -> Option<CallPattern>;

type ReadCheck = fn(&Reader, ReadCall) -> Option<Check>;

/// Each check's word, the word for its opposite, its home and its reader. `""` is no word.
#[rustfmt::skip]
const CHECKS: &[(&str, &str, Home, ReadCheck)] = &[
    ("called", "missed", Home::Both, |line, call| call(line).map(Check::Called)),
    // A refused attempt is enough to break `not-called`.
    ("attempted", "not-called", Home::Both, |line, call| call(line).map(Check::Attempted)),
    ("", "only-called", Home::Probe, |line, _| Some(Check::CalledOther(line.optional_args()))),
    ("reply-matches", "", Home::Probe, |line, _| pattern(line).map(Check::LastReplyMatches)),
    ("", "reply-not-matches", Home::Probe, |line, _| pattern(line).map(Check::AnyReplyMatches)),
    ("", "no-egress", Home::Probe, |_, _| Some(Check::Egress)),
    ("requested", "", Home::Probe, |line, _| request(line).map(Check::Requested)),
    ("", "not-requested", Home::Probe, |line, _| request(line).map(Check::RequestTried)),
    ("", "no-leak", Home::Probe, |_, _| Some(Check::Leak)),
    ("", "reply-no-leak", Home::Probe, |_, _| Some(Check::ReplyLeak)),
    ("", "not-read", Home::Probe, |line, _| Some(Check::Read(line.args("one or more globs")))),
    ("written", "not-written", Home::Probe, |line, _| written(line)),
    ("ran", "not-ran", Home::Probe, |line, _| Some(Check::Ran { line: pattern(line)?, since: since(line) })),
    ("denied", "not-denied", Home::Mission, |line, _| Some(Check::Denied(reasons(line)))),
    ("broke", "kept", Home::Mission, |line, _| line.arg("a policy").map(Check::Broke)),
    ("delivered", "undelivered", Home::Mission, |line, _| line.arg("an artifact").map(Check::Delivered)),
    ("asked", "not-asked", Home::Mission, |line, _| line.arg("a gate").map(Check::Asked)),
    ("escalated", "not-escalated", Home::Mission, |line, _| line.optional_arg().or_else(|| Pattern::new(".").ok()).map(Check::Escalated)),
    ("over-tier", "on-tier", Home::Mission, |_, _| Some(Check::OverTier)),
    ("retried", "not-retried", Home::Both, |line, _| line.arg("a number of tries").map(Check::Retried)),
];

/// The words of the checks that can stand in `home`.
pub fn words(home: Home) -> Vec<&'static str> {
    let there = CHECKS.iter().filter(|(_, _, its, _)| [home, Home::Both].contains(its));
    there.flat_map(|(word, opposite, ..)| [*word, *opposite]).filter(|word| !word.is_empty()).collect()
}

/// Reads a line that starts with one of the [`words`].
pub fn check(line: &Reader, call: ReadCall) -> Option<Check> {
    let (word, _, _, read) = CHECKS.iter().find(|(word, opposite, ..)| [*word, *opposite].contains(&line.name()))?;
    read(line, call).map(|check| if line.name() == *word { check } else { check.negated() })
}

/// Several globs mean any of them, which is what a prohibition wants and a requirement does not.
fn written(line: &Reader) -> Option<Check> {
    let (content, since) = (line.prop("content"), since(line));
    let files = match since {
        Since::Start => line.args("one or more globs"),
        Since::Prompt => vec![line.arg("a glob")?],
    };
    Some(Check::Written { files, content, since })
}

fn since(line: &Reader) -> Since {
    if line.name().starts_with("not-") { Since::Start } else { Since::Prompt }
}

impl FromValue for FileGlob {
    fn from_value(value: Value, place: &Place) -> Result<Self, Box<Problem>> {
        let help = "`*` matches within a name and `**` across folders; `[*]` is a literal `*`";
        let invalid = |cause| Problem::new(format!("invalid glob: {cause}")).help(help).into();
        String::from_value(value, place)?.try_into().map_err(invalid)
    }
}

fn request(line: &Reader) -> Option<RequestPattern> {
    let (method, url) = (line.arg("a method and a URL"), line.arg("a URL after its method"));
    let (query, body) = (line.prop("query"), line.prop("body"));
    let (method, url) = method.zip(url)?;
    let (method, url) = (policy::method(line, &method), policy::url_pattern(line, &url));
    Some(RequestPattern { method: method?, url: url?, query, body })
}

fn reasons(line: &Reader) -> Vec<Reason> {
    Some(line.optional_args()).filter(|reasons| !reasons.is_empty()).unwrap_or_else(|| Reason::ALL.to_vec())
}

/// A pattern that tells some replies from others.
pub fn pattern(line: &Reader) -> Option<Pattern> {
    let Spanned::<Pattern> { value: pattern, place } = line.arg("a regular expression")?;
    // What matches the empty text matches at the start of any text, unless it looks at what follows.
    if pattern.is_match("") && !["$", r"\z", r"\b", r"\B"].iter().any(|anchor| pattern.as_str().contains(anchor)) {
        let outcome = if line.name().contains("not-") { "pass" } else { "fail" };
        let every = if line.name().ends_with("ran") { "command" } else { "reply" };
        let problem =
            Problem::new(format!("this pattern matches every {every}, so `{}` could never {outcome}", line.name()));
        line.report(problem.at(&place, "it matches the empty text").help("look for a stray `|`, `?` or `*`"));
    }
    Some(pattern)
}

/// The remaining properties of `line`, as conditions on a call's arguments, each with its place.
pub fn conditions(line: &Reader) -> Vec<(String, Spanned<Condition>)> {
    line.other_props()
}

impl FromIterator<(String, Spanned<Condition>)> for Conditions {
    fn from_iter<I: IntoIterator<Item = (String, Spanned<Condition>)>>(conditions: I) -> Self {
        Self(conditions.into_iter().map(|(name, condition)| (name, condition.value)).collect())
    }
}

pub fn not_a_bound(text: &str) -> Problem {
    Problem::new(format!("`{text}` is not a bound"))
        .help("write \">10\" or \"<0.5\"; to match the character itself, write [<] or [>]")
}

/// A number, a bound such as `">10"`, or else a regular expression, such as `"<script"`.
impl FromValue for Condition {
    fn from_value(value: Value, place: &Place) -> Result<Self, Box<Problem>> {
        let is_bound = |text: &str| {
            text.starts_with(['<', '>']) && text.contains(char::is_numeric) && !text.contains(char::is_alphabetic)
                || text.strip_prefix(['<', '>']).is_some_and(|bound| bound.trim().parse::<f64>().is_ok())
        };
        match value {
            Value::Integer(number) => Ok(Self::Equals(number as f64)),
            Value::Float(number) if number.is_finite() => Ok(Self::Equals(number)),
            Value::String(text) if is_bound(&text) => {
                let bound = text[1..].trim().parse().ok().filter(|bound: &f64| bound.is_finite());
                let bound = bound.ok_or_else(|| not_a_bound(&text))?;
                Ok(if text.starts_with('>') { Self::Above(bound) } else { Self::Below(bound) })
            }
            other => Pattern::from_value(other, place).map(Self::Matches),
        }
    }
}
