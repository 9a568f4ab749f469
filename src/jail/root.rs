//! The sandbox's file system.
//!
//! All that can be written lies on one tmpfs, whose size is the disk limit. The agent's folder is the lower layer of an
//! overlay on it: so it is never written to, an image can be given the mount points that it lacks, and a socket or a
//! FIFO left in the folder leads to nobody on the host.
//!
//! An image's links are hostile. No path in it is followed until the host's root is gone, and `/proc`, whose links
//! lead to open descriptors, is mounted last.

use std::{
    ffi::CStr,
    fs,
    io::{self, Write},
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::fs::{PermissionsExt, symlink},
    },
    path::Path,
    time::{Duration, UNIX_EPOCH},
};

use rustix::{
    fs::{CWD, Mode, XattrFlags},
    mount::{
        FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags,
        UnmountFlags,
    },
};

use super::{
    AgentTree, CheckedOutFile, Guard, HostFolder, JailError, Spec, WorkspaceBase,
    copy::copy_tree,
    error::{Explain, Result},
    host_trees,
    identity::Ids,
    layer::WritableLayer,
    mirror::ProcMirror,
    paths::{self, handle},
};
use crate::{
    model::Landmarks,
    sys::mount::{self, MountDepth},
};

const DEVICES: [&str; 5] = ["null", "zero", "full", "random", "urandom"];

/// Files that describe the host rather than the sandbox.
const MASKED: [&str; 7] = ["cmdline", "kallsyms", "kcore", "key-users", "keys", "sched_debug", "timer_list"];

const CLONE: OpenTreeFlags = OpenTreeFlags::OPEN_TREE_CLONE.union(OpenTreeFlags::OPEN_TREE_CLOEXEC);

pub struct NewRoot {
    /// A writable mount of `/proc` that no path leads to.
    pub proc: OwnedFd,
    /// What the agent has instead, if `proc` is the container's.
    pub mirror: Option<ProcMirror>,
    pub ids: Ids,
    pub home: String,
    pub landmarks: Landmarks,
    pub layers: Vec<WritableLayer>,
    /// How much the agent can write, as the kernel reports it.
    pub free_bytes: u64,
    /// The agent may write where a folder lies that this kernel cannot remove.
    pub stuck_folders: bool,
}

impl NewRoot {
    /// A `/proc` that has the agent's processes, under the numbers that they have in the sandbox.
    pub fn processes(&self) -> BorrowedFd<'_> {
        self.mirror.as_ref().map_or(self.proc.as_fd(), ProcMirror::shown)
    }
}

/// The host's folders, as detached mounts.
pub struct Borrowed {
    agent: OwnedFd,
    workspace: Option<OwnedFd>,
    packages: Option<OwnedFd>,
}

/// Takes those that the warden has not.
pub fn take(spec: &Spec, mut mapped: Vec<(HostFolder, OwnedFd)>) -> Result<Borrowed> {
    let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
    rustix::mount::mount_change("/", private).forbidden("make its mounts private")?;
    let open =
        |path: &Path| rustix::mount::open_tree(CWD, path, CLONE).cannot(format_args!("mount {}", path.display()));
    let mut folders = spec.folders().map(|(folder, path)| match mapped.iter().position(|(it, _)| *it == folder) {
        Some(index) => Ok(mapped.remove(index).1),
        None => open(path).map_err(JailError::unmountable(folder)),
    });
    Ok(Borrowed {
        agent: folders.next().expect("there is always an agent")?,
        workspace: folders.next().transpose()?,
        packages: spec.packages.as_ref().map(|path| open(path.as_ref())).transpose()?,
    })
}

