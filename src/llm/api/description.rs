//! What the broker must know of an API apart from its wording: its paths, variables, headers and error codes.

use std::ops::Range;

use serde_json::Value;

use crate::llm::dialect::Dialect;

pub struct Api {
    /// The value of `api=`.
    pub name: &'static str,
    /// The variable from which the official client takes its base URL.
    pub url_variable: &'static str,
    /// Whether that client refuses to send its key without TLS.
    pub needs_tls: bool,
    pub key_variable: &'static str,
    /// The header that carries the key, and what comes before the key in it.
    pub key_header: (&'static str, &'static str),
    /// The API's own request headers, such as betas and versions. An entry that ends in `-` is a prefix.
    pub headers: &'static [&'static str],
    /// The headers that a question of Gauntlet's own needs.
    pub own_headers: &'static [(&'static str, &'static str)],
    /// The provider's own base URL: a regular expression for its host, and then any path.
    pub home: &'static str,
    /// What a path under the base URL serves. Nothing else is passed on: the real key may open files, fine-tuning and
    /// billing too.
    pub route: fn(path: &str) -> Option<Route>,
    /// The paths that `route` knows, for people.
    pub serves: &'static str,
    /// The answer to a `GET` that lists these models, or describes one of them.
    pub list_models: fn(path: &str, models: &[&str]) -> Option<Value>,
    /// The path, with any query, and the body that put a question of Gauntlet's own. A model in the path is filled in later.
    pub ask: fn(&OwnQuestion) -> (String, Value),
    /// The body of an error.
    pub error: fn(status: u16, message: &str) -> Value,
    /// Error codes with which the provider's content filter refuses a request.
    pub filter_codes: &'static [&'static str],
    /// Error codes that every later call would get too: a wrong key, no credit, no such model.
    pub lasting_codes: &'static [&'static str],
}

#[derive(Clone)]
pub struct Route {
    pub service: ApiService,
    /// The part of the path that names the model. `None` if the body does.
    pub model: Option<Range<usize>>,
    /// Whether the path asks for a stream. The body's `stream` may do so too.
    pub streams: bool,
}

#[derive(Clone, Copy)]
pub enum ApiService {
    Converse(&'static dyn Dialect),
    Embed,
    /// Counts a request's tokens, free of charge, and gives the number in this member.
    Count(&'static str),
}

impl Route {
    pub fn new(service: ApiService) -> Self {
        Self { service, model: None, streams: false }
    }
}

/// What Gauntlet itself asks a model.
pub struct OwnQuestion<'a> {
    pub model: &'a str,
    pub instructions: &'a str,
    pub text: &'a str,
    /// Whether to ask for a temperature of 0.
    pub steady: bool,
}
