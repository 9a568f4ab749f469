//! The sandbox's file system.
//!
//! All that can be written lies on one tmpfs, whose size is the disk limit. The agent's folder is the lower layer of an
//! overlay on it: so it is never written to, an image can be given the mount points that it lacks, and a socket or a
//! FIFO left in the folder leads to nobody on the host.
//!
//! An image's links are hostile. No path in it is followed until the host's root is gone, and `/proc`, whose links
//! lead to open descriptors, is mounted last.

use std::{
    ffi::CString,
    fs, io,
    os::{
        fd::OwnedFd,
        unix::fs::{MetadataExt, PermissionsExt, symlink},
    },
    path::Path,
};

use rustix::{
    fs::{CWD, Mode, OFlags, StatVfsMountFlags},
    mount::{
        FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags,
        UnmountFlags,
    },
};

use super::{
    Failure, Guard, Spec, Tree,
    failure::{Context, Result},
    host_trees,
    init::HOSTNAME,
    network::RESOLVER,
    user::User,
};
use crate::sys::mount::{self, Reach};

/// The files that tell the agent who and where it is.
pub const NAME_FILES: [&str; 6] =
    ["/etc/hosts", "/etc/hostname", "/etc/resolv.conf", "/etc/nsswitch.conf", "/etc/passwd", "/etc/group"];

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

    let user = furnish(spec)?;
    let free_bytes = limit_disk(spec, &scratch).cannot("limit its disk")?;
    seal(spec)?;
    let proc = attach_proc(proc).cannot("attach /proc")?;
    Ok(Root { proc, user, free_bytes })
}

pub fn is_the_root(path: &str) -> bool {
    fs::canonicalize(path).is_ok_and(|path| path.parent().is_none())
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

/// Adds the files and folders that the agent is promised.
fn furnish(spec: &Spec) -> Result<User> {
    let [hosts, hostname, resolv, nsswitch, passwd, group] = NAME_FILES;
    plant(hosts, format!("127.0.0.1 localhost {HOSTNAME}\n::1 localhost ip6-localhost\n"))?;
    plant(hostname, format!("{HOSTNAME}\n"))?;
    plant(resolv, format!("nameserver {RESOLVER}\n"))?;
    let user = match spec.tree {
        Tree::Image(_) => User::of_image(spec)?,
        Tree::Source(_) => {
            let (user, users, groups) = User::of_source(spec);
            plant(nsswitch, "passwd: files\ngroup: files\nhosts: files dns\n")?;
            plant(passwd, users)?;
            plant(group, groups)?;
            user
        }
    };
    spec.files.iter().try_for_each(|(path, content)| plant(path, content))?;
    fs::create_dir_all(&spec.workdir).cannot(format_args!("make the working directory {:.200}", spec.workdir))?;
    Ok(user)
}

fn plant(path: &str, content: impl AsRef<[u8]>) -> Result<()> {
    // An image's /etc/resolv.conf is often a link to nowhere.
    let _ = fs::remove_file(path);
    let written = Path::new(path).parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, content));
    written.map_err(explain_read_only).cannot(format_args!("put a file at {path}"))
}

fn explain_read_only(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::ReadOnlyFilesystem => io::Error::other(
            "that lies in /dev or in what the host lends, which is never written to. Choose another path, or use an image",
        ),
        _ => error,
    }
}

/// What Gauntlet has planted does not count against the agent.
fn limit_disk(spec: &Spec, scratch: &Scratch) -> io::Result<u64> {
    if spec.has(Guard::Disk) {
        let now = rustix::fs::fstatvfs(&scratch.dir)?;
        let size = ((now.f_blocks - now.f_bfree) * now.f_frsize).saturating_add(spec.limits.disk).max(1);
        // An empty file takes no blocks, but does take kernel memory.
        let inodes = now.f_files - now.f_ffree + (spec.limits.disk / 4096).clamp(1024, 1 << 24);
        for (key, value) in [("size", size), ("nr_inodes", inodes)] {
            rustix::mount::fsconfig_set_string(&scratch.config, key, CString::new(value.to_string())?)?;
        }
        rustix::mount::fsconfig_reconfigure(&scratch.config)?;
    }
    let after = rustix::fs::fstatvfs(&scratch.dir)?;
    Ok(after.f_bfree * after.f_frsize)
}

/// Gives each writable path a mount of its own, and then makes the mounts beneath them read-only. No flag is ever
/// cleared here, so a path that leads into the host's files cannot make them writable.
fn seal(spec: &Spec) -> Result<()> {
    let app = matches!(spec.tree, Tree::Source(_)).then_some(Tree::APP);
    let beneath: io::Result<Vec<_>> = app.into_iter().chain(["/"]).map(handle).collect();
    let beneath = beneath.cannot("open its root")?;

    let mut writable: Vec<_> = spec.read_write.iter().filter(|path| !Path::new(path).starts_with("/dev")).collect();
    writable.sort();
    for path in &writable {
        make_writable(path).map_err(explain_read_only).cannot(format_args!("make {path:.200} writable"))?;
    }
    if !spec.has(Guard::ReadOnly) {
        return Ok(());
    }
    // Landlock only adds rights on the way down a tree, so an exception within a writable path takes a mount.
    let within =
        |path: &&String| writable.iter().any(|outer| Path::new(path).starts_with(outer)) && !writable.contains(path);
    for path in spec.read_only.iter().flatten().filter(within).filter(|path| Path::new(path).exists()) {
        let sealed = remount(path).and_then(|mount| mount::seal(mount, Reach::ThisMount));
        sealed.cannot(format_args!("make {path} read-only"))?;
    }
    beneath.iter().try_for_each(|mount| mount::seal(mount, Reach::ThisMount)).cannot("make its root read-only")
}

fn make_writable(path: &str) -> io::Result<()> {
    if !Path::new(path).exists() {
        fs::create_dir_all(path)?;
    }
    if is_the_root(path) || fs::canonicalize(path)?.starts_with("/proc") {
        return Err(io::Error::other("it leads to / or into /proc, which are always read-only"));
    }
    if rustix::fs::fstatvfs(remount(path)?)?.f_flag.contains(StatVfsMountFlags::RDONLY) {
        return Err(io::ErrorKind::ReadOnlyFilesystem.into());
    }
    let mode = fs::metadata(path)?.mode();
    if mode & 0o200 == 0 { fs::set_permissions(path, fs::Permissions::from_mode(mode | 0o200)) } else { Ok(()) }
}

/// Mounts a path on itself.
fn remount(path: &str) -> io::Result<OwnedFd> {
    rustix::mount::mount_bind_recursive(path, path)?;
    handle(path)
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

fn handle(path: impl AsRef<Path>) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(path.as_ref(), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?)
}
