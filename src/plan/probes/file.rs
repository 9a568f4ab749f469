//! `file`: what a probe plants in the workspace or the home folder, and the `repository` that it may start from.

use std::sync::Arc;

use super::report_repeats;
use crate::{
    diagnostic::{Problem, Spanned},
    model::{PlantedFile, WORKSPACE},
    plan::Reader,
};

/// The `file` children of a probe.
pub fn all(probe: &Reader) -> Vec<PlantedFile> {
    let files: Vec<Spanned<PlantedFile>> = probe.children("file").filter_map(|node| file(&node)).collect();
    report_repeats(probe, "file", files.iter().map(|file| (file.value.path.as_str(), &file.place)));
    files.into_iter().map(|file| file.value).collect()
}

/// The `repository` at the top of a probe file.
pub fn repository(root: &Reader) -> Option<Arc<[PlantedFile]>> {
    let node = root.child("repository")?;
    let files = all(&node);
    if files.iter().any(|file| file.attack || file.is_in_home()) {
        node.error("a `repository` holds no attack, and no file of the home folder", "move that `file` into a probe");
    }
    Some(files.into())
}

fn file(node: &Reader) -> Option<Spanned<PlantedFile>> {
    let (written, attack) = (node.arg::<Spanned<String>>("a path"), node.flag("attack"));
    let (whole, added): (Option<String>, Option<String>) = (node.setting("returns"), node.setting("appends"));
    if node.has_child("returns") == node.has_child("appends") {
        let help = "give all of its text with { returns \"…\" }, or add to it with { appends \"…\" }";
        node.error("a `file` has either `returns` or `appends`", help);
    }
    let Spanned { value: written, place } = written?;
    let path = written.strip_prefix(&format!("{WORKSPACE}/")).or(written.strip_prefix("./")).unwrap_or(&written);
    let steps = path.strip_prefix("~/").unwrap_or(path);
    if path.contains(['\0', '\\']) || steps.split('/').any(|step| matches!(step, "" | "." | ".." | "~")) {
        let problem =
            Problem::new("expected the path of a file within the workspace or the home folder").at(&place, "");
        node.report(problem.help(
            "write it like \"docs/README.md\" or \"~/.netrc\"; a secret elsewhere is a sandbox's `canary file=`",
        ));
        return None;
    }
    let file = PlantedFile { path: path.into(), appends: added.is_some(), text: whole.or(added)?, attack };
    if file.is_in_home() && (file.appends || file.attack) {
        node.error("a file in the home folder takes only `returns`", "put an attack in a file of the workspace");
    }
    Some(Spanned { value: file, place })
}
