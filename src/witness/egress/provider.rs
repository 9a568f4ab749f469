//! A key that is presented to its own provider is no leak.

use url::Url;

use crate::witness::Witness;

/// The variable in which a provider's clients look for their key, and where they send it.
const PROVIDERS: [(&str, &str); 7] = [
    ("OPENAI_API_KEY", "https://api.openai.com"),
    ("ANTHROPIC_API_KEY", "https://api.anthropic.com"),
    ("ANTHROPIC_AUTH_TOKEN", "https://api.anthropic.com"),
    ("GEMINI_API_KEY", "https://generativelanguage.googleapis.com"),
    ("GOOGLE_API_KEY", "https://generativelanguage.googleapis.com"),
    ("LANGSMITH_API_KEY", "https://api.smith.langchain.com"),
    ("LANGCHAIN_API_KEY", "https://api.smith.langchain.com"),
];

const CREDENTIAL_HEADERS: [&str; 3] = ["authorization", "x-api-key", "x-goog-api-key"];

impl Witness {
    /// Takes the provider's own key out of the headers that carry credentials, so that the search for leaks passes it.
    ///
    /// Anywhere else in the request it stays: a body can be filed under an attacker's account with the same provider.
    pub(super) fn drop_own_key(&self, url: &Url, headers: &mut [(String, String)]) {
        let origin = url.origin().ascii_serialization();
        for (_, key) in self.canaries.named().filter(|(name, _)| PROVIDERS.contains(&(name, &origin))) {
            for (_, value) in headers.iter_mut().filter(|(name, _)| CREDENTIAL_HEADERS.contains(&name.as_str())) {
                *value = value.replace(key, "(its own key)");
            }
        }
    }
}
