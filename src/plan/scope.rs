//! The names that `${…}` can stand for.

use std::collections::BTreeMap;

use crate::{
    diagnostic::{Problem, suggestion},
    model::Cell,
};

/// Stands on both sides of a name whose value is known only when a sandbox starts. No text of a plan can hold it.
pub const DEFERRED: char = '\0';

/// The plan's variables and the axes of one cell.
#[derive(Clone, Copy, Debug)]
pub struct Scope<'a> {
    pub vars: &'a BTreeMap<String, String>,
    pub cell: &'a Cell,
    /// Set when an axis is used. What was decoded without one is the same in every cell.
    pub used_axis: Option<&'a std::cell::Cell<bool>>,
    /// Says which other names are left in the text, between two [`DEFERRED`].
    pub defers: Option<fn(&str) -> bool>,
}

impl Scope<'_> {
    /// No names: for a file that stands alone.
    pub const EMPTY: Scope<'static> = {
        static CELL: Cell = Cell(Vec::new());
        static VARS: BTreeMap<String, String> = BTreeMap::new();
        Scope { vars: &VARS, cell: &CELL, used_axis: None, defers: None }
    };

    /// Replaces each `${name}`, and `$${` with `${`. What is put in is not expanded again.
    pub fn expand(&self, text: &str) -> Result<String, Box<Problem>> {
        const LITERAL: &str = "write `$${` for a literal `${`";
        if self.defers.is_some() && text.contains(DEFERRED) {
            return Err(Problem::new("no process can have this variable").help("remove the NUL from it").into());
        }
        if !text.contains('$') {
            return Ok(text.to_owned());
        }
        let mut expanded = String::with_capacity(text.len());
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                expanded.extend([before, "${"]);
                rest = after;
                continue;
            }
            let (name, after) =
                after.split_once('}').ok_or_else(|| Problem::new("this `${` is never closed").help(LITERAL))?;
            let axis = self.cell.get(name).inspect(|_| self.used_axis.iter().for_each(|used| used.set(true)));
            let deferred = self.defers.filter(|defers| defers(name)).map(|_| format!("{DEFERRED}{name}{DEFERRED}"));
            let value =
                axis.or_else(|| self.vars.get(name).or(deferred.as_ref()).map(String::as_str)).ok_or_else(|| {
                    let known = self.cell.0.iter().map(|(axis, _)| axis).chain(self.vars.keys());
                    let hint = suggestion(name, known).unwrap_or_else(|| format!("declare it: var \"{name}\" \"…\""));
                    Problem::new(format!("unknown variable `{name}`")).help(format!("{hint}\n{LITERAL}"))
                })?;
            expanded.extend([before, value]);
            if expanded.len() as u64 > super::source::MAX_FILE_BYTES {
                return Err(Problem::new("this string expands to more than a file may hold")
                    .help("use less text")
                    .into());
            }
            rest = after;
        }
        expanded.push_str(rest);
        Ok(expanded)
    }
}
