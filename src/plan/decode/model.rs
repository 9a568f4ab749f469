use super::{checked, count, http_url, variable_name};
use crate::{
    model::{Budget, Model},
    plan::Reader,
};

/// Reads a `model` or `judge` line.
pub fn model(node: &Reader) -> Option<Model> {
    let upstream = http_url(node, node.required_prop("upstream"));
    let name = node.required_prop("name");
    let tier = |tier: Reader| tier.arg("a tier's name").zip(tier.arg("a tier's name and then its model"));
    let rest = Model {
        key_env: variable_name(node, node.prop("key-env")),
        concurrency: count(node, "concurrency", node.prop("concurrency"), 10_000),
        input_price: node.prop("input-price").unwrap_or_default(),
        output_price: node.prop("output-price").unwrap_or_default(),
        tiers: node.children("tier").filter_map(tier).collect(),
        ..Model::default()
    };
    Some(Model { upstream: upstream?.trim_end_matches('/').to_owned(), name: name?, ..rest })
}

pub fn budget(node: &Reader, model: Option<&Model>) -> Budget {
    let priced = model.is_none_or(|model| model.input_price > 0.0 || model.output_price > 0.0);
    let help = "give `model` its input-price= and output-price=, in US dollars for a million tokens";
    Budget {
        calls: node.prop("calls"),
        tokens: node.prop("tokens"),
        cost: checked(node, node.prop("cost"), |_| priced, "this limit could never be reached", help),
    }
}
