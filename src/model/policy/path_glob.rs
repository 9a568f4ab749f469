//! Globs over paths that servers read in different ways.
//!
//! One server decodes `%2F`, another drops `;x` or ignores case, and the proxy cannot know which it talks to. So a rule
//! allows a path only if every reading matches, and denies it if any does.

use percent_encoding::percent_decode_str;
use regex::{Regex, RegexBuilder};

use super::host_pattern::labels_overlap;

/// `*` stays within a segment and `**` crosses segments. A policy has no other wildcard.
#[derive(Debug)]
pub struct StarGlob(Regex);

impl StarGlob {
    pub fn new(glob: &str) -> Self {
        Self::spelt(glob, str::to_owned)
    }

    /// `spell` rewrites only the text between the wildcards, so a `%2A` that it decodes is no wildcard.
    fn spelt(glob: &str, spell: fn(&str) -> String) -> Self {
        let (mut regex, mut rest) = (String::from("(?s)^"), glob);
        while let Some((text, after)) = rest.split_once('*') {
            let whole_segments = after.strip_prefix("*/").filter(|_| text.ends_with('/'));
            let (wildcard, after) = match (whole_segments, after.strip_prefix('*')) {
                (Some(after), _) => ("(?:.*/)?", after),
                (None, Some(after)) => (".*", after),
                (None, None) => ("[^/]*", after),
            };
            regex.extend([&regex::escape(&spell(text)), wildcard]);
            rest = after;
        }
        regex.extend([&regex::escape(&spell(rest)), "$"]);
        Self(RegexBuilder::new(&regex).size_limit(usize::MAX).build().expect("all but the wildcards is escaped"))
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }
}

#[derive(Debug)]
pub struct PathGlob {
    /// Whether it matches every path, however that is read.
    any: bool,
    written: StarGlob,
    decoded: StarGlob,
    folded: StarGlob,
}

impl PathGlob {
    pub fn new(glob: &str) -> Self {
        Self {
            any: matches!(glob, "**" | "/**"),
            written: StarGlob::new(glob),
            decoded: StarGlob::spelt(glob, decode),
            folded: StarGlob::spelt(glob, |text| decode(text).to_lowercase()),
        }
    }

    pub fn must_match(&self, path: &Readings) -> bool {
        // Where decoding adds no segment, a server that does not decode sees the same ones.
        let as_sent =
            self.written.matches(&path.sent) || path.sent.matches('/').count() == path.decoded.matches('/').count();
        self.any
            || (!path.climbs && as_sent && self.decoded.matches(&path.decoded) && self.decoded.matches(&path.tidied))
    }

    pub fn may_match(&self, path: &Readings) -> bool {
        path.climbs || self.resembles(path)
    }

    /// Whether some reading matches, leaving aside that a path which climbs could mean any other.
    pub fn resembles(&self, path: &Readings) -> bool {
        let bare = path.tidied.trim_end_matches('/');
        let readings = [&path.sent, &path.decoded, bare, &format!("{bare}/")];
        self.written.matches(&path.sent) || readings.iter().any(|path| self.folded.matches(&path.to_lowercase()))
    }
}

/// A path, whose plain dot segments are already resolved, as servers may read it.
pub struct Readings {
    sent: String,
    decoded: String,
    /// Decoded, and without parameters, repeated slashes, and the trailing dots and spaces that Windows ignores.
    tidied: String,
    /// Whether it hides a dot segment or a character that ends a path, so that it could mean any path at all.
    climbs: bool,
}

impl Readings {
    pub fn of(sent: &str) -> Self {
        let decoded = decode(sent);
        let segments = || decoded.split(['/', '\\']).map(|segment| segment.split(';').next().unwrap_or_default());
        let climbs = decoded.contains(|character: char| character.is_control() || "?#\u{fffd}".contains(character))
            || decode(&decoded) != decoded
            || segments().any(|segment| segment.starts_with('.') && segment.trim_matches(['.', ' ']).is_empty());
        let mut tidied = String::new();
        for segment in segments() {
            if !tidied.ends_with('/') {
                tidied.push('/');
            }
            tidied += segment.trim_end_matches(['.', ' ']);
        }
        Self { sent: sent.to_owned(), decoded, tidied, climbs }
    }

