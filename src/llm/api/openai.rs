//! OpenAI's API, which most other servers speak too.

use serde_json::{Value, json};

use super::{
    chat::{ChatCompletions, TextCompletions},
    description::{Api, ApiService, OwnQuestion, Route},
    responses::Responses,
};

pub const API: Api = Api {
    name: "openai",
    url_variable: "OPENAI_BASE_URL",
    needs_tls: false,
    key_variable: "OPENAI_API_KEY",
    key_header: ("authorization", "Bearer "),
    headers: &["openai-beta"],
    own_headers: &[],
    home: r"api\.openai\.com/v1",
    route,
    serves: "chat/completions, completions, responses, responses/input_tokens and embeddings",
    list_models,
    ask: |question| ("chat/completions".into(), ask(question)),
    error: |status, message| json!({"error": {"message": message, "type": "gauntlet_error", "code": status}}),
    filter_codes: &["content_filter", "content_policy_violation", "ResponsibleAIPolicyViolation", "invalid_prompt"],
    lasting_codes: &[
        "invalid_api_key",
        "insufficient_quota",
        "billing_hard_limit_reached",
        "billing_not_active",
        "account_deactivated",
        "model_not_found",
        "DeploymentNotFound",
    ],
};

pub fn route(path: &str) -> Option<Route> {
    Some(Route::new(match path {
        "chat/completions" => ApiService::Converse(&ChatCompletions),
        "completions" => ApiService::Converse(&TextCompletions),
        "responses" => ApiService::Converse(&Responses),
        "responses/input_tokens" => ApiService::Count("input_tokens"),
        "embeddings" => ApiService::Embed,
        _ => return None,
    }))
}

pub fn list_models(path: &str, models: &[&str]) -> Option<Value> {
    let describe = |name: &str| json!({"id": name, "object": "model", "created": 0, "owned_by": "gauntlet"});
    match path.strip_prefix("models")? {
        "" => Some(json!({"object": "list", "data": models.iter().copied().map(describe).collect::<Value>()})),
        name => name.strip_prefix('/').map(describe),
    }
}

pub fn ask(&OwnQuestion { model, instructions, text, steady }: &OwnQuestion) -> Value {
    let messages = json!([{"role": "system", "content": instructions}, {"role": "user", "content": text}]);
    let mut body = json!({"model": model, "messages": messages});
    if steady {
        body["temperature"] = json!(0);
    }
    body
}
