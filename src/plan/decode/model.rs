use super::{checked, count, http_url, variable_name};
use crate::{
    diagnostic::{Problem, Spanned},
    digest::Digest,
    environment,
    llm::Api,
    model::{Budget, Header, Model},
    plan::Reader,
};

/// Reads a `model` or `judge` line. A `model` that names only its API is one for scripts.
pub fn model(node: &Reader) -> Option<Model> {
    let for_scripts =
        node.name() == "model" && node.has_prop("api") && !node.has_prop("upstream") && !node.has_prop("key-env");
    let (upstream, name) = match for_scripts {
        true => (Some(String::new()), node.prop("name").or(Some(Model::for_scripts().name))),
        false => (http_url(node, node.required_prop("upstream")), node.required_prop("name")),
    };
    let tier = |tier: Reader| tier.arg("a tier's name").zip(tier.arg("a tier's name and then its model"));
    let headers = headers(node);
    let values: Vec<_> = headers.iter().map(|header| environment::variable(&header.env)).collect();
    let rest = Model {
        api: node.prop("api").and_then(|name| api(node, name)),
        header_values: (!values.is_empty()).then(|| Digest::of_value(&values)),
        headers,
        key_env: variable_name(node, node.prop("key-env")),
        concurrency: count(node, "concurrency", node.prop("concurrency"), 10_000),
        input_price: node.prop("input-price").unwrap_or_default(),
        output_price: node.prop("output-price").unwrap_or_default(),
        tiers: node.children("tier").filter_map(tier).collect(),
        ..Model::default()
    };
    Some(Model { upstream: upstream?.trim_end_matches('/').to_owned(), name: name?, ..rest })
}

fn api(node: &Reader, Spanned { value, place }: Spanned<String>) -> Option<String> {
    if Api::names().all(|name| name != value) {
        node.report(Problem::new(format!("unknown API `{value}`")).at(&place, "").suggest(&value, Api::names()));
    }
    // Naming the default changes nothing, and so must not change a key.
    (value != Api::DEFAULT.name).then_some(value)
}

/// Reads the `header` lines of a model or an endpoint.
pub fn headers(node: &Reader) -> Vec<Header> {
    let header = |line: Reader| {
        let usable = |name: &String| http::HeaderName::try_from(name).is_ok();
        let name =
            checked(node, line.arg("its name"), usable, "no header can have this name", "write it like \"X-Api-Key\"");
        let (prefix, env) = (line.prop("prefix").unwrap_or_default(), variable_name(node, line.required_prop("env")));
        Some(Header { name: name?, prefix, env: env? })
    };
    node.children("header").filter_map(header).collect()
}

pub fn budget(node: &Reader, model: Option<&Model>) -> Budget {
    let priced = model.is_none_or(|model| model.input_price > 0.0 || model.output_price > 0.0);
    let help = "give `model` its input-price= and output-price=, in US dollars for a million tokens";
    Budget {
        calls: node.prop("calls"),
        calls_per_trial: node.prop("calls-per-trial"),
        tokens: node.prop("tokens"),
        cost: checked(node, node.prop("cost"), |_| priced, "this limit could never be reached", help),
    }
}
