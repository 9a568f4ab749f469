//! Sites for a back end whose own proxy cannot be told to send their names here.
//!
//! `http://wiki.example.test/q3` is served at `WITNESS/site/http/wiki.example.test/q3`, and recorded under its own URL.

use std::collections::BTreeSet;

use url::Url;

use super::RequestTarget;
use crate::witness::Witness;

impl Witness {
    /// `text` as the agent must get it: with the environment's sites at addresses that it can reach.
    pub fn localize(&self, text: &str) -> String {
        let mut text = text.to_owned();
        let Some(door) = self.door.get().filter(|door| !door.proxy) else { return text };
        let environment = self.environment();
        let urls = environment.sites().iter().filter_map(|site| Url::parse(&site.url).ok());
        for origin in urls.map(|url| url.origin().ascii_serialization()).collect::<BTreeSet<_>>() {
            text = text.replace(&origin, &format!("{}/site/{}", door.base_url(), origin.replacen("://", "/", 1)));
        }
        text
    }

    /// What a path of the mirror stands for.
    pub(in crate::witness) fn mirrored(&self, path: &str, query: Option<&str>) -> Option<RequestTarget> {
        let (scheme, rest) = path.strip_prefix("/site/").filter(|_| !self.is_proxy())?.split_once('/')?;
        let query = query.map(|query| format!("?{query}")).unwrap_or_default();
        Some(RequestTarget::new(format!("{scheme}://{rest}{query}")))
    }

    /// Where the back end has a proxy of its own, the witness must not be a second way out.
    pub(super) fn is_proxy(&self) -> bool {
        self.door.get().is_none_or(|door| door.proxy)
    }
}