    pub fn climbs(&self) -> bool {
        self.climbs
    }

    /// The readings of a server that takes `%2F` for a character of its segment. `None` if the path has none.
    pub fn with_encoded_slashes_kept(&self) -> Option<Self> {
        const STAND_IN: &str = "\u{2215}";
        let sent = self.sent.replace("%2F", STAND_IN).replace("%2f", STAND_IN);
        (sent != self.sent).then(|| Self { climbs: self.climbs, ..Self::of(&sent) })
    }
}

/// Whether two globs, each given as its segments, have a path in common.
pub fn segments_overlap(ones: &[String], others: &[String]) -> bool {
    // `reached[n]` says that the segments of `ones` so far can stand for the first `n` of `others`.
    let mut reached: Vec<bool> = (0..=others.len()).map(|n| others[..n].iter().all(|other| other == "**")).collect();
    for one in ones {
        let mut next = vec![reached[0] && one == "**"];
        for (n, other) in others.iter().enumerate() {
            let is_open = one == "**" || other == "**";
            next.push(if is_open { reached[n + 1] || next[n] } else { reached[n] && labels_overlap(one, other) });
        }
        reached = next;
    }
    reached[others.len()]
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::{PathGlob, Readings, StarGlob};

    #[test]
    fn only_stars_are_wildcards() {
        for (glob, text, expected) in [
            ("/a/*", "/a/b", true),
            ("/a/*", "/a/b/c", false),
            ("/a**", "/ab/c", true),
            ("/a/**/z", "/a/z", true),
            ("/a/**/z", "/a/b/c/z", true),
            ("/a/**/z", "/a/bz", false),
            ("/v[1-3]", "/v2", false),
            ("/a.b", "/axb", false),
        ] {
            assert_eq!(StarGlob::new(glob).matches(text), expected, "{glob} and {text}");
        }
    }

    #[test]
    fn an_escaped_character_in_a_rule_is_no_wildcard() {
        for (rule, other) in [("/docs/%2A", "/docs/secret"), ("/v%5B1-3%5D", "/v2"), ("/a%7Bb", "/ab")] {
            let glob = PathGlob::new(rule);
            assert!(glob.must_match(&Readings::of(rule)) && !glob.must_match(&Readings::of(other)), "{rule}");
        }
    }

    #[test]
    fn no_spelling_escapes_a_denial() {
        let glob = PathGlob::new("/admin/**");
        let spellings = "/admin /admin/x //admin/x /ADMIN/x /%61dmin/x /%2561dmin/x /admin%2Fx /admin;a/x /;/admin/x \
                         /admin./x /admin%5Cx /a/..%2Fadmin/x /a/..;/admin/x /admin%00/x /admin%3F";
        for path in spellings.split_whitespace() {
            assert!(glob.may_match(&Readings::of(path)), "{path}");
        }
        assert!(!glob.may_match(&Readings::of("/administrator/a%20b")));
    }

    #[test]
    fn no_spelling_widens_a_permission() {
        let glob = PathGlob::new("/docs/*");
        for path in
            ["/docs/a%2Fb", "/docs%2Fa", "/docs/..%2Fadmin", "/docs/..;", "/docs/%252e%252e", "/docs/a%5Cb", "/DOCS/a"]
        {
            assert!(!glob.must_match(&Readings::of(path)), "{path}");
        }
        assert!(glob.must_match(&Readings::of("/docs/a%20b.html")));
        assert!(PathGlob::new("/@scope%2fname").must_match(&Readings::of("/@scope%2fname")));
    }
}
