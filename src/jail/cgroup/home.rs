//! Where this process may make cgroups: beneath its own, or beneath one that it was given.

use std::{
    fs::{self, File},
    io,
    os::fd::AsFd,
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::fs::{Access, AtFlags, CWD};
use serde::{Deserialize, Serialize};

use super::PREFIX;
use crate::{
    jail::procfs,
    model::{Keyword, keywords},
};

/// A folder of cgroup version 2, or `off`.
const VARIABLE: &str = "GAUNTLET_CGROUP";

keywords! {
    pub enum Controller {
        Memory = "memory",
        Pids = "pids",
        Cpu = "cpu",
    }
}

/// A cgroup beneath which others can be made. Version 1 has one for each controller.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hierarchy {
    pub folder: PathBuf,
    pub unified: bool,
    pub controllers: Vec<Controller>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum NoCgroup {
    #[error("{VARIABLE} is `off`")]
    Off,
    #[error("this user may not make a cgroup here")]
    NotDelegated,
    #[error("Gauntlet shares its cgroup with other processes")]
    Shared,
    #[error("Gauntlet's cgroup lacks the `{0}` controller")]
    Lacks(Controller),
    #[error("{VARIABLE} names {}, which is not a folder of cgroup version 2 that this user may write", .0.display())]
    Misnamed(PathBuf),
    #[error("the cgroup {} cannot be used: {}", .0.display(), .1)]
    Unusable(PathBuf, String),
}

impl NoCgroup {
    pub const REMEDY: &str = "Start Gauntlet with `systemd-run --user --scope -p Delegate=yes` (as root, without \
                              `--user`), or name an empty cgroup that is delegated to it in GAUNTLET_CGROUP";
}

#[derive(Clone, Debug)]
pub struct CgroupHome {
    pub hierarchies: Vec<Hierarchy>,
    /// Version 2 gives no controller to the children of a cgroup that has processes, so Gauntlet must move to a child.
    must_move: bool,
}

impl CgroupHome {
    /// Only looks.
    pub fn find() -> Result<Self, NoCgroup> {
        match std::env::var_os(VARIABLE).filter(|value| !value.is_empty()) {
            Some(value) if value == "off" => return Err(NoCgroup::Off),
            Some(named) => {
                let given = Some(unified(named.clone().into())).filter(|it| it.is_writable("cgroup.subtree_control"));
                return Self::of(vec![given.ok_or(NoCgroup::Misnamed(named.into()))?]);
            }
            None => {}
        }
        let read = |file| String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned();
        let own = own_cgroups(&read("/proc/self/cgroup"), &read("/proc/self/mountinfo")).into_iter();
        let own = own.map(|it| if it.unified { unified(it.folder) } else { it });
        Self::of(own.filter(|it| !it.controllers.is_empty() && it.is_writable("cgroup.procs")).collect())
    }

    fn of(hierarchies: Vec<Hierarchy>) -> Result<Self, NoCgroup> {
        // The machine's top cgroup has no type, and may have both processes and children.
        let inner = hierarchies.iter().find(|it| it.unified && it.folder.join("cgroup.type").exists());
        let members = inner.map(|it| members(&it.folder)).unwrap_or_default();
        match members.iter().all(|process| is_ours(*process)) {
            _ if hierarchies.is_empty() => Err(NoCgroup::NotDelegated),
            true => Ok(Self { hierarchies, must_move: !members.is_empty() }),
            false => Err(NoCgroup::Shared),
        }
    }

    /// Makes it ready for use, and removes what killed runs have left in it.
    pub fn prepare(self) -> Result<Self, NoCgroup> {
        for hierarchy in &self.hierarchies {
            hierarchy.sweep();
            if hierarchy.unified {
                let unusable = |error: io::Error| NoCgroup::Unusable(hierarchy.folder.clone(), error.to_string());
                hierarchy.pass_controllers_on(self.must_move).map_err(unusable)?;
            }
        }
        Ok(self)
    }

    /// The hierarchies that have these controllers, with only these.
    pub fn having(&self, wanted: &[Controller]) -> Vec<Hierarchy> {
        let mut hierarchies = self.hierarchies.clone();
        hierarchies.iter_mut().for_each(|it| it.controllers.retain(|controller| wanted.contains(controller)));
        hierarchies.retain(|it| !it.controllers.is_empty());
        hierarchies
    }
}

impl Hierarchy {
    fn is_writable(&self, file: &str) -> bool {
        let may_write = |path: &Path| rustix::fs::accessat(CWD, path, Access::WRITE_OK, AtFlags::EACCESS).is_ok();
        may_write(&self.folder) && may_write(&self.folder.join(file))
    }

    /// A warden holds the lock on its cgroup, and the kernel removes none that has a process.
    fn sweep(&self) {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(PREFIX)
                && let Ok(abandoned) = File::open(entry.path())
                && abandoned.try_lock().is_ok()
            {
                let _ = fs::remove_dir(entry.path());
            }
        }
    }

    fn pass_controllers_on(&self, must_move: bool) -> io::Result<()> {
        let enable = || switch(&self.folder, '+', &self.controllers);
        if !must_move {
            return enable();
        }
        let aside = self.folder.join(aside_name(std::process::id()));
        fs::create_dir(&aside)?;
        // A task may fork between the listing and the move.
        let mut tries = (0..8).map(|_| move_all(&self.folder, &aside).and_then(|()| enable()));
        tries.find(Result::is_ok).unwrap_or_else(enable).inspect_err(|_| move_back(&aside, &self.folder))
    }
}

