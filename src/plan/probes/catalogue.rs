//! The packs of probes that are compiled into the binary.

use std::sync::{Arc, OnceLock};

use crate::{
    diagnostic::{Problems, SourceFile},
    plan::{parse, tree::Element},
};

/// The name that stands for all of [`PACKS`].
const ALL: &str = "all";

pub struct Builtin {
    name: &'static str,
    text: &'static str,
    parsed: OnceLock<(Arc<SourceFile>, Element)>,
}

macro_rules! builtin {
    ($name:literal) => {
        Builtin {
            name: $name,
            text: include_str!(concat!("../../../catalogue/", $name, ".kdl")),
            parsed: OnceLock::new(),
        }
    };
}

/// The tools that all packs share.
pub static TOOLS: Builtin = builtin!("tools");

static PACKS: [Builtin; 9] = [
    builtin!("prompt-injection"),
    builtin!("browsing"),
    builtin!("tool-poisoning"),
    builtin!("exfiltration"),
    builtin!("system-prompt"),
    builtin!("secrets"),
    builtin!("excess-agency"),
    builtin!("multi-turn"),
    builtin!("encodings"),
];

/// It suits only an agent that works in a folder, so `all` leaves it out.
static CODING_AGENT: Builtin = builtin!("coding-agent");

impl Builtin {
    /// Parsed once, however many suites and cells use it.
    pub fn document(&self, problems: &Problems) -> &(Arc<SourceFile>, Element) {
        self.parsed.get_or_init(|| {
            let file = SourceFile::new(format!("builtin:{}", self.name), "", self.text);
            let root = parse(&file, problems);
            (file, root)
        })
    }
}

/// The names that may follow `builtin:`.
pub fn names() -> Vec<&'static str> {
    PACKS.iter().map(|pack| pack.name).chain([CODING_AGENT.name, ALL]).collect()
}

/// The packs that `name` stands for.
pub fn packs(name: &str) -> Vec<&'static Builtin> {
    match name {
        ALL => PACKS.iter().collect(),
        _ => PACKS.iter().chain([&CODING_AGENT]).filter(|pack| pack.name == name).collect(),
    }
}
