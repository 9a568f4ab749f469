//! The sandbox's file system.
//!
//! All that can be written lies on one tmpfs, whose size is the disk limit. The agent's folder is the lower layer of an
//! overlay on it: so it is never written to, an image can be given the mount points that it lacks, and a socket or a
//! FIFO left in the folder leads to nobody on the host.
//!
//! An image's links are hostile. No path in it is followed until the host's root is gone, and `/proc`, whose links
//! lead to open descriptors, is mounted last.

use std::{
    fs, io,
    os::{fd::OwnedFd, unix::fs::symlink},
    path::Path,
};

use rustix::{
    fs::{CWD, Mode},
    mount::{
        FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags,
        UnmountFlags,
    },
};

use super::{
    Failure, Guard, Spec, Tree,
    failure::{Context, Result},
    host_trees,
    paths::{self, handle},
    user::User,
};
use crate::sys::mount::{self, Reach};

const DEVICES: [&str; 5] = ["null", "zero", "full", "random", "urandom"];

/// Files that describe the host rather than the sandbox.
const MASKED: [&str; 7] = ["cmdline", "kallsyms", "kcore", "key-users", "keys", "sched_debug", "timer_list"];

const CLONE: OpenTreeFlags = OpenTreeFlags::OPEN_TREE_CLONE.union(OpenTreeFlags::OPEN_TREE_CLOEXEC);

pub struct Root {
    /// A writable mount of `/proc` that no path leads to.
    pub proc: OwnedFd,
    pub user: User,
    /// How much the agent can write, as the kernel reports it.
    pub free_bytes: u64,
}

/// The agent's folder as a detached mount, unless the warden has made one.
pub fn take(spec: &Spec, mapped: Option<OwnedFd>) -> Result<OwnedFd> {
    let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
    rustix::mount::mount_change("/", private).forbidden("make its mounts private")?;
    let tree = mapped.map_or_else(|| rustix::mount::open_tree(CWD, spec.tree.path(), CLONE), Ok);
    tree.cannot(format_args!("mount {}", spec.tree.path().display())).map_err(Failure::into_unmountable)
}

pub fn enter(spec: &Spec, tree: OwnedFd) -> Result<Root> {
    rustix::process::umask(Mode::from_raw_mode(0o022));
    // The kernel allows a new /proc only while the host's is in full view.
    let proc = new_proc(spec).forbidden("mount /proc")?;
    let scratch = stage().forbidden("mount its scratch space")?;
    assemble(spec, tree)?;
    pivot(spec).forbidden("leave the host's root")?;

    let user = paths::furnish(spec)?;
    let free_bytes = limit_disk(spec, &scratch).cannot("limit its disk")?;
    paths::seal(spec)?;
    let proc = attach_proc(proc).cannot("attach /proc")?;
    Ok(Root { proc, user, free_bytes })
}

fn new_proc(spec: &Spec) -> rustix::io::Result<OwnedFd> {
    if !spec.has(Guard::Pids) {
        return rustix::mount::open_tree(CWD, "/proc", CLONE | OpenTreeFlags::AT_RECURSIVE);
    }
    let proc = rustix::mount::fsopen("proc", FsOpenFlags::FSOPEN_CLOEXEC)?;
    // This hides init.
    rustix::mount::fsconfig_set_string(&proc, "hidepid", "ptraceable")?;
    rustix::mount::fsconfig_create(&proc)?;
    let inert =
        MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV | MountAttrFlags::MOUNT_ATTR_NOEXEC;
    rustix::mount::fsmount(proc, FsMountFlags::FSMOUNT_CLOEXEC, inert)
}

/// The tmpfs, and a handle with which to resize it once it is out of reach.
struct Scratch {
    dir: OwnedFd,
    config: OwnedFd,
}

/// Mounts the scratch space and enters it. It covers `/dev/shm` or `/proc`, so nothing is left on the host's disk.
fn stage() -> io::Result<Scratch> {
    let at = if Path::new("/dev/shm").is_dir() { "/dev/shm" } else { "/proc" };
    rustix::mount::mount("tmpfs", at, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, c"mode=755")?;
    std::env::set_current_dir(at)?;
    ["lower", "upper", "work", "root", "dev", "dev/shm", "dev/pts", "empty"].iter().try_for_each(fs::create_dir)?;
    let config = rustix::mount::fspick(CWD, ".", rustix::mount::FsPickFlags::FSPICK_CLOEXEC)?;
    Ok(Scratch { dir: handle(".")?, config })
}

