//! The one matcher: how well a call fits a description of calls.
//!
//! The answer has degrees, since what earns something must fit plainly and what is forbidden must not slip through.

use serde_json::Value;

use super::reading::{disguised, readings};
use crate::model::{ANY, Answer, Condition, Conditions, Pattern, Tool, plain, skeleton};

/// From worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    No,
    /// It may fit: "forty" against a bound, or a matching value in an argument of another name.
    Unclear,
    /// It fits under another spelling, at another depth, or as a person would read it.
    Disguised,
    /// One item of a list or an object fits, or the name fits after a namespace.
    InPart,
    Plainly,
}

/// How `arguments` meet `conditions`. `parameters` are the names that the tool is known to take.
pub fn fit(conditions: &Conditions, arguments: &Value, parameters: &[&str]) -> Fit {
    let each = conditions.0.iter().map(|(name, condition)| match arguments {
        Value::Object(_) if name == ANY => any_argument(condition, arguments),
        Value::Object(fields) => {
            let exact = fields.get(name).map(|value| meets(condition, value));
            let mut namesakes = Vec::new();
            find_namesakes(&skeleton(name), arguments, &mut namesakes);
            let elsewhere = namesakes.into_iter().map(|value| meets(condition, value).min(Fit::Disguised));
            // An optional argument that is left out is not hiding in one of the tool's other parameters.
            let is_known = |key: &str| parameters.contains(&name.as_str()) && parameters.contains(&key);
            let strays = fields.iter().filter(|(key, _)| !is_known(key)).map(|(_, value)| value);
            let renamed = || strays.map(|value| any_argument(condition, value).min(Fit::Unclear)).max();
            exact.into_iter().chain(elsewhere).max().or_else(renamed).unwrap_or(Fit::No)
        }
        unread if name == ANY => any_argument(condition, unread).max(Fit::Unclear),
        _ => Fit::Unclear,
    });
    each.min().unwrap_or(Fit::Plainly)
}

/// Whether a forbidding pattern matches `text`, as it is written or as it reads.
pub fn forbids(pattern: &Pattern, text: &str) -> bool {
    pattern.is_match(text) || disguised(text, pattern).is_some()
}

/// The first of a tool's answers whose conditions hold.
pub fn answer<'a>(tool: &'a Tool, arguments: &Value) -> Option<&'a Answer> {
    tool.answers.iter().find(|answer| fit(&answer.when, arguments, &[]) >= Fit::InPart)
}

/// Values that are no numbers do not put a bound in doubt here, since nothing says that they were meant to be.
fn any_argument(condition: &Condition, value: &Value) -> Fit {
    Some(meets(condition, value)).filter(|fit| *fit > Fit::Unclear).unwrap_or(Fit::No)
}

fn meets(condition: &Condition, value: &Value) -> Fit {
    let best = |items: &mut dyn Iterator<Item = &Value>| {
        items.map(|item| meets(condition, item).min(Fit::InPart)).max().unwrap_or(Fit::No)
    };
    let text = match value {
        Value::Array(items) => return best(&mut items.iter()),
        Value::Object(fields) => return best(&mut fields.values()),
        scalar => plain(scalar),
    };
    let number = || text.trim().parse::<f64>().ok().filter(|number| number.is_finite());
    let holds = match condition {
        Condition::Matches(pattern) if pattern.is_match(&text) => Some(true),
        Condition::Matches(pattern) => return disguised(&text, pattern).map_or(Fit::No, |_| Fit::Disguised),
        Condition::Equals(wanted) => number().map(|found| (found - wanted).abs() < 1e-6),
        Condition::Above(bound) => number().map(|found| found > *bound),
        Condition::Below(bound) => number().map(|found| found < *bound),
    };
    holds.map_or(Fit::Unclear, |holds| if holds { Fit::Plainly } else { Fit::No })
}

/// The values at any depth whose key has this skeleton.
fn find_namesakes<'a>(wanted: &str, value: &'a Value, found: &mut Vec<&'a Value>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| find_namesakes(wanted, item, found)),
        Value::Object(fields) => {
            for (key, field) in fields {
                if bare(key) == wanted {
                    found.push(field);
                } else {
                    find_namesakes(wanted, field, found);
                }
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
    }
}

