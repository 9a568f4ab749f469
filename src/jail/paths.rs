//! What is done inside the new root, where a path can lead nowhere else: planting files, and deciding what is writable.

use std::{
    fs, io,
    os::fd::OwnedFd,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use rustix::fs::{Mode, OFlags, StatVfsMountFlags};

use super::{
    AgentTree, Guard, Spec,
    error::{Explain, Result},
    network::RESOLVER,
    spec::HOSTNAME,
    user::User,
};
use crate::{
    disk,
    model::DEFAULT_PATH,
    sys::mount::{self, MountDepth},
};

/// The files that tell the agent who and where it is.
pub const NAME_FILES: [&str; 6] =
    ["/etc/hosts", "/etc/hostname", "/etc/resolv.conf", "/etc/nsswitch.conf", "/etc/passwd", "/etc/group"];

/// Adds the files and folders that the agent is promised.
pub fn furnish(spec: &Spec) -> Result<User> {
    let [hosts, hostname, resolv, nsswitch, passwd, group] = NAME_FILES;
    plant(hosts, format!("127.0.0.1 localhost {HOSTNAME}\n::1 localhost ip6-localhost\n"))?;
    plant(hostname, format!("{HOSTNAME}\n"))?;
    plant(resolv, format!("nameserver {RESOLVER}\n"))?;
    let user = match spec.tree {
        AgentTree::Image(_) => User::of_image(spec)?,
        AgentTree::Source(_) => {
            let (user, users, groups) = User::of_source(spec);
            plant(nsswitch, "passwd: files\ngroup: files\nhosts: files dns\n")?;
            plant(passwd, users)?;
            plant(group, groups)?;
            user
        }
    };
    for (path, content) in &spec.files {
        match path.strip_prefix("~/") {
            Some(within) => {
                let home = spec.variable("HOME").or(user.home.as_deref()).ok_or("the agent's user has no home folder");
                plant(&format!("{}/{within}", home.cannot(format_args!("put a file at {path}"))?), content)?;
            }
            None => plant(path, content)?,
        }
    }
    for file in spec.workspace.iter().flat_map(|workspace| &workspace.planted) {
        // Written in place, so that a script stays executable.
        let path = Path::new(Spec::WORKSPACE).join(&file.path);
        let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
        let original = folder.and_then(|()| disk::if_present(fs::read(&path)));
        let written = original.and_then(|original| fs::write(&path, file.over(original.unwrap_or_default())));
        written.map_err(explain).cannot(format_args!("put a file at {}", path.display()))?;
    }
    fs::create_dir_all(&spec.workdir)
        .map_err(explain)
        .cannot(format_args!("make the working directory {:.200}", spec.workdir))?;
    Ok(user)
}

/// Gives the user's home folder, and makes it writable where the policy allows.
///
/// What is writable is readable too. So an image's home, which may hold files, stays as it is under a policy that lists
/// what can be read. Accounts such as `daemon` have a folder of programs for a home, which stays as it is too.
pub fn make_home(spec: &mut Spec, user: &User) -> Option<String> {
    let home = user.home.clone()?;
    let (is_own, listed) = (matches!(spec.tree, AgentTree::Source(_)), spec.read_only.as_ref());
    let allowed = listed.is_none_or(|listed| is_own && !listed.contains(&home));
    let is_system = |real: PathBuf| {
        let mut programs = DEFAULT_PATH.split(':').map(Path::new);
        ["/dev", "/proc"].iter().any(|top| real.starts_with(top)) || programs.any(|folder| folder.starts_with(&real))
    };
    let usable = || fs::create_dir_all(&home).and_then(|()| fs::canonicalize(&home)).is_ok_and(|real| !is_system(real));
    if allowed && home.starts_with('/') && !spec.read_write.contains(&home) && usable() {
        spec.read_write.push(home.clone());
    }
    Some(home)
}

/// Whether a writable path of the image or of the `source` has a folder in it.
pub fn may_write_among_folders(spec: &Spec) -> bool {
    let top = if matches!(spec.tree, AgentTree::Source(_)) { AgentTree::APP } else { "/" };
    let writable = spec.read_write.iter().map(Path::new).filter(|it| it.starts_with(top) && !it.starts_with("/dev"));
    writable.flat_map(fs::read_dir).flatten().flatten().any(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
}

fn plant(path: &str, content: impl AsRef<[u8]>) -> Result<()> {
    // An image's /etc/resolv.conf is often a link to nowhere.
    let _ = fs::remove_file(path);
    let written = Path::new(path).parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, content));
    written.map_err(explain).cannot(format_args!("put a file at {path}"))
}

fn explain(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::ReadOnlyFilesystem => io::Error::other(
            "that lies in /dev or in what the host lends, which is never written to. Choose another path, or use an image",
        ),
        io::ErrorKind::AlreadyExists => io::Error::other("a file, or a link that leads nowhere, is in the way"),
        _ => error,
    }
}

/// Gives each writable path a mount of its own, and then makes the mounts beneath them read-only. No flag is ever
/// cleared here, so a path that leads into the host's files cannot make them writable.
pub fn seal(spec: &Spec) -> Result<()> {
    let app = matches!(spec.tree, AgentTree::Source(_)).then_some(AgentTree::APP);
    let beneath: io::Result<Vec<_>> = app.into_iter().chain(["/"]).map(handle).collect();
    let beneath = beneath.cannot("open its root")?;

    let mut writable: Vec<_> = spec.read_write.iter().filter(|path| !Path::new(path).starts_with("/dev")).collect();
    writable.sort();
    for path in &writable {
        make_writable(path).map_err(explain).cannot(format_args!("make {path:.200} writable"))?;
    }
    if !spec.has(Guard::ReadOnly) {
        return Ok(());
    }
    // Landlock only adds rights on the way down a tree, so an exception within a writable path takes a mount.
    let within =
        |path: &&String| writable.iter().any(|outer| Path::new(path).starts_with(outer)) && !writable.contains(path);
    for path in spec.read_only.iter().flatten().filter(within).filter(|path| Path::new(path).exists()) {
        let sealed = remount(path).and_then(|mount| mount::seal(mount, MountDepth::ThisMount));
        sealed.cannot(format_args!("make {path} read-only"))?;
    }
    beneath.iter().try_for_each(|mount| mount::seal(mount, MountDepth::ThisMount)).cannot("make its root read-only")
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

pub fn is_the_root(path: &str) -> bool {
    fs::canonicalize(path).is_ok_and(|path| path.parent().is_none())
}

pub fn handle(path: impl AsRef<Path>) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(path.as_ref(), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?)
}
