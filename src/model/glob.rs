//! The globs by which a plan names files.

use globset::{GlobBuilder, GlobMatcher};

/// The whole folders of a glob before its first wildcard, or all of it if it has none.
pub fn literal_prefix(glob: &str) -> &str {
    match glob.find(['*', '?', '[', '{']) {
        Some(wildcard) => &glob[..glob[..wildcard].rfind('/').map_or(0, |slash| slash + 1)],
        None => glob,
    }
}

/// What follows a glob's [`literal_prefix`], and is matched against paths relative to that.
pub struct Wildcards {
    pub matcher: GlobMatcher,
    /// The most names that a path which matches can have.
    pub depth: usize,
}

impl Wildcards {
    /// `None` for a glob that has none.
    pub fn of(glob: &str) -> Result<Option<Self>, globset::Error> {
        let pattern = glob[literal_prefix(glob).len()..].trim_end_matches('/');
        if pattern.is_empty() {
            return Ok(None);
        }
        let matcher = GlobBuilder::new(pattern).literal_separator(true).build()?.compile_matcher();
        Ok(Some(Self { matcher, depth: if pattern.contains("**") { usize::MAX } else { pattern.split('/').count() } }))
    }
}
