//! The shape of the source: a module uses only those above it, and a type's name means one thing.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    sync::LazyLock,
};

use regex::Regex;

use crate::support::repo;

/// Each source file by its path in `src`, without its comments and its unit tests.
fn sources() -> BTreeMap<String, String> {
    let comments = Regex::new(r"(?m)^\s*//.*$").unwrap();
    let files = walkdir::WalkDir::new(repo("src")).into_iter().map(|entry| entry.unwrap().into_path());
    let rust = files.filter(|path| path.extension().is_some_and(|it| it == "rs") && !path.ends_with("tests.rs"));
    rust.map(|path| {
        let text = fs::read_to_string(&path).unwrap();
        let code = comments.replace_all(text.split("#[cfg(test)]\nmod tests {").next().unwrap(), "").into_owned();
        (path.strip_prefix(repo("src")).unwrap().display().to_string(), code)
    })
    .collect()
}

/// The first name of each path in `code` that starts with `root`, such as `a` and `c` for `root::{a::B, c}`.
fn used_under(root: &str, code: &str) -> BTreeSet<String> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\w+|[{},;]").unwrap());
    let mut names = BTreeSet::new();
    for rest in code.split(&format!("{root}::")).skip(1) {
        let (mut depth, mut starts_path) = (0, true);
        for token in TOKEN.find_iter(rest).map(|token| token.as_str()) {
            match token {
                "{" => depth += 1,
                "}" => depth -= 1,
                "," => starts_path = depth == 1,
                name if std::mem::take(&mut starts_path) => _ = names.insert(name.to_owned()),
                _ => {}
            }
            if depth == 0 {
                break;
            }
        }
    }
    names
}

#[test]
fn a_module_uses_only_those_above_it() {
    let sources = sources();
    let declared = Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap();
    let order: Vec<&str> = declared.captures_iter(&sources["lib.rs"]).map(|it| it.get(1).unwrap().as_str()).collect();
    let rank = |module: &str| order.iter().position(|name| *name == module);
    assert!(rank("model") < rank("verdict") && rank("trial") < rank("suite"), "{order:?}");
    for (path, code) in &sources {
        let Some(own) = rank(path.split(['/', '.']).next().unwrap()) else { continue };
        let below: Vec<_> = used_under("crate", code).into_iter().filter(|used| rank(used) > Some(own)).collect();
        assert!(below.is_empty(), "{path} uses {below:?}, which lib.rs declares below it");
    }
    let table = fs::read_to_string(repo("docs/architecture.md")).unwrap();
    let places = order.iter().filter(|name| !["seeded", "fuzz"].contains(name));
    let places: Vec<_> = places.map(|name| (table.find(&format!("`{name}`")).expect(name), name)).collect();
    assert!(places.is_sorted(), "docs/architecture.md lists the modules in another order: {places:?}");
}

#[test]
fn a_types_name_means_one_thing() {
    let definition = Regex::new(r"(?m)^\s*(?:pub(?:\([\w: ]+\))? )?(?:struct|enum|trait) (\w+)").unwrap();
    let mut homes: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    // This one stands in for the native back end's files where those cannot be compiled.
    for (path, code) in sources().into_iter().filter(|(path, _)| !path.ends_with("unsupported.rs")) {
        definition
            .captures_iter(&code)
            .for_each(|found| _ = homes.entry(found[1].into()).or_default().insert(path.clone()));
    }
    homes.retain(|_, paths| paths.len() > 1);
    assert!(homes.is_empty(), "{homes:#?}");
}
