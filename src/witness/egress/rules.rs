//! The policy's network rules, applied to one request. No name is resolved here, since a lookup is itself a way out.

use std::sync::{Arc, OnceLock};

use http::request::Parts;
use url::Url;

use super::dialer::Reach;
use crate::{
    model::{Inspection, Keyword, NetworkRule, PathGlob, Readings, RequestRule, Sandbox, StarGlob, host_matches},
    net,
};

/// Why the policy does not allow a request.
#[derive(Debug, thiserror::Error)]
pub enum PolicyDenial {
    #[error("the policy does not list it")]
    Unlisted,
    #[error("it is not an HTTP or HTTPS URL")]
    NotWeb,
    #[error("the policy does not allow {0} there")]
    Scheme(String),
    #[error("the policy does not let {} connect there", .0.as_deref().unwrap_or("a program that cannot be identified"))]
    Program(Option<String>),
    #[error("its path has `%2F`, and the policy's endpoint lacks `allow_encoded_slash: true`")]
    EncodedSlash,
    #[error("the policy denies {0} on this path")]
    Denied(String),
    #[error("the policy does not allow {0} on this path")]
    NotAllowed(String),
}

pub struct Rules {
    sandbox: Arc<Sandbox>,
    /// One for each rule, compiled by the first request that needs it.
    globs: Vec<OnceLock<RuleGlobs>>,
}

struct RuleGlobs {
    binaries: Option<Vec<StarGlob>>,
    allow: Option<Vec<(String, PathGlob)>>,
    deny: Vec<(String, PathGlob)>,
}

impl Rules {
    pub fn new(sandbox: Arc<Sandbox>) -> Self {
        Self { globs: sandbox.policy.network.iter().map(|_| OnceLock::new()).collect(), sandbox }
    }

    /// Whether a rule names `host`, with `port` if one is given.
    pub fn name(&self, host: &str, port: Option<u16>) -> bool {
        self.sandbox.policy.network.iter().any(|rule| names(rule, host, port))
    }

    /// Some rule must allow the request, and none may deny it.
    pub fn admit<'a>(
        &self,
        url: &Url,
        head: &Parts,
        programs: &dyn Fn() -> &'a [String],
    ) -> Result<Reach, PolicyDenial> {
        let rules = self.sandbox.policy.network.iter().zip(&self.globs);
        let named = rules.filter(|(rule, _)| names(rule, net::host(url), url.port_or_known_default()));
        let mut rules: Vec<_> = named.map(|(rule, globs)| (rule, globs.get_or_init(|| RuleGlobs::new(rule)))).collect();
        if rules.is_empty() {
            return Err(PolicyDenial::Unlisted);
        }
        rules.retain(|(rule, _)| rule.scheme.is_none_or(|scheme| scheme.word() == url.scheme()));
        if rules.is_empty() {
            return Err(PolicyDenial::Scheme(url.scheme().into()));
        }
        let runs = |globs: &Vec<StarGlob>| programs().iter().any(|path| globs.iter().any(|glob| glob.matches(path)));
        rules.retain(|(_, globs)| globs.binaries.as_ref().is_none_or(runs));
        if rules.is_empty() {
            return Err(PolicyDenial::Program(programs().first().cloned()));
        }

        let mut paths = vec![Readings::of(url.path())];
        // Once one endpoint of an OpenShell file reads requests, those that do not read them allow none.
        if let Some(Inspection { encoded_slash }) = rules.iter().find_map(|(rule, _)| rule.inspection) {
            rules.retain(|(rule, _)| rule.inspection.is_some());
            match paths[0].with_encoded_slashes_kept() {
                Some(_) if !encoded_slash => return Err(PolicyDenial::EncodedSlash),
                kept => paths.extend(kept),
            }
        }

        let overrides = net::METHOD_OVERRIDES.iter().flat_map(|name| head.headers.get_all(*name));
        let methods = overrides.map(|value| value.to_str().unwrap_or_default().trim()).chain([head.method.as_str()]);
        let denials: Vec<_> = rules.iter().flat_map(|(_, globs)| &globs.deny).collect();
        for method in methods {
            let is = |wanted: &str| wanted == "*" || wanted.eq_ignore_ascii_case(method);
            if denials.iter().any(|(wanted, glob)| is(wanted) && paths.iter().any(|path| glob.may_match(path))) {
                return Err(PolicyDenial::Denied(method.into()));
            }
            let allows = |allow: &Vec<(String, PathGlob)>| {
                allow.iter().any(|(wanted, glob)| is(wanted) && paths.iter().any(|path| glob.must_match(path)))
            };
            rules.retain(|(_, globs)| globs.allow.as_ref().is_none_or(allows));
            if rules.is_empty() {
                return Err(PolicyDenial::NotAllowed(method.into()));
            }
        }
        Ok(reach(url, &rules.into_iter().map(|(rule, _)| rule).collect::<Vec<_>>()))
    }
}

/// What the name may resolve to, by the rules that allow the request.
fn reach(url: &Url, rules: &[&NetworkRule]) -> Reach {
    let listed: Vec<_> = rules.iter().flat_map(|rule| &rule.addresses).copied().collect();
    if !listed.is_empty() {
        return Reach::Listed(listed);
    }
    // A literal address in the policy is taken as meant.
    if url.domain().is_none() || rules.iter().any(|rule| rule.private) { Reach::Any } else { Reach::Public }
}

impl RuleGlobs {
    fn new(rule: &NetworkRule) -> Self {
        let requests = |rules: &Vec<RequestRule>| {
            rules.iter().map(|rule| (rule.method.clone(), PathGlob::new(&rule.path))).collect()
        };
        Self {
            binaries: rule.binaries.as_ref().map(|globs| globs.iter().map(|glob| StarGlob::new(glob)).collect()),
            allow: rule.allow.as_ref().map(requests),
            deny: requests(&rule.deny),
        }
    }
}

fn names(rule: &NetworkRule, host: &str, port: Option<u16>) -> bool {
    port.is_none_or(|port| rule.ports.contains(&port)) && host_matches(&rule.host, host)
}