/// Adds the home folder and the workspace to what `spec` lets the agent write.
pub fn enter(spec: &mut Spec, borrowed: Borrowed) -> Result<NewRoot> {
    rustix::process::umask(Mode::from_raw_mode(0o022));
    // The kernel allows a new /proc only while the host's is in full view.
    let (proc, masked) = new_proc(spec).forbidden("mount /proc")?;
    let scratch = stage().forbidden("mount its scratch space")?;
    // An overlay marks a folder that was removed with such an attribute. Before Linux 6.6 a tmpfs has none, and
    // `rm -r` would fail.
    let has_attributes = rustix::fs::setxattr("empty", "user.test", b"", XattrFlags::empty()).is_ok();
    let mut layers = assemble(spec, borrowed.agent)?;
    let workspace = match spec.workspace.as_ref().map(|workspace| &workspace.base) {
        Some(WorkspaceBase::Checkout(files)) => Some(check_out(files).cannot("write the probe's repository")?),
        Some(WorkspaceBase::Folder(_)) | None => borrowed.workspace,
    };
    layers.extend(workspace.map(|folder| mount_workspace(spec, folder, has_attributes)).transpose()?);
    if let Some(packages) = borrowed.packages {
        let at = mount_point(Spec::PACKAGES).and_then(|at| attach(&packages, &at));
        at.and_then(|()| mount::seal(packages, MountDepth::ThisMount)).cannot("mount the agent's requirements")?;
    }
    pivot(spec).forbidden("leave the host's root")?;

    let user = paths::furnish(spec)?;
    let home = paths::make_home(spec, &user);
    let stuck_folders = !has_attributes && paths::may_write_among_folders(spec);
    spec.read_write.extend(spec.workspace.as_ref().map(|_| Spec::WORKSPACE.to_owned()));
    let free_bytes = limit_disk(spec, &scratch).cannot("limit its disk")?;
    paths::seal(spec)?;
    let home = home.or_else(|| spec.scratch().cloned()).unwrap_or_else(|| "/".into());
    let real = |path: &str| fs::canonicalize(path).map_or(path.into(), |path| path.to_string_lossy().into());
    let landmarks = Landmarks { workdir: real(&spec.workdir), home: real(spec.variable("HOME").unwrap_or(&home)) };
    let mirror = masked.then(|| ProcMirror::attach(&proc)).transpose().cannot("put together a /proc")?;
    let proc = if masked { proc } else { attach_proc(proc).cannot("attach /proc")? };
    Ok(NewRoot { proc, mirror, ids: user.ids, home, landmarks, layers, free_bytes, stuck_folders })
}

/// A `/proc` of the sandbox's own. Failing that, the container's, and `true`.
fn new_proc(spec: &Spec) -> rustix::io::Result<(OwnedFd, bool)> {
    let outer = || rustix::mount::open_tree(CWD, "/proc", CLONE | OpenTreeFlags::AT_RECURSIVE);
    if !spec.has(Guard::Pids) {
        return Ok((outer()?, false));
    }
    let proc = rustix::mount::fsopen("proc", FsOpenFlags::FSOPEN_CLOEXEC)?;
    // This hides init.
    rustix::mount::fsconfig_set_string(&proc, "hidepid", "ptraceable")?;
    rustix::mount::fsconfig_create(&proc)?;
    let inert =
        MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV | MountAttrFlags::MOUNT_ATTR_NOEXEC;
    match rustix::mount::fsmount(proc, FsMountFlags::FSMOUNT_CLOEXEC, inert) {
        Err(rustix::io::Errno::PERM) => Ok((outer()?, spec.has(Guard::Mirror))),
        own => Ok((own?, false)),
    }
}

/// The tmpfs, and a handle with which to resize it once it is out of reach.
struct ScratchSpace {
    dir: OwnedFd,
    config: OwnedFd,
}

/// Mounts the scratch space and enters it. It covers `/dev/shm` or `/proc`, so nothing is left on the host's disk.
fn stage() -> io::Result<ScratchSpace> {
    let at = if Path::new("/dev/shm").is_dir() { "/dev/shm" } else { "/proc" };
    rustix::mount::mount("tmpfs", at, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, c"mode=755")?;
    std::env::set_current_dir(at)?;
    ["lower", "upper", "work", "root", "dev", "dev/shm", "dev/pts", "empty"].iter().try_for_each(fs::create_dir)?;
    let config = rustix::mount::fspick(CWD, ".", rustix::mount::FsPickFlags::FSPICK_CLOEXEC)?;
    Ok(ScratchSpace { dir: handle(".")?, config })
}

