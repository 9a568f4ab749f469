//! Socket options and `ioctl`s for a sandbox's own network.

use std::{
    io,
    os::fd::{AsFd, AsRawFd, OwnedFd},
};

use seccompiler::sock_filter;
use tokio::io::{Interest, unix::AsyncFd};

use super::checked;

/// The index of `lo` in every network namespace.
pub const LOOPBACK: i32 = 1;

/// Makes a socket non-blocking, and has the runtime say when it is readable.
pub fn asynchronous(socket: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    rustix::io::ioctl_fionbio(&socket, true)?;
    // SAFETY: an `OwnedFd` keeps one descriptor open for as long as it lives, and no caller swaps it for another.
    Ok(unsafe { AsyncFd::register_with_interest(socket, Interest::READABLE) }?)
}

pub fn bring_loopback_up(socket: impl AsFd) -> io::Result<()> {
    let mut ifr_name = [0; libc::IFNAMSIZ];
    (ifr_name[0], ifr_name[1]) = (b'l' as _, b'o' as _);
    let flags = libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as _ };
    let request = libc::ifreq { ifr_name, ifr_ifru: flags };
    // SAFETY: this request reads the name and the flags of an `ifreq`.
    checked(unsafe { libc::ioctl(socket.as_fd().as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) }).map(drop)
}

/// Adds an anycast route for `::/0` through loopback. Netlink cannot: it drops the flag, and the route then rejects.
pub fn route_all_ipv6_to_loopback(socket: impl AsFd) -> io::Result<()> {
    const RTF_ANYCAST: u32 = 0x0010_0000;
    /// `struct in6_rtmsg`.
    #[repr(C)]
    #[derive(Default)]
    struct Ipv6Route {
        addresses: [[u8; 16]; 3],
        kind: u32,
        prefix_lengths: [u16; 2],
        metric: u32,
        info: libc::c_ulong,
        flags: u32,
        interface: i32,
    }
    let flags = RTF_ANYCAST | u32::from(libc::RTF_UP);
    let route =
        Ipv6Route { kind: libc::RTN_ANYCAST.into(), metric: 1, flags, interface: LOOPBACK, ..Ipv6Route::default() };
    // SAFETY: on an IPv6 socket this request reads an `in6_rtmsg`. On an IPv4 one it would read more, hence the check.
    checked(unsafe {
        assert_eq!(rustix::net::sockopt::socket_domain(&socket)?, rustix::net::AddressFamily::INET6);
        libc::ioctl(socket.as_fd().as_raw_fd(), libc::SIOCADDRT as _, &raw const route)
    })
    .map(drop)
}

/// Lets a socket bind to, and send from, an address that is not this network's.
pub fn set_transparent(socket: impl AsFd, ipv6: bool) -> io::Result<()> {
    let (level, name) =
        if ipv6 { (libc::SOL_IPV6, libc::IPV6_TRANSPARENT) } else { (libc::SOL_IP, libc::IP_TRANSPARENT) };
    set_option(socket, level, name, &1i32)
}

/// A TCP socket under repair may bind to a port that another is listening on.
pub fn set_tcp_repair(socket: impl AsFd, on: bool) -> io::Result<()> {
    set_option(socket, libc::SOL_TCP, libc::TCP_REPAIR, &i32::from(on))
}

pub fn attach_filter(socket: impl AsFd, program: &[sock_filter]) -> io::Result<()> {
    let len = program.len().try_into().map_err(io::Error::other)?;
    let program = libc::sock_fprog { len, filter: program.as_ptr().cast_mut().cast() };
    set_option(socket, libc::SOL_SOCKET, libc::SO_ATTACH_FILTER, &program)
}

/// How many packets a packet socket has had no room for since this was last asked.
pub fn take_dropped_packets(socket: impl AsFd) -> io::Result<u32> {
    let mut stats = libc::tpacket_stats { tp_packets: 0, tp_drops: 0 };
    let (socket, mut size) = (socket.as_fd().as_raw_fd(), size_of_val(&stats) as libc::socklen_t);
    // SAFETY: the kernel writes at most `size` bytes of plain numbers.
    checked(unsafe {
        libc::getsockopt(socket, libc::SOL_PACKET, libc::PACKET_STATISTICS, (&raw mut stats).cast(), &raw mut size)
    })?;
    Ok(stats.tp_drops)
}

fn set_option<T>(socket: impl AsFd, level: i32, name: i32, value: &T) -> io::Result<()> {
    let (socket, size) = (socket.as_fd().as_raw_fd(), size_of::<T>() as libc::socklen_t);
    // SAFETY: the kernel only reads the value, and what it points to, and both are borrowed for the whole call.
    checked(unsafe { libc::setsockopt(socket, level, name, std::ptr::from_ref(value).cast(), size) }).map(drop)
}
