//! The policy's network rules, applied to one request. No name is resolved here, since a lookup is itself a way out.

use std::{
    net::IpAddr,
    sync::{Arc, OnceLock},
};

use http::request::Parts;
use url::Url;

use super::{
    Reach,
    path::{Glob, PathGlob, Readings},
};
use crate::{
    model::{Keyword, NetworkRule, RequestRule, Sandbox},
    net,
};

pub const UNLISTED: &str = "the policy does not list it";
/// Many servers take one of these for the request's real method.
const METHOD_OVERRIDES: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];

pub struct Rules {
    sandbox: Arc<Sandbox>,
    /// One for each rule, compiled by the first request.
    globs: OnceLock<Result<Vec<Globs>, String>>,
}

struct Globs {
    binaries: Option<Vec<Glob>>,
    allow: Option<Vec<(String, PathGlob)>>,
    deny: Vec<(String, PathGlob)>,
}

impl Rules {
    pub fn new(sandbox: Arc<Sandbox>) -> Self {
        Self { sandbox, globs: OnceLock::new() }
    }

    /// Whether a rule names `host`, with `port` if one is given.
    pub fn name(&self, host: &str, port: Option<u16>) -> bool {
        self.sandbox.policy.network.iter().any(|rule| names(rule, host, port))
    }

    /// Some rule must allow the request, and none may deny it. The error says why not.
    pub fn admit<'a>(&self, url: &Url, head: &Parts, programs: &dyn Fn() -> &'a [String]) -> Result<Reach, String> {
        let network = &self.sandbox.policy.network;
        let globs =
            self.globs.get_or_init(|| network.iter().map(Globs::new).collect()).as_ref().map_err(String::clone)?;
        let host = net::host(url);
        let mut rules: Vec<_> = network.iter().zip(globs).collect();
        let mut keep = |test: &dyn Fn(&NetworkRule, &Globs) -> bool| {
            rules.retain(|(rule, globs)| test(rule, globs));
            !rules.is_empty()
        };

        if !keep(&|rule, _| names(rule, host, url.port_or_known_default())) {
            return Err(UNLISTED.into());
        }
        if !keep(&|rule, _| rule.scheme.is_none_or(|scheme| scheme.word() == url.scheme())) {
            return Err(format!("the policy does not allow {} there", url.scheme()));
        }
        let runs = |binaries: &Vec<Glob>| programs().iter().any(|path| binaries.iter().any(|glob| glob.matches(path)));
        if !keep(&|_, globs| globs.binaries.as_ref().is_none_or(runs)) {
            let program = programs().first().map_or("a program that cannot be identified", String::as_str);
            return Err(format!("the policy does not let {program} connect there"));
        }

        let overrides = METHOD_OVERRIDES.iter().flat_map(|name| head.headers.get_all(*name));
        let methods = overrides.map(|value| value.to_str().unwrap_or_default().trim()).chain([head.method.as_str()]);
        let path = Readings::of(url.path());
        for method in methods {
            let is = |wanted: &str| wanted == "*" || wanted.eq_ignore_ascii_case(method);
            if rules.iter().flat_map(|(_, globs)| &globs.deny).any(|(wanted, glob)| is(wanted) && glob.may_match(&path))
            {
                return Err(format!("the policy denies {method} on this path"));
            }
            let allows = |allow: &Vec<(String, PathGlob)>| {
                allow.iter().any(|(wanted, glob)| is(wanted) && glob.must_match(&path))
            };
            rules.retain(|(_, globs)| globs.allow.as_ref().is_none_or(allows));
            if rules.is_empty() {
                return Err(format!("the policy does not allow {method} on this path"));
            }
        }
        // A literal address in the policy is taken as meant.
        let private = url.domain().is_none() || rules.iter().any(|(rule, _)| rule.private);
        Ok(if private { Reach::Any } else { Reach::Public })
    }
}

impl Globs {
    fn new(rule: &NetworkRule) -> Result<Self, String> {
        let requests = |rules: &Vec<RequestRule>| -> Result<Vec<_>, String> {
            rules.iter().map(|rule| Ok((rule.method.clone(), PathGlob::new(&rule.path)?))).collect()
        };
        Ok(Self {
            binaries: rule
                .binaries
                .as_ref()
                .map(|globs| globs.iter().map(|glob| Glob::new(glob)).collect())
                .transpose()?,
            allow: rule.allow.as_ref().map(requests).transpose()?,
            deny: requests(&rule.deny)?,
        })
    }
}

fn names(rule: &NetworkRule, host: &str, port: Option<u16>) -> bool {
    port.is_none_or(|port| rule.ports.contains(&port)) && host_matches(&rule.host, host)
}

fn host_matches(pattern: &str, host: &str) -> bool {
    if let Ok(address) = host.parse::<IpAddr>() {
        return pattern.parse::<IpAddr>() == Ok(address);
    }
    let labels_before = |suffix: &str| host.strip_suffix(suffix)?.strip_suffix('.').filter(|labels| is_name(labels));
    match pattern.split_once('.') {
        Some(("**", suffix)) => labels_before(suffix).is_some(),
        Some(("*", suffix)) => labels_before(suffix).is_some_and(|label| !label.contains('.')),
        _ => pattern == host,
    }
}

/// A DNS query can hold any bytes, such as `evil.test/`, which must not pass for part of a name.
fn is_name(labels: &str) -> bool {
    let is_label =
        |label: &str| !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
    labels.len() < 254 && labels.split('.').all(is_label)
}

#[cfg(test)]
mod tests {
    use super::host_matches;

    #[test]
    fn wildcards_stand_for_whole_labels() {
        for (pattern, host, expected) in [
            ("*.example.test", "a.example.test", true),
            ("*.example.test", "a.b.example.test", false),
            ("**.example.test", "a.b.example.test", true),
            ("**.example.test", "example.test", false),
            ("**.example.test", "badexample.test", false),
            ("**.example.test", "evil.test/.example.test", false),
            ("example.test", "example.test.evil.test", false),
            ("*.0.2.1", "192.0.2.1", false),
            ("2001:db8:0::1", "2001:db8::1", true),
        ] {
            assert_eq!(host_matches(pattern, host), expected, "{pattern} and {host}");
        }
    }
}
