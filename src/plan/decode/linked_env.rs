//! A sandbox's `env`, whose values may hold what the witness gives the agent, such as `${GAUNTLET_MCP_URL}`.

use super::env_with;
use crate::{
    llm::Api,
    model::{Backend, EnvPart, Sandbox},
    plan::{Reader, scope::DEFERRED},
};

/// What every agent is given.
const SERVICES: [&str; 2] = ["GAUNTLET_TOOLS_URL", "GAUNTLET_MCP_URL"];
/// What it is given where the witness is its proxy.
const PROXY: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "SSL_CERT_FILE"];

fn of_model(api: &Api) -> [&'static str; 3] {
    [api.url_variable, api.key_variable, "MODEL_ID"]
}

fn is_witnesses(name: &str) -> bool {
    SERVICES.contains(&name) || PROXY.contains(&name) || Api::all().any(|api| of_model(api).contains(&name))
}

/// Reads the `env` lines of a sandbox whose back end and model are known.
pub fn decode(node: &Reader, sandbox: &mut Sandbox) {
    let mut given = SERVICES.to_vec();
    given.extend(PROXY.iter().filter(|_| sandbox.backend != Backend::OpenShell));
    given.extend(sandbox.model.iter().flat_map(|model| of_model(Api::of(model))));
    for (name, value) in env_with(node, is_witnesses) {
        let part = |(index, piece): (usize, &str)| match index % 2 {
            0 => EnvPart::Text(piece.into()),
            _ => EnvPart::Given(piece.into()),
        };
        let parts: Vec<_> = value.split(DEFERRED).enumerate().map(part).collect();
        for absent in value.split(DEFERRED).skip(1).step_by(2).filter(|name| !given.contains(name)) {
            node.error(
                format!("`{name}` refers to `{absent}`, which this sandbox's agent is not given"),
                format!("with this model and back end it is given {}", given.join(", ")),
            );
        }
        sandbox.env.insert(name.clone(), parts.iter().map(EnvPart::to_string).collect());
        if parts.len() > 1 {
            sandbox.linked_env.insert(name, parts);
        }
    }
}