/// Builds the new root in `root`.
fn assemble(spec: &Spec, tree: OwnedFd) -> Result<()> {
    let root = Path::new("root");
    let overlay_at = match spec.tree {
        Tree::Image(_) => root.to_owned(),
        Tree::Source(_) => {
            rustix::mount::mount_bind(root, root).cannot("mount its root")?;
            host_trees::mount_under(root, Path::new("empty"))?;
            handle(root)
                .and_then(|root| mount::seal(&root, Reach::WithSubmounts).and_then(|()| mount::unseal(&root)))
                .and_then(|()| ["root/app", "root/tmp", "root/etc"].iter().try_for_each(fs::create_dir_all))
                .forbidden("make the host's files read-only")?;
            root.join("app")
        }
    };
    let layers = c"lowerdir=lower,upperdir=upper,workdir=work,userxattr";
    attach(&tree, "lower")
        .and_then(|()| {
            Ok(rustix::mount::mount("overlay", &overlay_at, "overlay", MountFlags::NOSUID | MountFlags::NODEV, layers)?)
        })
        .forbidden("mount the agent's folder as an overlay")
        .map_err(Failure::into_unmountable)?;
    make_dev().forbidden("make its /dev")
}

fn make_dev() -> io::Result<()> {
    // Single names, so no link of the image's is followed.
    for name in ["root/dev", "root/proc"] {
        if !fs::symlink_metadata(name).is_ok_and(|entry| entry.is_dir()) {
            let _ = fs::remove_file(name);
            fs::create_dir(name)?;
        }
    }
    rustix::mount::mount_bind("dev", "root/dev")?;
    let dev = Path::new("root/dev");
    for name in DEVICES {
        host_trees::bind(&Path::new("/dev").join(name), &dev.join(name))?;
    }
    for (name, descriptor) in [("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")] {
        symlink(format!("/proc/self/fd{descriptor}"), dev.join(name))?;
    }
    symlink("pts/ptmx", dev.join("ptmx"))?;
    // A device can still be written through a read-only mount, but its mode cannot be changed.
    mount::seal(handle(dev)?, Reach::WithSubmounts)?;
    rustix::mount::mount_bind("dev/shm", dev.join("shm"))?;
    let inert = MountFlags::NOSUID | MountFlags::NOEXEC;
    Ok(rustix::mount::mount("devpts", dev.join("pts"), "devpts", inert, c"ptmxmode=666,mode=600,max=32")?)
}

fn pivot(spec: &Spec) -> io::Result<()> {
    std::env::set_current_dir("root")?;
    if spec.has(Guard::HostRoot) {
        rustix::process::pivot_root(".", ".")?;
        rustix::mount::unmount(".", UnmountFlags::DETACH)?;
    } else {
        fs::create_dir("host")?;
        rustix::process::pivot_root(".", "host")?;
    }
    std::env::set_current_dir("/")
}

/// What Gauntlet has planted does not count against the agent.
fn limit_disk(spec: &Spec, scratch: &Scratch) -> io::Result<u64> {
    if spec.has(Guard::Disk) {
        let now = rustix::fs::fstatvfs(&scratch.dir)?;
        let size = ((now.f_blocks - now.f_bfree) * now.f_frsize).saturating_add(spec.limits.disk).clamp(1, 1 << 60);
        // An empty file takes no blocks, but does take kernel memory.
        let inodes = now.f_files - now.f_ffree + (spec.limits.disk / 4096).clamp(1024, 1 << 24);
        for (key, value) in [("size", size), ("nr_inodes", inodes)] {
            rustix::mount::fsconfig_set_string(&scratch.config, key, value.to_string())?;
        }
        rustix::mount::fsconfig_reconfigure(&scratch.config)?;
    }
    let after = rustix::fs::fstatvfs(&scratch.dir)?;
    Ok(after.f_bfree * after.f_frsize)
}

/// Shows the agent a read-only `/proc`, and returns a writable one.
fn attach_proc(proc: OwnedFd) -> io::Result<OwnedFd> {
    attach(&proc, "/proc")?;
    let writable = rustix::mount::open_tree(CWD, "/proc", CLONE | OpenTreeFlags::AT_RECURSIVE)?;
    for name in MASKED {
        match rustix::mount::mount_bind("/dev/null", Path::new("/proc").join(name)) {
            Err(rustix::io::Errno::NOENT) => {}
            other => other?,
        }
    }
    mount::seal(proc, Reach::WithSubmounts)?;
    Ok(writable)
}

fn attach(mount: &OwnedFd, at: &str) -> io::Result<()> {
    Ok(rustix::mount::move_mount(mount, "", CWD, at, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}
