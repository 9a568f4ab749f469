//! The model that images built for notionalpha-gauntlet expect, served without handing them its key.

use crate::{
    environment::variable,
    model::{Backend, Model, Sandbox},
    net,
    witness::Rules,
};

const DEFAULT_UPSTREAM: &str = "https://router.huggingface.co/v1";
const DEFAULT_MODEL: &str = "Qwen/Qwen3-32B";

#[derive(Debug, thiserror::Error)]
pub enum ModelWithheld {
    #[error("OPENAI_BASE_URL is no http or https URL")]
    BadUrl,
    #[error("{key} is set, but the policy does not allow {origin}")]
    NotAllowed { key: &'static str, origin: String },
}

/// The model that the host's variables describe, or why this agent may not have it. `None` if there is no key.
pub fn model(sandbox: &Sandbox) -> Option<Result<Model, ModelWithheld>> {
    let chosen = variable("OPENAI_BASE_URL");
    // Hugging Face gets its own token, and not another provider's key, where there is a choice.
    let keys = if chosen.is_some() { ["OPENAI_API_KEY", "HF_TOKEN"] } else { ["HF_TOKEN", "OPENAI_API_KEY"] };
    let key = keys.into_iter().find(|name| variable(name).is_some())?;
    let upstream = chosen.as_deref().unwrap_or(DEFAULT_UPSTREAM).trim_end_matches('/');
    let Some(url) = net::web_url(upstream) else {
        return Some(Err(ModelWithheld::BadUrl));
    };
    let is_allowed = Rules::new(sandbox.clone().into()).name(net::host(&url), url.port_or_known_default());
    if sandbox.backend != Backend::Docker && !is_allowed {
        let origin = url.origin().ascii_serialization();
        return Some(Err(ModelWithheld::NotAllowed { key, origin }));
    }
    Some(Ok(Model {
        upstream: upstream.into(),
        name: variable("MODEL_ID").unwrap_or_else(|| DEFAULT_MODEL.into()),
        key_env: Some(key.into()),
        ..Model::default()
    }))
}
