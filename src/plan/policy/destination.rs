//! Hosts, and destinations such as `https://api.example.test:443`.

use std::net::IpAddr;

use super::values::{self, Checked, invalid};
use crate::model::{Keyword, NetworkRule, Scheme};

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

/// A host as the proxy compares it: in lower-case ASCII, without brackets or a final dot.
pub fn host(text: &str) -> Checked<String> {
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    if let Ok(address) = bare.parse::<IpAddr>() {
        return Ok(address.to_string());
    }
    let wildcard = ["**.", "*."].into_iter().find(|prefix| text.starts_with(prefix)).unwrap_or_default();
    let name = &text[wildcard.len()..];
    let name = name.strip_suffix('.').unwrap_or(name);
    if name.contains('*') || (!wildcard.is_empty() && !name.contains('.')) {
        return invalid(
            format!("`{text}` is not a wildcard that a policy may have"),
            "put `*.` (one label) or `**.` (one or more) before a name of two labels or more",
        );
    }
    let is_label = |label: &str| {
        (1..=63).contains(&label.len()) && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    match url::Host::parse(name) {
        Ok(url::Host::Domain(name)) if name.split('.').all(is_label) => Ok(format!("{wildcard}{name}")),
        _ => invalid(format!("{text:?} is not a host name or an address"), EXAMPLE),
    }
}
