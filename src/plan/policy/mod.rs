//! Policies, from KDL and from YAML.

mod destination;
mod kdl;
mod notionalpha;
mod openshell;
mod schema;
#[cfg(test)]
mod tests;
mod values;
mod yaml;

use std::{path::Path, sync::Arc};

use super::Reader;
use crate::{
    diagnostic::{Problem, Problems, SourceFile, Spanned},
    model::{PlanPath, Policy, UrlPattern},
};

/// Reads a `policy` node whose name has been taken: its body, or its `file=`.
pub fn decode(node: &Reader) -> Policy {
    let Some(named) = node.prop::<Spanned<PlanPath>>("file") else {
        return kdl::body(node);
    };
    for line in node.children_among(kdl::LINES) {
        line.ignore_rest();
        line.error("a policy with `file=` has no lines of its own but `ignore`", "move this line into that file");
    }
    let mut policy = match SourceFile::read(&named.value.full) {
        Ok(file) => read(&file, node.cx().problems),
        Err(problem) => {
            node.report(problem.at(&named.place, ""));
            Policy::default()
        }
    };
    // The YAML formats have no word for it, and it changes nothing that the agent may do.
    policy.ignore.extend(kdl::ignored(node));
    policy
}

/// Reads a policy file in any of the three formats. The result counts only if it added no problem.
pub fn load(path: &Path, problems: &Problems) -> Policy {
    match SourceFile::read(path) {
        Ok(file) => read(&file, problems),
        Err(problem) => {
            problems.add(*problem);
            Policy::default()
        }
    }
}

/// An HTTP method in upper case, or `*`.
pub fn method(node: &Reader, text: &Spanned<String>) -> Option<String> {
    values::check(text, node.cx().problems, values::method)
}

pub fn url_pattern(node: &Reader, text: &Spanned<String>) -> Option<UrlPattern> {
    values::check(text, node.cx().problems, destination::pattern)
}

/// The data in a JSON or YAML file.
pub fn json_or_yaml(file: &Arc<SourceFile>) -> Result<serde_json::Value, Box<Problem>> {
    if !file.text.trim_start().starts_with('{') {
        return Ok(schema::conform(&yaml::parse(file)?, schema::YamlShape::Any, &Problems::default()));
    }
    serde_json::from_str(&file.text).map_err(|error| {
        Problem::new(format!("`{}` is not valid JSON: {error}", file.name)).help("mend it at that place").into()
    })
}

fn read(file: &Arc<SourceFile>, problems: &Problems) -> Policy {
    // Any other diagnostic could quote the line, so a file with a secret is read no further.
    let secrets = file.text.lines().zip(1..).filter_map(|(text, line)| values::secret(text, &file.name, line));
    if secrets.map(|problem| problems.add(problem)).count() > 0 {
        return Policy::default();
    }
    if is_yaml(file) { from_yaml(file, problems).unwrap_or_default() } else { kdl::file(file, problems) }
}

fn from_yaml(file: &Arc<SourceFile>, problems: &Problems) -> Option<Policy> {
    let root = yaml::parse(file).map_err(|problem| problems.add(*problem)).ok()?;
    let uses = |fields: schema::Fields| fields.iter().any(|(key, _)| root.get(key).is_some());
    if uses(openshell::FILE) && !uses(notionalpha::FILE) {
        return Some(openshell::read(&root, problems));
    }
    if uses(notionalpha::FILE) || root.entries().is_empty() {
        return Some(notionalpha::read(&root, problems));
    }
    let known = || notionalpha::FILE.iter().chain(openshell::FILE).map(|(key, _)| key);
    for (key, _) in root.entries() {
        problems
            .add(Problem::new(format!("unknown key `{}`", key.value)).at(&key.place, "").suggest(&key.value, known()));
    }
    None
}

/// By the file's ending, or else by its first line: no KDL node starts like a YAML mapping or comment.
fn is_yaml(file: &SourceFile) -> bool {
    let ending = Path::new(&file.name).extension().map(|ending| ending.to_string_lossy().to_lowercase());
    match ending.as_deref() {
        Some("kdl") => false,
        Some("yaml" | "yml" | "json") => true,
        _ => {
            let word = file.text.split_whitespace().next().unwrap_or_default();
            word.starts_with(['#', '{', '%', '-']) || word.ends_with(':')
        }
    }
}
