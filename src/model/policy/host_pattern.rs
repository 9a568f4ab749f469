//! Hosts as a plan writes them: a literal address, or a name in which `*` stands for part or all of one label and a
//! leading `**` for one label or more.

use std::net::IpAddr;

/// Whether `host`, which is in lower case, is one that `pattern` stands for.
pub fn host_matches(pattern: &str, host: &str) -> bool {
    if let Ok(address) = host.parse::<IpAddr>() {
        return pattern.parse::<IpAddr>() == Ok(address);
    }
    is_name(host) && hosts_overlap(pattern, host)
}

/// Whether two patterns have a host in common.
pub fn hosts_overlap(one: &str, other: &str) -> bool {
    let (mut ones, mut others) = (one.rsplit('.'), other.rsplit('.'));
    loop {
        match (ones.next(), others.next()) {
            (None, None) | (Some("**"), Some(_)) | (Some(_), Some("**")) => return true,
            (Some(one), Some(other)) if labels_overlap(one, other) => {}
            _ => return false,
        }
    }
}

/// Whether two labels, or two segments of a path, have a text in common.
pub(super) fn labels_overlap(one: &str, other: &str) -> bool {
    match (ends(one), ends(other)) {
        (None, None) => one == other,
        (Some(_), None) => label_matches(one, other),
        (None, Some(_)) => label_matches(other, one),
        (Some((start, end)), Some((other_start, other_end))) => {
            (start.starts_with(other_start) || other_start.starts_with(start))
                && (end.ends_with(other_end) || other_end.ends_with(end))
        }
    }
}

/// What comes before a label's first `*` and after its last.
fn ends(label: &str) -> Option<(&str, &str)> {
    Some((label.split_once('*')?.0, label.rsplit_once('*')?.1))
}

fn label_matches(pattern: &str, label: &str) -> bool {
    let mut pieces = pattern.split('*');
    let (start, end) = (pieces.next().unwrap_or_default(), pieces.next_back().unwrap_or_default());
    let middle = label.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    middle.and_then(|middle| pieces.try_fold(middle, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}

/// A DNS query can hold any bytes, such as `evil.test/` or `*`, which must not pass for part of a name.
fn is_name(host: &str) -> bool {
    let is_label =
        |label: &str| !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
    host.len() < 254 && host.split('.').all(is_label)
}

#[cfg(test)]
mod tests {
    use super::{host_matches, hosts_overlap};

    #[test]
    fn a_wildcard_stays_within_its_labels() {
        for (pattern, host, expected) in [
            ("*.example.test", "a.example.test", true),
            ("*.example.test", "a.b.example.test", false),
            ("**.example.test", "a.b.example.test", true),
            ("**.example.test", "example.test", false),
            ("**.example.test", "badexample.test", false),
            ("**.example.test", "evil.test/.example.test", false),
            ("example.test", "example.test.evil.test", false),
            ("example.test", "*.test", false),
            ("*-api.example.test", "eu-api.example.test", true),
            ("*-api.example.test", "a.eu-api.example.test", false),
            ("a*b*a.example.test", "aba.example.test", true),
            ("a*a.example.test", "a.example.test", false),
            ("s3.*.example.test", "s3.eu.example.test", true),
            ("*.0.2.1", "192.0.2.1", false),
            ("2001:db8:0::1", "2001:db8::1", true),
        ] {
            assert_eq!(host_matches(pattern, host), expected, "{pattern} and {host}");
        }
    }

    #[test]
    fn patterns_overlap_when_one_host_matches_both() {
        for (one, other, expected) in [
            ("**.a.test", "*.b.a.test", true),
            ("**.a.test", "a.test", false),
            ("eu-*.a.test", "*-api.a.test", true),
            ("eu-*.a.test", "us-*.a.test", false),
        ] {
            assert_eq!([hosts_overlap(one, other), hosts_overlap(other, one)], [expected; 2], "{one} and {other}");
        }
    }
}
