//! Azure OpenAI: OpenAI's dialects, at paths that may name a deployment.

use super::{
    description::{Api, Route},
    openai,
};

const DEPLOYMENTS: &str = "openai/deployments/";
/// For Gauntlet's own questions, unless `upstream` has an `api-version`. An agent sends its own.
const VERSION: &str = "2024-10-21";

pub const API: Api = Api {
    name: "azure",
    url_variable: "AZURE_OPENAI_ENDPOINT",
    key_variable: "AZURE_OPENAI_API_KEY",
    key_header: ("api-key", ""),
    home: r"[a-z0-9-]+\.(openai|cognitiveservices|services\.ai)\.azure\.com",
    route,
    serves: "chat/completions, completions, responses and embeddings, under openai/, openai/v1/ or openai/deployments/NAME/",
    list_models: |path, models| openai::list_models(unversioned(path)?, models),
    ask: |question| (format!("{DEPLOYMENTS}-/chat/completions?api-version={VERSION}"), openai::ask(question)),
    ..openai::API
};

fn route(path: &str) -> Option<Route> {
    let Some(deployed) = path.strip_prefix(DEPLOYMENTS) else { return openai::route(unversioned(path)?) };
    let (deployment, rest) = deployed.split_once('/')?;
    Some(Route { model: Some(DEPLOYMENTS.len()..DEPLOYMENTS.len() + deployment.len()), ..openai::route(rest)? })
}

fn unversioned(path: &str) -> Option<&str> {
    path.strip_prefix("openai/v1/").or(path.strip_prefix("openai/"))
}
