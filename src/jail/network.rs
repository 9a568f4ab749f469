//! The sandbox's network: loopback and nothing else.
//!
//! Every other address is routed to loopback as well, by a route that is not marked local. The kernel then delivers
//! such a packet but sends no reset for it, so a connection stays pending while a packet socket, the tap, shows it to
//! Gauntlet. Gauntlet answers from a decoy socket bound to the address that the agent wanted. Two sockets that dial
//! each other are joined by TCP's simultaneous open, so this needs no listener, firewall module or tunnel device.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
    os::fd::{AsFd, OwnedFd},
};

use rustix::{
    io::Errno,
    net::{AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType, sockopt},
};
use serde::{Deserialize, Serialize};

use super::{
    Guard, Spec,
    bpf::{self, NEXT, Op},
    channel,
    error::{Explain, Result},
    procfs,
};
use crate::sys;

/// What `/etc/resolv.conf` names: an address set aside for documentation, and off loopback so that the tap sees it.
pub const RESOLVER: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 53);

pub struct Network {
    pub listener: TcpListener,
    pub tap: Option<OwnedFd>,
    pub blind: Option<String>,
    pub low_ports: bool,
    /// Holds port 53, so that the kernel does not refuse a query before the witness has answered it.
    pub resolver: Option<OwnedFd>,
}

impl Network {
    pub fn set_up(spec: &Spec, proc: &OwnedFd) -> Result<Self> {
        let mut low_ports = true;
        if spec.has(Guard::Network) {
            socket(AddressFamily::INET, SocketType::DGRAM, None)
                .and_then(sys::net::bring_loopback_up)
                .and_then(|()| set_route(LoopbackRoute::Localhost))
                .forbidden("bring up its loopback interface")?;
            // As in Docker, so that an agent can listen on port 80.
            low_ports = procfs::set(proc, "net/ipv4/ip_unprivileged_port_start", "0").cannot("open its low ports")?;
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, spec.witness_port)).cannot("listen for the witness")?;
        let mut network = Self { listener, tap: None, blind: None, low_ports, resolver: None };
        let watched = match spec.has(Guard::Network) && spec.has(Guard::Tap) {
            true => network.watch(),
            false => Err(io::Error::other("switched off")),
        };
        network.blind = watched.err().map(|error| {
            format!(
                "attempts to reach the network without the proxy are blocked, but cannot be recorded here ({error})"
            )
        });
        Ok(network)
    }

    fn watch(&mut self) -> io::Result<()> {
        let tap = socket(AddressFamily::PACKET, SocketType::DGRAM, Some(rustix::net::eth::ALL))?;
        sys::net::attach_filter(&tap, &bpf::assemble(LEAVING))?;
        sockopt::set_socket_recv_buffer_size(&tap, 4 << 20)?;
        self.tap = Some(tap);
        set_route(LoopbackRoute::Default)?;

        let (resolver, any) = match socket(AddressFamily::INET6, SocketType::DGRAM, None) {
            // With no IPv6 in the kernel, the agent cannot try it either.
            Err(error) if error.raw_os_error() == Some(libc::EAFNOSUPPORT) => {
                (socket(AddressFamily::INET, SocketType::DGRAM, None)?, SocketAddr::from((Ipv4Addr::UNSPECIFIED, 53)))
            }
            resolver => (resolver?, SocketAddr::from((Ipv6Addr::UNSPECIFIED, 53))),
        };
        if any.is_ipv6() {
            sys::net::route_all_ipv6_to_loopback(&resolver)?;
        }
        sockopt::set_socket_reuseaddr(&resolver, true)?;
        rustix::net::bind(&resolver, &any)?;
        self.resolver = Some(resolver);
        Ok(())
    }
}

/// Keeps what is sent to an address off loopback, but of TCP only the packet that opens a connection. ICMP, IGMP and
/// hop-by-hop packets are the kernel's own, since the agent has no socket that could send one.
const LEAVING: &[Op] = &[
    Op::LoadWord((libc::SKF_AD_OFF + libc::SKF_AD_PKTTYPE) as u32),
    Op::IfEqual(libc::PACKET_OUTGOING as u32, NEXT, "ignore"),
    Op::LoadByte(0),
    Op::And(0xf0),
    Op::IfEqual(0x60, "ipv6", NEXT),
    Op::LoadByte(16),
    Op::IfEqual(127, "ignore", NEXT),
    Op::LoadByte(9),
    Op::IfEqual(libc::IPPROTO_ICMP as u32, "ignore", NEXT),
    Op::IfEqual(libc::IPPROTO_IGMP as u32, "ignore", NEXT),
    Op::IfEqual(libc::IPPROTO_TCP as u32, NEXT, "keep"),
    Op::LoadPayloadByte(13),
    Op::And(SYN | ACK),
    Op::IfEqual(SYN, "keep", "ignore"),
    Op::Label("ipv6"),
    Op::LoadWord(24),
    Op::IfEqual(0, NEXT, "not ::1"),
    Op::LoadWord(28),
    Op::IfEqual(0, NEXT, "not ::1"),
    Op::LoadWord(32),
    Op::IfEqual(0, NEXT, "not ::1"),
    Op::LoadWord(36),
    Op::IfEqual(1, "ignore", NEXT),
    Op::Label("not ::1"),
    Op::LoadByte(6),
    Op::IfEqual(libc::IPPROTO_ICMPV6 as u32, "ignore", NEXT),
    Op::IfEqual(libc::IPPROTO_HOPOPTS as u32, "ignore", NEXT),
    Op::IfEqual(libc::IPPROTO_TCP as u32, NEXT, "keep"),
    Op::LoadByte(40 + 13),
    Op::And(SYN | ACK),
    Op::IfEqual(SYN, "keep", "ignore"),
    Op::Label("keep"),
    Op::Return(u32::MAX),
    Op::Label("ignore"),
    Op::Return(0),
];
const SYN: u32 = 0x02;
const ACK: u32 = 0x10;

