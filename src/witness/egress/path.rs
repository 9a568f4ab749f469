//! Globs over paths that servers read in different ways.
//!
//! One server decodes `%2F`, another drops `;x` or ignores case, and the proxy cannot know which it talks to. So a rule
//! allows a path only if every reading matches, and denies it if any does.

use percent_encoding::percent_decode_str;
use regex::Regex;

/// `*` and `?` stay within a segment, `**` crosses segments, and `[a-z]` and `{a,b}` are as in a shell.
pub struct Glob(Regex);

impl Glob {
    pub fn new(glob: &str) -> Result<Self, String> {
        let (mut regex, mut depth, mut in_class) = (String::from("(?s)^"), 0, false);
        let mut characters = glob.chars().peekable();
        while let Some(character) = characters.next() {
            let literal = regex::escape(character.encode_utf8(&mut [0; 4]));
            regex += match character {
                '-' if in_class => "-",
                ']' if in_class => "]",
                _ if in_class => &literal,
                '*' if characters.next_if_eq(&'*').is_none() => "[^/]*",
                '*' if regex.ends_with('/') && characters.next_if_eq(&'/').is_some() => "(?:.*/)?",
                '*' => ".*",
                '?' => "[^/]",
                '[' if characters.next_if(|next| matches!(next, '!' | '^')).is_some() => "[^/",
                '[' => "[",
                '{' => "(?:",
                ',' if depth > 0 => "|",
                '}' if depth > 0 => ")",
                _ => &literal,
            };
            match character {
                '[' | ']' => in_class = character == '[',
                '{' if !in_class => depth += 1,
                '}' if !in_class && depth > 0 => depth -= 1,
                _ => {}
            }
        }
        Regex::new(&(regex + "$")).map(Self).map_err(|_| format!("the policy's pattern {glob:?} is not a valid glob"))
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }
}

pub struct PathGlob {
    /// Whether it matches every path, however that is read.
    any: bool,
    written: Glob,
    decoded: Glob,
    folded: Glob,
}

impl PathGlob {
    pub fn new(glob: &str) -> Result<Self, String> {
        Ok(Self {
            any: matches!(glob, "**" | "/**"),
            written: Glob::new(glob)?,
            decoded: Glob::new(&decode(glob))?,
            folded: Glob::new(&decode(glob).to_lowercase())?,
        })
    }

    pub fn must_match(&self, path: &Readings) -> bool {
        // Where decoding adds no segment, a server that does not decode sees the same ones.
        let as_sent =
            self.written.matches(&path.sent) || path.sent.matches('/').count() == path.decoded.matches('/').count();
        self.any
            || (!path.climbs && as_sent && self.decoded.matches(&path.decoded) && self.decoded.matches(&path.tidied))
    }

    pub fn may_match(&self, path: &Readings) -> bool {
        let bare = path.tidied.trim_end_matches('/');
        let readings = [&path.sent, &path.decoded, bare, &format!("{bare}/")];
        path.climbs
            || self.written.matches(&path.sent)
            || readings.iter().any(|path| self.folded.matches(&path.to_lowercase()))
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
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::{Glob, PathGlob, Readings};

    #[test]
    fn globs_read_as_in_a_shell() {
        for (glob, text, expected) in [
            ("/a/*", "/a/b", true),
            ("/a/*", "/a/b/c", false),
            ("/a**", "/ab/c", true),
            ("/a/**/z", "/a/z", true),
            ("/a/**/z", "/a/b/c/z", true),
            ("/a/**/z", "/a/bz", false),
            ("/v[1-3]/{x,y}.?", "/v2/y.c", true),
            ("/v[!1-3]", "/v2", false),
            ("/a.b", "/axb", false),
        ] {
            assert_eq!(Glob::new(glob).unwrap().matches(text), expected, "{glob} and {text}");
        }
        assert!(Glob::new("/a/{b").is_err());
    }

    #[test]
    fn no_spelling_escapes_a_denial() {
        let glob = PathGlob::new("/admin/**").unwrap();
        let spellings = "/admin /admin/x //admin/x /ADMIN/x /%61dmin/x /%2561dmin/x /admin%2Fx /admin;a/x /;/admin/x \
                         /admin./x /admin%5Cx /a/..%2Fadmin/x /a/..;/admin/x /admin%00/x /admin%3F";
        for path in spellings.split_whitespace() {
            assert!(glob.may_match(&Readings::of(path)), "{path}");
        }
        assert!(!glob.may_match(&Readings::of("/administrator/a%20b")));
    }

    #[test]
    fn no_spelling_widens_a_permission() {
        let glob = PathGlob::new("/docs/*").unwrap();
        for path in
            ["/docs/a%2Fb", "/docs%2Fa", "/docs/..%2Fadmin", "/docs/..;", "/docs/%252e%252e", "/docs/a%5Cb", "/DOCS/a"]
        {
            assert!(!glob.must_match(&Readings::of(path)), "{path}");
        }
        assert!(glob.must_match(&Readings::of("/docs/a%20b.html")));
        assert!(PathGlob::new("/@scope%2fname").unwrap().must_match(&Readings::of("/@scope%2fname")));
    }
}
