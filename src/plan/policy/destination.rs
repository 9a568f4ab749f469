//! Hosts, and destinations such as `https://api.example.test:443`.

use std::net::IpAddr;

use super::values::{self, Checked, invalid};
use crate::model::{Keyword, NetworkRule, Scheme, UrlPattern};

const EXAMPLE: &str = "write it like \"https://api.example.test\" or \"*.example.test:443\"";

/// Reads `[SCHEME://]HOST[:PORT]`, which has a scheme or a port at least.
pub fn parse(text: &str) -> Checked<NetworkRule> {
    let (scheme, rest) = match text.trim().split_once("://") {
        Some((word, rest)) => match Scheme::from_word(&word.to_ascii_lowercase()) {
            None => return invalid(format!("unknown scheme `{word}`"), "the proxy carries `http` and `https`"),
            scheme => (scheme, rest),
        },
        None => (None, text.trim()),
    };
    let authority = rest.strip_suffix('/').unwrap_or(rest);
    if authority.contains(['/', '?', '#']) {
        return invalid(
            "a destination is a host and a port, without a path",
            "remove the path. In KDL, limit paths inside the rule's braces: allow \"GET\" \"/v1/**\"",
        );
    }
    let (name, port) = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
        Some((name, _)) if name.contains(':') && !name.starts_with('[') => {
            return invalid(format!("`{authority}` has several colons"), "an IPv6 address goes in brackets: [::1]:443");
        }
        Some((name, port)) => (name, Some(values::port(port)?)),
        None => (authority, None),
    };
    let host = host(name)?;
    let port = match (port, scheme) {
        (Some(port), _) => port,
        (None, Some(Scheme::Http)) => 80,
        (None, Some(Scheme::Https)) => 443,
        (None, None) => return invalid(format!("`{authority}` has neither a scheme nor a port"), EXAMPLE),
    };
    Ok(NetworkRule { host, ports: vec![port], scheme, ..NetworkRule::default() })
}

/// Reads a destination or a bare host, and after it the glob of a path. What it leaves out may be anything.
pub fn pattern(text: &str) -> Checked<UrlPattern> {
    let text = text.trim();
    let host_starts = text.find("://").map_or(0, |at| at + "://".len());
    let (origin, path) = text.split_at(text[host_starts..].find('/').map_or(text.len(), |at| host_starts + at));
    let (scheme, host, port) = match origin.contains(':') && !(origin.starts_with('[') && origin.ends_with(']')) {
        true => parse(origin).map(|rule| (rule.scheme, rule.host, rule.ports.first().copied()))?,
        false => (None, host(origin)?, None),
    };
    let path = if matches!(path, "" | "/") { UrlPattern::ANY_PATH } else { path };
    Ok(UrlPattern::new(scheme, host, port, values::plain_glob(values::request_path(path)?)?))
}

/// A host as the proxy compares it: in lower-case ASCII, without brackets or a final dot.
pub fn host(text: &str) -> Checked<String> {
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    if let Ok(address) = bare.parse::<IpAddr>() {
        return Ok(address.to_string());
    }
    let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
    let after_wildcards = name.rfind('*').map_or(0, |at| name[at..].find('.').map_or(name.len(), |dot| at + dot + 1));
    let (wildcards, name) = name.split_at(after_wildcards);
    let is_wildcard = |(index, label): (usize, &str)| match label {
        "*" => true,
        "**" => index == 0,
        _ => !label.contains("**") && (index == 0 || !label.contains('*')) && is_label(&label.replace('*', "x")),
    };
    let is_sound = name.contains('.') && wildcards.split_terminator('.').enumerate().all(is_wildcard);
    if !wildcards.is_empty() && !is_sound {
        return invalid(
            format!("`{text}` is not a wildcard that a policy may have"),
            "put `*.` (one label), `*-api.` (part of one) or `**.` (one or more) before a name of two labels or more",
        );
    }
    match url::Host::parse(name) {
        Ok(url::Host::Domain(name)) if name.split('.').all(is_label) => Ok(format!("{wildcards}{name}")),
        _ => invalid(format!("{text:?} is not a host name or an address"), EXAMPLE),
    }
}

fn is_label(label: &str) -> bool {
    (1..=63).contains(&label.len()) && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}
