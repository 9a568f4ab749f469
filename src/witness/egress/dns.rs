//! Just enough DNS to read a question and answer it (RFC 1035).

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::Mutex,
};

use crate::sync::lock;

const HEADER: usize = 12;
const MAX_LABEL: usize = 63;
const TYPE_A: [u8; 2] = [0, 1];
const NO_SUCH_NAME: u8 = 3;
/// In the range set aside for benchmarks (RFC 2544), so that it stands for no real host.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 19, 0, 1);
const MAX_NAMES: usize = 4096;

pub struct Query<'a> {
    pub name: String,
    /// What follows the question, where a secret could hide too.
    pub extra: &'a [u8],
    /// The header and the question.
    asked: &'a [u8],
}

impl<'a> Query<'a> {
    pub fn parse(packet: &'a [u8]) -> Option<Self> {
        // A standard query with one question.
        let [_, _, 0..=7, _, 0, 1, ..] = packet else { return None };
        let (mut labels, mut at) = (Vec::new(), HEADER);
        loop {
            let length = usize::from(*packet.get(at)?);
            at += 1;
            match length {
                0 => break,
                1..=MAX_LABEL => labels.push(String::from_utf8_lossy(packet.get(at..at + length)?)),
                _ => return None,
            }
            at += length;
        }
        let (asked, extra) = packet.split_at_checked(at + 4)?;
        Some(Self { name: labels.join("."), extra, asked })
    }

    /// With no address, the name does not exist.
    pub fn answer(&self, address: Option<Ipv4Addr>) -> Vec<u8> {
        let record = address.filter(|_| self.asked[self.asked.len() - 4..].starts_with(&TYPE_A));
        let mut packet = self.asked.to_vec();
        // An answer with authority, from a server that offers recursion.
        packet[2] = 0x84 | (packet[2] & 1);
        packet[3] = 0x80 | if address.is_some() { 0 } else { NO_SUCH_NAME };
        packet[6..HEADER].copy_from_slice(&[0, u8::from(record.is_some()), 0, 0, 0, 0]);
        if let Some(address) = record {
            // The question's name, type A, class IN, not to be cached, four bytes.
            packet.extend([0xc0, 0x0c, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4]);
            packet.extend(address.octets());
        }
        packet
    }
}

/// The made-up addresses that one sandbox has been given, which lead back to its witness.
#[derive(Default)]
pub struct Names(Mutex<Vec<String>>);

impl Names {
    pub fn address(&self, name: &str) -> Option<Ipv4Addr> {
        let mut names = lock(&self.0);
        let index = names.iter().position(|known| known == name).or_else(|| {
            (names.len() < MAX_NAMES).then(|| {
                names.push(name.to_owned());
                names.len() - 1
            })
        })?;
        Some(Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + u32::try_from(index).ok()?))
    }

    pub fn name(&self, address: IpAddr) -> Option<String> {
        let IpAddr::V4(address) = address.to_canonical() else { return None };
        let index = address.to_bits().checked_sub(FIRST_ADDRESS.to_bits())?;
        lock(&self.0).get(usize::try_from(index).ok()?).cloned()
    }
}