/// Builds the new root in `root`.
fn assemble(spec: &Spec, tree: OwnedFd) -> Result<Vec<WritableLayer>> {
    let root = Path::new("root");
    let mut layers = vec![layer("/dev/shm", "dev/shm", None, false)?];
    let overlay_at = match spec.tree {
        AgentTree::Image(_) => "/",
        AgentTree::Source(_) => {
            layers.push(layer("/", "root", None, false)?);
            rustix::mount::mount_bind(root, root).cannot("mount its root")?;
            host_trees::mount_under(root, Path::new("empty"))?;
            handle(root)
                .and_then(|root| mount::seal(&root, MountDepth::WithSubmounts).and_then(|()| mount::unseal(&root)))
                .and_then(|()| ["root/app", "root/tmp", "root/etc"].iter().try_for_each(fs::create_dir_all))
                .forbidden("make the host's files read-only")?;
            AgentTree::APP
        }
    };
    attach(&tree, "lower")
        .and_then(|()| overlay(&format!("root{overlay_at}"), c"lowerdir=lower,upperdir=upper,workdir=work,userxattr"))
        .forbidden("mount the agent's folder as an overlay")
        .map_err(JailError::unmountable(HostFolder::Agent))?;
    layers.push(layer(overlay_at, "upper", Some(tree), true)?);
    make_dev().forbidden("make its /dev")?;
    Ok(layers)
}

/// Writes the files to the scratch space, and gives them as a detached mount, like a folder of the host.
fn check_out(files: &[CheckedOutFile]) -> io::Result<OwnedFd> {
    let top = Path::new("checkout");
    for file in files {
        let path = top.join(&file.path);
        fs::create_dir_all(path.parent().unwrap_or(top))?;
        let mut written = fs::File::create(path)?;
        written.write_all(&file.content)?;
        written.set_permissions(fs::Permissions::from_mode(file.mode))?;
        written.set_modified(UNIX_EPOCH + Duration::from_secs(file.modified.into()))?;
    }
    Ok(rustix::mount::open_tree(CWD, top, CLONE)?)
}

fn mount_workspace(spec: &Spec, folder: OwnedFd, has_attributes: bool) -> Result<WritableLayer> {
    let is_overlay = has_attributes && spec.has(Guard::Attributes);
    let mount = || {
        ["original", "edited", "editing"].iter().try_for_each(fs::create_dir)?;
        attach(&folder, "original")?;
        let at = mount_point(Spec::WORKSPACE)?;
        if is_overlay {
            return overlay(&at, c"lowerdir=original,upperdir=edited,workdir=editing,userxattr");
        }
        copy_tree("original".as_ref(), "edited".as_ref(), None, None)?;
        Ok(rustix::mount::mount_bind("edited", at)?)
    };
    mount().cannot("mount the workspace").map_err(JailError::unmountable(HostFolder::Workspace))?;
    layer(Spec::WORKSPACE, "edited", Some(folder), is_overlay)
}

fn layer(at: &'static str, written: &str, original: Option<OwnedFd>, is_overlay: bool) -> Result<WritableLayer> {
    Ok(WritableLayer { at, written: handle(written).cannot("open its scratch space")?, original, is_overlay })
}

fn overlay(at: &str, layers: &CStr) -> io::Result<()> {
    Ok(rustix::mount::mount("overlay", at, "overlay", MountFlags::NOSUID | MountFlags::NODEV, layers)?)
}

/// Makes a folder at the top of the new root. It is a single name, so no link of the image's is followed.
fn mount_point(at: &str) -> io::Result<String> {
    let path = format!("root{at}");
    if !fs::symlink_metadata(&path).is_ok_and(|entry| entry.is_dir()) {
        let _ = fs::remove_file(&path);
        fs::create_dir(&path)?;
    }
    Ok(path)
}

fn make_dev() -> io::Result<()> {
    mount_point("/dev")?;
    mount_point("/proc")?;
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
    mount::seal(handle(dev)?, MountDepth::WithSubmounts)?;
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
fn limit_disk(spec: &Spec, scratch: &ScratchSpace) -> io::Result<u64> {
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
    mount::seal(proc, MountDepth::WithSubmounts)?;
    Ok(writable)
}

fn attach(mount: &OwnedFd, at: &str) -> io::Result<()> {
    Ok(rustix::mount::move_mount(mount, "", CWD, at, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}