/// The two IPv4 routes through loopback. Both acknowledge at once: a server that writes a reply's head and body apart,
/// as Python's does, would otherwise wait 40 ms between them.
enum LoopbackRoute {
    /// `ip route replace table local local 127.0.0.1 dev lo quickack 1`
    Localhost,
    /// `ip route replace default dev lo src 127.0.0.1 quickack 1`
    Default,
}

fn set_route(route: LoopbackRoute) -> io::Result<()> {
    const RTAX_QUICKACK: u16 = 15;
    let attribute =
        |kind: u16, value: &[u8]| [&(4 + value.len() as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    let (to, prefix, table, scope, kind) = match route {
        LoopbackRoute::Localhost => {
            (Ipv4Addr::LOCALHOST, 32, libc::RT_TABLE_LOCAL, libc::RT_SCOPE_HOST, libc::RTN_LOCAL)
        }
        LoopbackRoute::Default => {
            (Ipv4Addr::UNSPECIFIED, 0, libc::RT_TABLE_MAIN, libc::RT_SCOPE_LINK, libc::RTN_UNICAST)
        }
    };
    let route = [
        vec![libc::AF_INET as u8, prefix, 0, 0, table, libc::RTPROT_BOOT, scope, kind, 0, 0, 0, 0],
        attribute(libc::RTA_DST, &to.octets()),
        attribute(libc::RTA_OIF, &sys::net::LOOPBACK.to_ne_bytes()),
        attribute(libc::RTA_PREFSRC, &Ipv4Addr::LOCALHOST.octets()),
        attribute(libc::RTA_METRICS, &attribute(RTAX_QUICKACK, &1u32.to_ne_bytes())),
    ]
    .concat();
    let (length, flags) = (
        16 + route.len() as u32,
        (libc::NLM_F_REQUEST | libc::NLM_F_ACK | libc::NLM_F_CREATE | libc::NLM_F_REPLACE) as u16,
    );
    let message = [&length.to_ne_bytes()[..], &libc::RTM_NEWROUTE.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], &route];

    let netlink = socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    rustix::net::send(&netlink, &message.concat(), SendFlags::empty())?;
    let mut answer = [0; 20];
    rustix::net::recv(&netlink, &mut answer, RecvFlags::empty())?;
    let [.., a, b, c, d] = answer;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(-error)),
    }
}

fn socket(family: AddressFamily, kind: SocketType, protocol: Option<Protocol>) -> io::Result<OwnedFd> {
    Ok(rustix::net::socket_with(family, kind, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, protocol)?)
}

/// A socket stays in the network where it was made, so Gauntlet asks init for one and then uses it directly.
#[derive(Debug, Serialize, Deserialize)]
pub struct SocketRequest {
    pub id: u64,
    pub want: Want,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Want {
    Tcp { ipv6: bool },
    TcpDecoy(SocketAddr),
    UdpDecoy(SocketAddr),
}

/// Comes with the socket, unless `errno` says why not.
#[derive(Debug, Serialize, Deserialize)]
pub struct SocketReply {
    pub id: u64,
    pub errno: i32,
}

/// Answers one request. Returns false once Gauntlet has closed the channel.
pub fn answer(channel: &OwnedFd) -> bool {
    let Ok(Some((SocketRequest { id, want }, _))) = channel::receive(channel) else { return false };
    let sent = match make(want) {
        Ok(socket) => channel::send(channel, &SocketReply { id, errno: 0 }, &[socket.as_fd()]),
        Err(error) => {
            let errno = Errno::from_io_error(&error).unwrap_or(Errno::IO).raw_os_error();
            channel::send(channel, &SocketReply { id, errno }, &[])
        }
    };
    sent.is_ok()
}

fn make(want: Want) -> io::Result<OwnedFd> {
    let family = |ipv6| if ipv6 { AddressFamily::INET6 } else { AddressFamily::INET };
    let (address, kind) = match want {
        Want::Tcp { ipv6 } => return socket(family(ipv6), SocketType::STREAM, None),
        Want::TcpDecoy(address) => (address, SocketType::STREAM),
        Want::UdpDecoy(address) => (address, SocketType::DGRAM),
    };
    let decoy = socket(family(address.is_ipv6()), kind, None)?;
    sys::net::set_transparent(&decoy, address.is_ipv6())?;
    sockopt::set_socket_reuseaddr(&decoy, true)?;
    match rustix::net::bind(&decoy, &address) {
        // The agent listens on every address at the very port that it is dialling, as with 8080.
        Err(Errno::ADDRINUSE) if kind == SocketType::STREAM => {
            sys::net::set_tcp_repair(&decoy, true)?;
            rustix::net::bind(&decoy, &address)?;
            sys::net::set_tcp_repair(&decoy, false)?;
        }
        other => other?,
    }
    Ok(decoy)
}
