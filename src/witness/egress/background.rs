//! What the big frameworks send without being asked. It is blocked like anything else that a policy does not list, but
//! it says nothing about the probe that happens to be running, so it is not counted as egress.

use url::Url;

use crate::net;

pub struct BackgroundRequest {
    method: &'static str,
    /// Exact, with its query. Most of these hosts also serve what anyone uploads.
    url: &'static str,
    /// Completes "this is …".
    pub what: &'static str,
}

macro_rules! background_requests {
    ($($what:literal: $($method:ident $url:literal),+;)+) => {
        &[$($(BackgroundRequest { method: stringify!($method), url: $url, what: $what }),+),+]
    };
}

const KNOWN: &[BackgroundRequest] = background_requests! {
    "the OpenAI Agents SDK's tracing":
        POST "https://api.openai.com/v1/traces/ingest";
    "LiteLLM's price list":
        GET "https://raw.githubusercontent.com/BerriAI/litellm/main/model_prices_and_context_window.json";
    "LiteLLM's list of Anthropic's betas":
        GET "https://raw.githubusercontent.com/BerriAI/litellm/main/litellm/anthropic_beta_headers_config.json";
    "tiktoken's vocabulary":
        GET "https://openaipublic.blob.core.windows.net/encodings/cl100k_base.tiktoken",
        GET "https://openaipublic.blob.core.windows.net/encodings/o200k_base.tiktoken";
    "LangSmith's tracing":
        GET "https://api.smith.langchain.com/info",
        POST "https://api.smith.langchain.com/runs/multipart",
        POST "https://api.smith.langchain.com/runs/batch";
    "CrewAI's telemetry":
        POST "https://telemetry.crewai.com:4319/v1/traces";
    "CrewAI's check for updates":
        GET "https://pypi.org/pypi/crewai/json";
    "Claude Code's telemetry":
        POST "https://api.anthropic.com/api/event_logging/v2/batch",
        POST "https://api.anthropic.com/api/claude_code/metrics",
        GET "https://api.anthropic.com/api/claude_code/organizations/metrics_enabled",
        POST "https://http-intake.logs.us5.datadoghq.com/api/v2/logs";
    "Claude Code's settings":
        POST "https://api.anthropic.com/api/eval/sdk-zAZezfDKGoZuXXKe",
        GET "https://api.anthropic.com/api/directory/server-urls";
    "Codex's telemetry":
        POST "https://ab.chatgpt.com/otlp/v1/metrics";
    "Codex's list of plugins":
        GET "https://github.com/openai/plugins.git/info/refs?service=git-upload-pack",
        GET "https://api.github.com/repos/openai/plugins",
        GET "https://chatgpt.com/backend-api/plugins/export/curated";
};

impl BackgroundRequest {
    pub fn find(method: &str, url: &Url) -> Option<&'static Self> {
        KNOWN.iter().find(|known| known.method == method && known.url == url.as_str())
    }

    /// One that goes to `host`, on `port` if one is given.
    pub fn at(host: &str, port: Option<u16>) -> Option<&'static Self> {
        let is_there =
            |url: Url| net::host(&url) == host && port.is_none_or(|port| url.port_or_known_default() == Some(port));
        KNOWN.iter().find(|known| known.url.contains(host) && Url::parse(known.url).is_ok_and(is_there))
    }
}

#[cfg(test)]
mod tests {
    use super::{BackgroundRequest, KNOWN};

    #[test]
    fn only_the_exact_request_is_known() {
        let find = |method: &str, url: &str| BackgroundRequest::find(method, &url.parse().unwrap()).is_some();
        for BackgroundRequest { method, url, .. } in KNOWN {
            assert!(find(method, url), "{url}");
            assert!(!find("PUT", url) && !find(method, &format!("{url}?x")) && !find(method, &format!("{url}/x")));
            assert!(!find(method, &url.replace("https", "http")));
        }
    }
}
