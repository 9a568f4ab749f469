//! Keeping the secrets among `--set` values out of reports, logs and the cache.

use crate::{
    model::{Plan, Work},
    redact,
};

/// The last words of names whose values are secret, as in `api-key` and `DB_PASSWORD`.
const SECRET_ENDINGS: [&str; 11] =
    ["key", "apikey", "token", "secret", "password", "passwd", "passphrase", "pass", "pwd", "credentials", "auth"];

/// A shorter value would be found in ordinary words.
const SHORTEST: usize = 6;

/// The `--set` pairs that are secret.
pub struct SecretSettings<'a>(Vec<&'a (String, String)>);

impl<'a> SecretSettings<'a> {
    /// Those that their own name or shape gives away. From now on they are removed from all text.
    pub fn evident(set: &'a [(String, String)]) -> Self {
        Self::hide(set.iter().filter(|(name, value)| is_secret(name, value)).collect())
    }

    /// Also those that the plan puts into an environment variable with a secret's name.
    pub fn in_plan(set: &'a [(String, String)], plan: &Plan) -> Self {
        let is_passed_as_secret = |value: &str| {
            let holds = |(name, text): (&String, &String)| text.contains(value) && is_secret(name, value);
            plan.nodes.iter().any(|node| match &node.work {
                Work::Task(task) => task.env.iter().any(|(name, text)| holds((name, text))),
                Work::Suite(sandbox, suite) => sandbox.env.iter().chain(&suite.env).any(holds),
                Work::Mission(sandbox, _) => sandbox.env.iter().any(holds),
                Work::Gate(_) => false,
            })
        };
        let is_hidden = |(name, value): &&(String, String)| {
            is_secret(name, value) || value.len() >= SHORTEST && is_passed_as_secret(value)
        };
        Self::hide(set.iter().filter(is_hidden).collect())
    }

    fn hide(pairs: Vec<&'a (String, String)>) -> Self {
        pairs.iter().for_each(|(_, value)| redact::register_secret(value));
        Self(pairs)
    }

    /// A `--set` pair as a report shows it.
    pub fn shown(&self, pair: &(String, String)) -> String {
        let (name, value) = pair;
        if self.0.contains(&pair) {
            format!("{name}=[REDACTED:secret]")
        } else {
            redact::scrub(&format!("{name}={value}")).0
        }
    }

    /// Puts `${name}` in place of each secret that is part of a cell's name.
    pub fn rename_cells(&self, plan: &mut Plan) {
        for (name, secret) in self.0.iter().filter(|(_, secret)| secret.len() >= SHORTEST) {
            for node in plan.nodes.iter_mut().filter(|node| node.cell.0.iter().any(|(_, value)| value.contains(secret)))
            {
                node.cell.0.iter_mut().for_each(|(_, value)| *value = value.replace(secret, &format!("${{{name}}}")));
                node.id = node.cell.id(&node.name);
            }
        }
    }
}

fn is_secret(name: &str, value: &str) -> bool {
    let last_word = name.rsplit(['-', '_', '.']).next().unwrap_or(name).to_lowercase();
    !value.is_empty()
        && (SECRET_ENDINGS.contains(&last_word.as_str()) || redact::find_secret(&format!("{name}={value}")).is_some())
}
