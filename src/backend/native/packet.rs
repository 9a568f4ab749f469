//! Reading the IP packets that the tap catches.

use std::net::{IpAddr, SocketAddr, SocketAddrV6};

use crate::sys::net::LOOPBACK;

#[derive(Debug, PartialEq)]
pub enum Packet<'a> {
    /// The start of a TCP connection. It has a payload only with TCP Fast Open.
    Syn {
        flow: Flow,
        sequence: u32,
        payload: &'a [u8],
    },
    Datagram {
        flow: Flow,
        payload: &'a [u8],
    },
    /// A fragment, or a packet with extension headers.
    Other {
        to: IpAddr,
        payload: &'a [u8],
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flow {
    pub from: SocketAddr,
    pub to: SocketAddr,
}

impl Flow {
    /// The destination in a form that can be bound to: a link-local address needs its interface.
    pub fn decoy(&self) -> SocketAddr {
        match self.to {
            SocketAddr::V6(to) => SocketAddrV6::new(*to.ip(), to.port(), 0, LOOPBACK as u32).into(),
            to => to,
        }
    }
}

pub fn parse(packet: &[u8]) -> Option<Packet<'_>> {
    let (from, to, protocol, body): (IpAddr, IpAddr, _, _) = match packet.first()? >> 4 {
        4 => {
            let whole = u16::from_be_bytes(at(packet, 6)?) & 0x3fff == 0;
            let body = packet.get(usize::from(packet[0] & 0xf) * 4..)?;
            (at::<4>(packet, 12)?.into(), at::<4>(packet, 16)?.into(), whole.then_some(packet[9]), body)
        }
        6 => (at::<16>(packet, 8)?.into(), at::<16>(packet, 24)?.into(), Some(packet[6]), &packet[40..]),
        _ => return None,
    };
    let port = |offset| at(body, offset).map(u16::from_be_bytes);
    let flow = || Some(Flow { from: (from, port(0)?).into(), to: (to, port(2)?).into() });
    Some(match protocol.map(i32::from) {
        Some(libc::IPPROTO_TCP) => {
            let payload = body.get(usize::from(body.get(12)? >> 4) * 4..)?;
            Packet::Syn { flow: flow()?, sequence: u32::from_be_bytes(at(body, 4)?), payload }
        }
        Some(libc::IPPROTO_UDP) => Packet::Datagram { flow: flow()?, payload: body.get(8..)? },
        _ => Packet::Other { to, payload: body },
    })
}

fn at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

#[cfg(test)]
mod tests {
    use super::{Flow, Packet, parse};

    const QUERY: &[u8] = b"\x45\0\0\x1e\0\0\x40\0\x40\x11\0\0\x7f\0\0\x01\xc0\0\x02\x07\x80\0\0\x35\0\x0a\0\0hi";

    #[test]
    fn reads_a_datagram() {
        let flow = Flow { from: "127.0.0.1:32768".parse().unwrap(), to: "192.0.2.7:53".parse().unwrap() };
        assert_eq!(parse(QUERY), Some(Packet::Datagram { flow, payload: b"hi" }));
    }

    #[test]
    fn a_fragment_is_not_taken_for_a_datagram() {
        let fragment = [&QUERY[..6], &[0, 1], &QUERY[8..]].concat();
        assert!(matches!(parse(&fragment), Some(Packet::Other { .. })));
    }

    #[test]
    fn a_packet_cut_short_of_its_headers_is_refused() {
        for first in [0x45, 0x4f, 0x60] {
            for protocol in [6, 17] {
                let mut packet = [0xf0; 27];
                (packet[0], packet[6], packet[7], packet[9]) = (first, 0x40, 0, protocol);
                assert!((0..=packet.len()).all(|length| parse(&packet[..length]).is_none()));
            }
        }
    }
}