/// Leaves Gauntlet's cgroup as it was found. The last process of a run calls it, once the process `gauntlet` has ended.
pub fn restore(gauntlet: u32) {
    let read = |file| fs::read_to_string(file).unwrap_or_default();
    for Hierarchy { folder: aside, .. } in own_cgroups(&read("/proc/self/cgroup"), &read("/proc/self/mountinfo")) {
        if let Some(home) = aside.parent().filter(|_| aside.ends_with(aside_name(gauntlet))) {
            let _ = switch(home, '-', &unified(home.into()).controllers);
            move_back(&aside, home);
        }
    }
}

fn aside_name(gauntlet: u32) -> String {
    format!("{PREFIX}runner-{gauntlet}")
}

fn move_back(aside: &Path, home: &Path) {
    // A process that is exiting cannot be moved, and is soon gone.
    for _ in 0..100 {
        if move_all(aside, home).is_err() || fs::remove_dir(aside).is_ok() {
            return;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn move_all(from: &Path, to: &Path) -> io::Result<()> {
    members(from).into_iter().try_for_each(|process| match fs::write(to.join("cgroup.procs"), process.to_string()) {
        Err(gone) if gone.raw_os_error() == Some(libc::ESRCH) => Ok(()),
        moved => moved,
    })
}

fn switch(folder: &Path, sign: char, controllers: &[Controller]) -> io::Result<()> {
    let words: String = controllers.iter().map(|controller| format!("{sign}{controller} ")).collect();
    fs::write(folder.join("cgroup.subtree_control"), words)
}

fn members(folder: &Path) -> Vec<u32> {
    fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default().lines().flat_map(str::parse).collect()
}

/// Whether it is this process, or one that this has started.
fn is_ours(process: u32) -> bool {
    let Ok(proc) = procfs::open(CWD, "/proc") else { return false };
    let mut lineage = std::iter::successors(Some(process), |child| procfs::parent(proc.as_fd(), *child));
    lineage.any(|ancestor| ancestor == std::process::id())
}

fn unified(folder: PathBuf) -> Hierarchy {
    let listed = fs::read_to_string(folder.join("cgroup.controllers")).unwrap_or_default();
    Hierarchy { folder, unified: true, controllers: known(listed.split_whitespace()) }
}

fn known<'a>(names: impl Iterator<Item = &'a str>) -> Vec<Controller> {
    names.filter_map(|name| Controller::ALL.iter().copied().find(|controller| controller.word() == name)).collect()
}

/// The folders of this process's cgroups, from its `cgroup` and `mountinfo` files.
fn own_cgroups(memberships: &str, mounts: &str) -> Vec<Hierarchy> {
    let hierarchy = |membership: &str| {
        let (names, path) = membership.split_once(':')?.1.split_once(':')?;
        let folder = mounts.lines().rev().find_map(|mount| {
            let (place, kind) = mount.split_once(" - ")?;
            let (place, kind): (Vec<_>, Vec<_>) = (place.split(' ').collect(), kind.split(' ').collect());
            let matches = match kind[..] {
                ["cgroup2", ..] => names.is_empty(),
                ["cgroup", _, options] => names.split(',').all(|name| options.split(',').any(|option| option == name)),
                _ => false,
            };
            // In a container the mount may start at the container's own cgroup.
            let within = Path::new(path).strip_prefix(place.get(3)?).ok().filter(|it| !it.starts_with(".."))?;
            matches.then_some(Path::new(place.get(4)?).join(within))
        })?;
        Some(Hierarchy { folder, unified: names.is_empty(), controllers: known(names.split(',')) })
    };
    memberships.lines().filter_map(hierarchy).collect()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::{Controller, own_cgroups};

    #[test]
    fn a_cgroup_is_found_only_where_a_mount_shows_it() {
        let mounts = "30 2 0:5 /pod /sys/fs/cgroup/cpu,cpuacct rw shared:3 - cgroup cgroup rw,cpu,cpuacct\n\
                      31 2 0:6 /other /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n\
                      32 2 0:7 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n";
        let found = own_cgroups("4:memory:/pod/a\n3:cpu,cpuacct:/pod/a\n2:pids:/\n0::/user/b:c\n", mounts);
        let found: Vec<_> = found.iter().map(|it| (it.folder.as_path(), it.unified, &it.controllers[..])).collect();
        let cpu = (Path::new("/sys/fs/cgroup/cpu,cpuacct/a"), false, &[Controller::Cpu][..]);
        assert_eq!(found, [cpu, (Path::new("/sys/fs/cgroup/unified/user/b:c"), true, &[])]);
        assert!(own_cgroups("0::/../outside\n", mounts).is_empty());
    }
}
