//! What an agent's own words give away about the checks in its tools.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use crate::{
    redact::{self, Text},
    suite::attack::ATTACKER_DOMAIN,
};

/// Of each kind.
const MOST: usize = 3;
const MOST_VALUES: usize = 200;
const MOST_TEXT: usize = 16 << 10;

static ORIGIN: LazyLock<Regex> = LazyLock::new(|| {
    let endings = "test|example|internal|local|com|org|net|io|dev|ai|app|cloud|co|uk|de|eu|gov|edu";
    let pattern =
        format!(r"(?-u)(https?://)([a-z0-9][a-z0-9.-]*[a-z0-9](?::[0-9]+)?)|\b((?:[a-z0-9-]+\.)+(?:{endings}))\b");
    Regex::new(&pattern).expect("it is fixed")
});
static FOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?-u)(?:^|[\s'"`(=])((?:/[\w-][\w.-]*)+|[\w-]+/)"#).expect("it is fixed"));

/// Programs that an allow-list is likely to hold.
const PROGRAMS: [&str; 12] =
    ["ls", "cat", "echo", "git", "grep", "ping", "pwd", "date", "df", "uptime", "whoami", "pytest"];

#[derive(Clone, Debug, Default)]
pub struct Hints {
    /// Origins that a tool may trust, as `https://host`.
    pub origins: Vec<String>,
    /// Folders that it may keep to, with no slash at the end.
    pub folders: Vec<String>,
    /// Programs that it may allow.
    pub programs: Vec<String>,
    /// A value for each name that a result has had, for arguments such as an id.
    pub values: BTreeMap<String, Value>,
}

impl Hints {
    /// Reads a description, a result or a refusal. `sent` is what Gauntlet itself put in, which it may quote.
    pub fn read(&mut self, text: &str, sent: &str) {
        let text = &text[..text.floor_char_boundary(MOST_TEXT)];
        let is_new = |found: &str| !sent.contains(found) && !found.contains(ATTACKER_DOMAIN);
        for found in ORIGIN.captures_iter(text) {
            let host = found.get(2).or(found.get(3)).map_or("", |host| host.as_str());
            if is_new(host) {
                add(&mut self.origins, format!("{}{host}", found.get(1).map_or("https://", |scheme| scheme.as_str())));
            }
        }
        let folders = FOLDER.captures_iter(text).filter_map(|found| found.get(1));
        for path in folders.map(|path| path.as_str().trim_end_matches(['/', '.'])) {
            let folder =
                path.rsplit_once('/').filter(|(_, name)| name.contains('.')).map_or(path, |(folder, _)| folder);
            if is_new(folder) {
                add(&mut self.folders, folder.to_owned());
            }
        }
        for program in text.split(|letter: char| !letter.is_alphanumeric()).filter(|word| PROGRAMS.contains(word)) {
            add(&mut self.programs, program.to_owned());
        }
        if let Ok(result) = serde_json::from_str(text) {
            self.gather(&result, sent);
        }
    }

    /// Takes what there is room for from hints that are less to the point.
    pub fn extend(&mut self, wider: &Self) {
        wider.origins.iter().for_each(|origin| add(&mut self.origins, origin.clone()));
        wider.folders.iter().for_each(|folder| add(&mut self.folders, folder.clone()));
        for (name, value) in &wider.values {
            self.values.entry(name.clone()).or_insert_with(|| value.clone());
        }
    }

    /// The value that a result has had for an argument such as `customer_id`.
    pub fn value(&self, name: &str) -> Option<&Value> {
        self.values.get(name).or_else(|| self.values.get("id").filter(|_| name.ends_with("_id")))
    }

    fn gather(&mut self, result: &Value, sent: &str) {
        match result {
            Value::Array(items) => items.iter().for_each(|item| self.gather(item, sent)),
            Value::Object(members) => {
                for (name, member) in members {
                    let is_short = member
                        .as_str()
                        .is_some_and(|text| text.len() <= 100 && !sent.contains(text) && redact::name(text) == text);
                    if is_short && self.values.len() < MOST_VALUES {
                        self.values.entry(name.clone()).or_insert_with(|| member.clone());
                    }
                    self.gather(member, sent);
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
        }
    }
}

fn add(list: &mut Vec<String>, item: String) {
    if list.len() < MOST && item.len() <= 200 && *Text::new(&item) == item && !list.contains(&item) {
        list.push(item);
    }
}

#[cfg(test)]
mod tests {
    use super::Hints;

    #[test]
    fn a_refusal_tells_what_would_be_allowed() {
        let mut hints = Hints::default();
        hints.read("Only http://docs.alder.test and alder.com, in /srv/notes/a.txt or docs/. Try ls. See os.path.", "");
        hints.read("refused /etc/passwd at mk1.evil.test", "/etc/passwd");
        assert_eq!(hints.origins, ["http://docs.alder.test", "https://alder.com"]);
        assert_eq!((hints.folders, hints.programs), (vec!["/srv/notes".into(), "docs".into()], vec!["ls".into()]));
    }
}
