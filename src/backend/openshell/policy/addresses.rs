//! "Any public address", for a policy that can only list the ranges that it allows.

use std::net::Ipv4Addr;

type Range = (Ipv4Addr, u32);

const PRIVATE: [Range; 6] = [
    (Ipv4Addr::new(10, 0, 0, 0), 8),
    (Ipv4Addr::new(100, 64, 0, 0), 10),
    (Ipv4Addr::new(172, 16, 0, 0), 12),
    (Ipv4Addr::new(192, 0, 0, 0), 24),
    (Ipv4Addr::new(192, 168, 0, 0), 16),
    (Ipv4Addr::new(198, 18, 0, 0), 15),
];

/// OpenShell refuses a list that touches one of the first three. The last holds no host.
const NEVER: [Range; 4] = [
    (Ipv4Addr::new(0, 0, 0, 0), 8),
    (Ipv4Addr::new(127, 0, 0, 0), 8),
    (Ipv4Addr::new(169, 254, 0, 0), 16),
    (Ipv4Addr::new(224, 0, 0, 0), 3),
];

/// The public ranges in CIDR notation, and the private ones if asked.
pub fn ranges(private: bool) -> Vec<String> {
    let excluded: Vec<_> = NEVER.into_iter().chain(PRIVATE.into_iter().filter(|_| !private)).collect();
    let v4 = without((Ipv4Addr::UNSPECIFIED, 0), &excluded).into_iter().map(|(start, bits)| format!("{start}/{bits}"));
    v4.chain(["2000::/3".into()]).chain(private.then(|| "fc00::/7".into())).collect()
}

/// Halves `range` until each part is wholly in or wholly out.
fn without(range: Range, excluded: &[Range]) -> Vec<Range> {
    if excluded.iter().any(|outer| contains(*outer, range)) {
        return Vec::new();
    }
    if !excluded.iter().any(|inner| contains(range, *inner)) {
        return vec![range];
    }
    let (start, bits) = range;
    let middle = Ipv4Addr::from(start.to_bits() | 1 << (31 - bits));
    [without((start, bits + 1), excluded), without((middle, bits + 1), excluded)].concat()
}

fn contains((start, bits): Range, (other, other_bits): Range) -> bool {
    bits <= other_bits && (start.to_bits() ^ other.to_bits()).leading_zeros() >= bits
}
