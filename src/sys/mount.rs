//! `mount_setattr(2)`.

use std::{
    io,
    os::fd::{AsFd, AsRawFd},
};

use super::checked;

#[derive(Clone, Copy, PartialEq)]
pub enum MountDepth {
    ThisMount,
    WithSubmounts,
}

/// Makes a mount read-only, and deaf to set-user-ID bits.
pub fn seal(mount: impl AsFd, reach: MountDepth) -> io::Result<()> {
    set(mount, reach, Attributes { set: libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NOSUID, ..Attributes::default() })
}

/// Makes one mount writable again.
pub fn unseal(mount: impl AsFd) -> io::Result<()> {
    set(mount, MountDepth::ThisMount, Attributes { clear: libc::MOUNT_ATTR_RDONLY, ..Attributes::default() })
}

/// Shows the owners of a detached mount's files as `user_namespace` maps them.
pub fn map_owners(mount: impl AsFd, user_namespace: impl AsFd) -> io::Result<()> {
    let user_namespace = user_namespace.as_fd().as_raw_fd() as u64;
    set(
        mount,
        MountDepth::ThisMount,
        Attributes { set: libc::MOUNT_ATTR_IDMAP, user_namespace, ..Attributes::default() },
    )
}

/// `struct mount_attr`.
#[repr(C)]
#[derive(Default)]
struct Attributes {
    set: u64,
    clear: u64,
    propagation: u64,
    user_namespace: u64,
}

fn set(mount: impl AsFd, reach: MountDepth, attributes: Attributes) -> io::Result<()> {
    let flags = libc::AT_EMPTY_PATH | if reach == MountDepth::WithSubmounts { libc::AT_RECURSIVE } else { 0 };
    let (mount, size) = (mount.as_fd().as_raw_fd(), size_of::<Attributes>());
    // SAFETY: the path and the attributes outlive the call, which only reads them.
    checked(unsafe { libc::syscall(libc::SYS_mount_setattr, mount, c"".as_ptr(), flags, &raw const attributes, size) })
        .map(drop)
}
