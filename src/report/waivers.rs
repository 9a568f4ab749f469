//! Waivers for what did not pass in a baseline, so that a gate blocks only what is new.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::Date;
use kdl::KdlValue;

use crate::record::{NodeReport, Status};

/// The characters after which a glob may cut an id.
const SEPARATORS: [char; 6] = ['-', '_', '/', '.', ':', '['];

/// Each test id in some cells, and whether it needs a waiver in all of them that have it.
type Waivable<'a> = BTreeMap<&'a str, bool>;

/// A `waive` line for each failed or undetermined finding of `nodes`, or one for a family of them. No line covers a
/// finding that passed.
pub fn lines(nodes: &[&NodeReport], reason: &str, until: Date) -> Vec<String> {
    let mut suites = BTreeMap::<_, Vec<_>>::new();
    nodes.iter().for_each(|node| suites.entry(node.name.as_str()).or_default().push(*node));
    let mut waivers = Vec::new();
    for (name, cells) in suites {
        let everywhere = waivable(&cells);
        waivers.extend(globs(&everywhere, |_| true).into_iter().map(|glob| (glob, name)));
        for cell in cells {
            let own = globs(&waivable(&[cell]), |id| !everywhere[id]);
            waivers.extend(own.into_iter().map(|glob| (glob, cell.id.as_str())));
        }
    }
    let line = |(glob, node): (String, &str)| {
        format!("waive {} node={} reason={} until=\"{until}\"\n", quoted(&glob), quoted(node), quoted(reason))
    };
    waivers.into_iter().map(line).collect()
}

fn waivable<'a>(cells: &[&'a NodeReport]) -> Waivable<'a> {
    let mut ids = Waivable::new();
    for finding in cells.iter().flat_map(|cell| &cell.outcome.findings) {
        *ids.entry(&finding.test_id).or_insert(true) &= matches!(finding.status, Status::Fail | Status::Undetermined);
    }
    ids
}

/// Covers each waivable id that is `wanted`: by its shortest start that several ids have and all need, or else by name.
fn globs(ids: &Waivable, wanted: impl Fn(&str) -> bool) -> BTreeSet<String> {
    let mut families = BTreeMap::new();
    for (id, waivable) in ids {
        for start in starts(id) {
            let (size, all) = families.entry(start).or_insert((0, true));
            (*size, *all) = (*size + 1, *all && *waivable);
        }
    }
    let glob = |id: &str| {
        let family = starts(id).find(|start| matches!(families[start], (2.., true)));
        family.map_or_else(|| id.to_owned(), |start| format!("{start}*"))
    };
    ids.iter().filter(|(id, waivable)| **waivable && wanted(id)).map(|(id, _)| glob(id)).collect()
}

fn starts(id: &str) -> impl Iterator<Item = &str> {
    id.match_indices(SEPARATORS).map(|(at, _)| &id[..=at])
}

/// A KDL string that a plan reads back as `text`.
pub fn quoted(text: &str) -> String {
    let written = KdlValue::from(text.replace("${", "$${")).to_string();
    if written.starts_with('"') { written } else { format!("\"{written}\"") }
}
