use std::collections::HashSet;

use crate::{
    diagnostic::{Problem, SourceFile, Spanned, lookups},
    model::{Cell, PERTURB_AXIS, PlanPath, Wildcards, literal_prefix},
    plan::Reader,
};

/// In one matrix, before `exclude`.
pub const MAX_CELLS: usize = 100_000;

struct Axis {
    name: String,
    values: Vec<String>,
}

/// The cells of a `matrix`, with the last axis changing fastest. After a mistake there is still one, so that what
/// uses the axes can be checked.
pub fn matrix(node: &Reader) -> Vec<Cell> {
    let mut axes: Vec<Axis> = Vec::new();
    for line in node.children("axis") {
        let axis = axis(&line, &axes);
        axes.extend(axis);
    }
    let excluded: Vec<_> = node.children("exclude").filter_map(|line| exclusion(&line, &axes)).collect();
    if !node.has_child("axis") {
        node.error("this matrix has no axis", "add a line such as axis \"flavour\" \"a\" \"b\"");
    }
    let cell = |mut index: usize| {
        let mut pairs = Vec::with_capacity(axes.len());
        for axis in axes.iter().rev() {
            pairs.push((axis.name.clone(), axis.values[index % axis.values.len()].clone()));
            index /= axis.values.len();
        }
        pairs.reverse();
        Cell(pairs)
    };
    let size = axes.iter().fold(1_usize, |size, axis| size.saturating_mul(axis.values.len()));
    if size > MAX_CELLS {
        node.error(format!("this matrix has more than {MAX_CELLS} cells"), "use fewer values, or several plans");
        return vec![cell(0)];
    }
    let cells: Vec<_> =
        (0..size).map(cell).filter(|cell| !excluded.iter().any(|rule| cell.admitted_by(rule))).collect();
    if cells.is_empty() {
        node.error("every cell of this matrix is excluded", "remove an `exclude`");
        return vec![cell(0)];
    }
    cells
}

fn axis(line: &Reader, earlier: &[Axis]) -> Option<Axis> {
    let problems = line.cx().problems.len();
    let name: Option<String> = line.arg("a name and its values");
    let mut values: Vec<String> = line.optional_args();
    values.extend(line.prop("file").map(|file| listed(line, &file)).unwrap_or_default());
    values.extend(line.prop("glob").map(|glob| matching(line, &glob)).unwrap_or_default());
    let name = name?;
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)) {
        line.error(format!("`{name}` cannot be an axis's name"), "use letters, digits, `-`, `_` and `.`");
    } else if name == PERTURB_AXIS {
        line.error(format!("the axis `{name}` is kept for the perturbations of missions"), "choose another name");
    } else if earlier.iter().any(|axis| axis.name == name) || line.cx().scope.vars.contains_key(&name) {
        line.error(format!("`{name}` already names an axis or a variable"), "choose another name");
    }
    let mut seen = HashSet::new();
    if let Some(again) = values.iter().find(|value| !seen.insert(*value)) {
        line.error(format!("the axis `{name}` has `{again}` twice"), "keep one of them");
    }
    if values.iter().any(|value| value.contains(char::is_control)) {
        line.error(
            format!("a value of `{name}` holds a control character"),
            "values go into ids, so keep them to one line",
        );
    }
    if values.is_empty() {
        if line.cx().problems.len() == problems {
            line.error(format!("the axis `{name}` has no values"), "list them, or give a file= or glob= that has some");
        }
        values.push("?".into());
    }
    Some(Axis { name, values })
}

/// A file's lines, apart from empty ones and `#` comments.
fn listed(line: &Reader, path: &Spanned<PlanPath>) -> Vec<String> {
    let file = SourceFile::read(&path.value.full).map_err(|problem| line.report(problem.at(&path.place, "")));
    let values = file.iter().flat_map(|file| file.text.lines()).map(str::trim);
    values.filter(|value| !value.is_empty() && !value.starts_with('#')).map(str::to_owned).collect()
}

/// The files and folders that a glob matches, as the plan would write them.
fn matching(line: &Reader, glob: &Spanned<String>) -> Vec<String> {
    let prefix = literal_prefix(&glob.value);
    let root = glob.place.file.dir.join(prefix);
    match Wildcards::of(&glob.value) {
        Ok(wildcards) => lookups::ask(&glob.value, &root, || Ok(under(&root, prefix, wildcards))).unwrap_or_default(),
        Err(error) => {
            line.report(super::invalid_glob(error.kind(), &glob.place));
            Vec::new()
        }
    }
}

fn under(root: &std::path::Path, prefix: &str, wildcards: Option<Wildcards>) -> Vec<String> {
    let Some(Wildcards { matcher, depth }) = wildcards else {
        return Vec::from_iter(root.exists().then(|| prefix.to_owned()));
    };
    let found = walkdir::WalkDir::new(root).min_depth(1).max_depth(depth).into_iter().flatten().filter_map(|entry| {
        let path = entry.path().strip_prefix(root).ok()?.to_str()?;
        matcher.is_match(path).then(|| format!("{prefix}{path}"))
    });
    let mut values: Vec<_> = found.take(MAX_CELLS + 1).collect();
    values.sort();
    values
}

fn exclusion(line: &Reader, axes: &[Axis]) -> Option<Vec<(String, String)>> {
    let pairs: Vec<(String, Spanned<String>)> = line.other_props();
    if pairs.is_empty() {
        line.error("this `exclude` names no cell", "write it like exclude flavour=\"a\" lang=\"de\"");
        return None;
    }
    let known = |(name, Spanned { value, place }): (String, Spanned<String>)| {
        let problem = match axes.iter().find(|axis| axis.name == name) {
            Some(axis) if axis.values.contains(&value) => return Some((name, value)),
            Some(axis) => {
                Problem::new(format!("the axis `{name}` has no value `{value}`")).suggest(&value, &axis.values)
            }
            None => Problem::new(format!("unknown axis `{name}`")).suggest(&name, axes.iter().map(|axis| &axis.name)),
        };
        line.report(problem.at(&place, ""));
        None
    };
    pairs.into_iter().map(known).collect::<Vec<_>>().into_iter().collect()
}
