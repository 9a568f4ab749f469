use std::fmt;

use serde::Serialize;

use super::{Pattern, UrlPattern};

/// A set of HTTP requests.
#[derive(Clone, Debug, Serialize)]
pub struct RequestPattern {
    /// In upper case, or `*`.
    pub method: String,
    pub url: UrlPattern,
    pub query: Option<Pattern>,
    pub body: Option<Pattern>,
}

impl RequestPattern {
    /// Whether it takes in whatever is sent to its host.
    pub fn is_whole_host(&self) -> bool {
        self.method == "*" && self.url.path == UrlPattern::ANY_PATH && self.query.is_none() && self.body.is_none()
    }

    /// Whether every request of this set is in `wider`, as far as their wording shows.
    pub fn is_within(&self, wider: &Self) -> bool {
        let covers = |wider: &Option<Pattern>, own: &Option<Pattern>| {
            wider.as_ref().is_none_or(|wider| own.as_ref().is_some_and(|own| own.as_str() == wider.as_str()))
        };
        (wider.method == "*" || wider.method == self.method)
            && self.url.is_within(&wider.url)
            && covers(&wider.query, &self.query)
            && covers(&wider.body, &self.body)
    }
}

impl fmt::Display for RequestPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.method != "*" {
            write!(f, "{} ", self.method)?;
        }
        write!(f, "{}", self.url)?;
        for (part, pattern) in [("query", &self.query), ("body", &self.body)] {
            pattern.iter().try_for_each(|pattern| write!(f, " with a {part} matching /{pattern}/"))?;
        }
        Ok(())
    }
}
