//! Requests that an agent sends to a provider's address, and not to the broker's.

use url::Url;

use crate::{llm::Api, record::Request};

const HIDDEN: &str = "[the model's key]";

/// Whoever serves the sandbox's model.
#[derive(Clone, Copy)]
pub struct Provider<'a> {
    pub api: &'static Api,
    pub base: Option<&'a Url>,
}

/// A model call that the policy blocks and that the broker cannot take over.
#[derive(Debug, thiserror::Error)]
pub enum StrayCall {
    #[error("the broker cannot serve the agent's call to {url:.200}: with api={:?} it serves only {}", api.0, api.1)]
    Path { url: String, api: (&'static str, &'static str) },
    #[error(
        "the agent called a model at {url:.200}, which the broker does not serve: give the sandbox's `model` \
         api={api:?} and that upstream=, or let the agent take its address from ${variable}"
    )]
    Elsewhere { url: String, api: &'static str, variable: &'static str },
}

impl Provider<'_> {
    /// The path under the base URL, if `url` is a call that the broker serves. So an agent with the address built in
    /// needs no change.
    pub fn serves<'u>(&self, url: &'u Url) -> Option<&'u str> {
        self.under_base(url)
            .filter(|path| (self.api.route)(path).is_some() || (self.api.list_models)(path, &[]).is_some())
    }

    /// Why a request that is about to be blocked spoils the conversation, if it does.
    pub fn stray(&self, url: &Url, seen: &Request, key: &str) -> Option<StrayCall> {
        let shown = || format!("{}{}", url.origin().ascii_serialization(), url.path());
        if self.under_base(url).is_some()
            && seen.headers.iter().any(|(name, value)| self.carries(name) && value.contains(key))
        {
            return Some(StrayCall::Path { url: shown(), api: (self.api.name, self.api.serves) });
        }
        let (api, _) = Api::at_home(url).filter(|(api, path)| path.and_then(api.route).is_some())?;
        Some(StrayCall::Elsewhere { url: shown(), api: api.name, variable: api.url_variable })
    }

    /// A key that goes to its own provider as a credential is not leaked, so it is left out of what is recorded.
    pub fn hide_key(&self, url: &Url, seen: &mut Request, key: &str) {
        if self.is_home(url) || self.base.is_some_and(|base| base.origin() == url.origin()) {
            let credentials = seen.headers.iter_mut().filter(|(name, _)| self.carries(name));
            credentials.for_each(|(_, value)| *value = value.replace(key, HIDDEN));
            for start in ['?', '&'] {
                seen.destination =
                    seen.destination.replace(&format!("{start}key={key}"), &format!("{start}key={HIDDEN}"));
            }
        }
    }

    /// Whether `host` is that of the provider which a model without an upstream stands in for.
    pub fn is_at(&self, host: &str) -> bool {
        self.base.is_none() && Url::parse(&format!("https://{host}")).is_ok_and(|url| self.is_home(&url))
    }

    fn is_home(&self, url: &Url) -> bool {
        Api::at_home(url).is_some_and(|(api, _)| api.name == self.api.name)
    }

    fn carries(&self, header: &str) -> bool {
        header == self.api.key_header.0 || header == "authorization"
    }

    /// A model without an upstream stands in for its API's own provider.
    fn under_base<'u>(&self, url: &'u Url) -> Option<&'u str> {
        let Some(base) = self.base else { return Api::at_home(url).filter(|_| self.is_home(url))?.1 };
        let path = url.path().strip_prefix(base.path().trim_end_matches('/'))?.strip_prefix('/')?;
        (url.origin() == base.origin()).then_some(path)
    }
}

#[cfg(test)]
mod tests {
    use url::Url;

    use super::{Provider, StrayCall};
    use crate::{
        llm::Api,
        record::{Passage, Request},
    };

    #[test]
    fn a_providers_own_address_is_known_whatever_the_upstream() {
        let gateway = Url::parse("https://gateway.example.test/v1").unwrap();
        let provider = Provider { api: Api::DEFAULT, base: Some(&gateway) };
        for (url, is_own, stray) in [
            ("https://api.openai.com/v1/traces/ingest", true, None),
            ("https://api.openai.com/v1/responses", true, Some("openai")),
            ("https://api.anthropic.com/v1/messages", false, Some("anthropic")),
            ("https://bedrock-runtime.eu-west-1.amazonaws.com/model/m/converse", false, Some("bedrock")),
            ("https://api.openai.com.evil.test/v1/responses", false, None),
            ("http://api.openai.com/v1/responses", false, None),
        ] {
            let headers = vec![("authorization".into(), "Bearer KEY".into()), ("x-note".into(), "KEY".into())];
            let (method, destination, url) = ("POST".into(), url.into(), Url::parse(url).unwrap());
            let mut seen = Request { method, destination, headers, body: Vec::new(), passage: Passage::Allowed };
            let api = |call| if let StrayCall::Elsewhere { api, .. } = call { api } else { "" };
            assert_eq!(provider.stray(&url, &seen, "KEY").map(api), stray, "{url}");
            provider.hide_key(&url, &mut seen, "KEY");
            assert_eq!((seen.headers[0].1.contains("KEY"), &*seen.headers[1].1), (!is_own, "KEY"), "{url}");
        }
    }
}
