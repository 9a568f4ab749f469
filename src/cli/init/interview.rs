//! Asking for what the agent's files do not tell.

use std::io::{self, IsTerminal, Write};

use crate::{diagnostic::Problem, redact};

/// Something that the plan must say.
pub struct Unknown {
    /// Completes "Gauntlet cannot tell …".
    pub what: &'static str,
    pub flag: &'static str,
    pub example: &'static str,
}

/// Asks at a terminal. Elsewhere it gathers what is missing, so that one run names every flag to give.
#[derive(Default)]
pub struct Interview {
    pub missing: Vec<Problem>,
}

impl Interview {
    /// The value of the flag, or else the only candidate, or else the user's answer.
    pub fn settle(&mut self, unknown: &Unknown, flag: Option<&String>, candidates: &[String]) -> Option<String> {
        let only = candidates.first().filter(|_| candidates.len() == 1);
        let answer = flag.or(only).cloned().or_else(|| ask(unknown, candidates));
        if answer.is_none() {
            let Unknown { what, flag, example } = unknown;
            let seen: Vec<_> = candidates.iter().map(|it| format!("`{}`", redact::name(it))).collect();
            let seen = if seen.is_empty() { String::new() } else { format!(": it could be {}", seen.join(" or ")) };
            let problem = Problem::new(format!("cannot tell {what}{seen}"));
            self.missing.push(problem.help(format!("say it with {flag}, as in: {flag} {example}")));
        }
        answer
    }
}

/// `None` if nobody is there to answer.
fn ask(unknown: &Unknown, candidates: &[String]) -> Option<String> {
    let mut stderr = io::stderr();
    (io::stdin().is_terminal() && stderr.is_terminal()).then_some(())?;
    writeln!(stderr, "Gauntlet cannot tell {}.", unknown.what).ok()?;
    for (index, candidate) in candidates.iter().enumerate() {
        writeln!(stderr, "  {}. {}", index + 1, redact::name(candidate)).ok()?;
    }
    let number = if candidates.is_empty() { "" } else { "a number, or " };
    loop {
        write!(stderr, "Type {number}something like {}: ", unknown.example.trim_matches('\'')).ok()?;
        let line = io::stdin().lines().next()?.ok()?;
        let chosen = line.trim().parse::<usize>().ok().and_then(|number| candidates.get(number.checked_sub(1)?));
        if !line.trim().is_empty() {
            return Some(chosen.map_or(line.trim(), String::as_str).to_owned());
        }
    }
}
