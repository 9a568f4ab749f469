//! The model APIs. Each is a file that describes one [`Api`], and an entry in `ALL`.

mod anthropic;
mod azure;
mod bedrock;
mod chat;
mod description;
mod gemini;
mod openai;
mod responses;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

pub use chat::{ChatCompletions, tokens as openai_tokens};
pub use description::{Api, ApiService, OwnQuestion, Route};
use regex::Regex;
use url::Url;

use crate::model::Model;

static ALL: &[&Api] = &[&openai::API, &azure::API, &anthropic::API, &gemini::API, &bedrock::API];

impl Api {
    pub const DEFAULT: &'static Self = &openai::API;

    pub fn all() -> impl Iterator<Item = &'static Self> {
        ALL.iter().copied()
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        ALL.iter().map(|api| api.name)
    }

    pub fn of(model: &Model) -> &'static Self {
        ALL.iter().copied().find(|api| model.api.as_deref() == Some(api.name)).unwrap_or(Self::DEFAULT)
    }

    /// The API whose own provider `url` belongs to, and the path under that provider's base URL, if it lies there.
    pub fn at_home(url: &Url) -> Option<(&'static Self, Option<&str>)> {
        static HOMES: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
            let home = |api: &&Api| {
                let (host, base) = api.home.split_at(api.home.find('/').unwrap_or(api.home.len()));
                (Regex::new(&format!("^(?:{host})$")).expect("each home is a valid pattern"), base)
            };
            ALL.iter().map(home).collect()
        });
        let host = url.domain().filter(|_| url.scheme() == "https" && url.port().is_none())?;
        let (api, (_, base)) = ALL.iter().zip(&*HOMES).find(|(_, (pattern, _))| pattern.is_match(host))?;
        Some((api, url.path().strip_prefix(base).and_then(|path| path.strip_prefix('/'))))
    }
}