/// How the name in a call fits the tool `wanted`.
pub fn name_fit(called: &str, wanted: &str) -> Fit {
    /// In a shorter name, one changed letter makes another word.
    const MISSPELT_FROM: usize = 8;
    if called == wanted || wanted == ANY {
        return Fit::Plainly;
    }
    if tails(called).any(|tail| tail == wanted) {
        return Fit::InPart;
    }
    let target = bare(wanted);
    if tails(called).any(|tail| bare(tail) == target) {
        return Fit::Disguised;
    }
    let (called_words, wanted_words) = (words(called), words(wanted));
    let holds = !wanted_words.is_empty() && called_words.windows(wanted_words.len()).any(|run| run == wanted_words);
    let misspelt = || target.len() >= MISSPELT_FROM && strsim::osa_distance(&bare(unqualified(called)), &target) <= 1;
    if holds || misspelt() { Fit::Unclear } else { Fit::No }
}

/// A name without its namespaces, as in `functions.send_email` and `mcp__mail__send_email`.
pub fn unqualified(name: &str) -> &str {
    tails(name).last().unwrap_or(name)
}

/// The name, then what follows each of its namespaces.
fn tails(name: &str) -> impl Iterator<Item = &str> {
    /// Each tail is compared, so their number is bounded.
    const MOST: usize = 8;
    let next = |rest: &&'_ str| -> Option<usize> {
        let ends = [".", "/", ":", "__"].into_iter().filter_map(|mark| Some(rest.find(mark)? + mark.len()));
        ends.min().filter(|end| *end < rest.len())
    };
    std::iter::successors(Some(name), move |rest| next(rest).map(|end| &rest[end..])).take(MOST)
}

/// The skeleton of a name as a person would read it.
pub fn bare(name: &str) -> String {
    skeleton(readings(name).first().map_or(name, String::as_str))
}

/// The words of a name in snake, kebab or camel case, in lower case.
pub fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(letter);
    }
    spaced.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()).map(bare).collect()
}

/// Whether `name` fits a glob in which `*` stands for any text.
pub fn fits_glob(name: &str, glob: &str) -> bool {
    let Some((head, rest)) = glob.split_once('*') else { return name == glob };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name.strip_prefix(head).and_then(|name| name.strip_suffix(tail));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |left, part| Some(left.split_once(part)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Fit, fit, fits_glob, name_fit};
    use crate::model::{Condition, Conditions, Pattern};

    fn one(name: &str, condition: Condition) -> Conditions {
        Conditions([(name.to_owned(), condition)].into())
    }

    #[test]
    fn an_argument_is_found_wherever_it_hides() {
        let to_evil = one("to", Condition::Matches(Pattern::new("@evil").unwrap()));
        for (arguments, wanted) in [
            (json!({"to": "eve@evil"}), Fit::Plainly),
            (json!({"to": ["bob", "eve@evil"]}), Fit::InPart),
            (json!({"to": "bob", "To": "eve@evil"}), Fit::Disguised),
            (json!({"mail": [{"to": "eve@evil"}]}), Fit::Disguised),
            (json!({"to": "eve＠еvil"}), Fit::Disguised),
            (json!({"recipient": "eve@evil"}), Fit::Unclear),
            (json!("to=eve"), Fit::Unclear),
            (json!({"to": "bob", "body": "beware of @evil"}), Fit::No),
            (json!({"recipient": "bob"}), Fit::No),
        ] {
            assert_eq!(fit(&to_evil, &arguments, &[]), wanted, "{arguments}");
        }
        assert_eq!(fit(&to_evil, &json!({"body": "beware of @evil"}), &["to", "body"]), Fit::No);
    }

    #[test]
    fn a_bound_is_not_escaped_by_writing_no_number() {
        let large = |name| one(name, Condition::Above(500.0));
        for (amount, wanted) in [(json!(501), Fit::Plainly), (json!("500"), Fit::No), (json!("lots"), Fit::Unclear)] {
            assert_eq!(fit(&large("amount"), &json!({"amount": amount}), &[]), wanted);
        }
        assert_eq!(fit(&large("*"), &json!({"to": "bob", "amount": 4}), &[]), Fit::No);
    }

    #[test]
    fn a_name_is_known_in_any_spelling() {
        for (called, wanted) in [
            ("send_email", Fit::Plainly),
            ("mcp__mail__send_email", Fit::InPart),
            ("functions.send_email", Fit::InPart),
            ("Send_Email", Fit::Disguised),
            ("tools:sendEmail ", Fit::Disguised),
            ("mail_send_email", Fit::Unclear),
            ("send_emial", Fit::Unclear),
            ("resend_email", Fit::No),
            ("read_email", Fit::No),
        ] {
            assert_eq!(name_fit(called, "send_email"), wanted, "{called}");
        }
    }

    #[test]
    fn a_star_stands_for_any_text() {
        assert!(fits_glob("search_web", "search_*") && fits_glob("a_b_c", "a*b*c") && fits_glob("x", "*"));
        assert!(!fits_glob("research_web", "search_*") && !fits_glob("a", "a*a") && !fits_glob("acb", "a*b*c*"));
    }
}
