//! The cgroup of one sandbox.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
    path::PathBuf,
};

use rustix::event::EventfdFlags;
use serde::{Deserialize, Serialize};

use super::{Controller, Hierarchy, PREFIX};
use crate::{
    digest::random_hex,
    jail::{Quotas, procfs, watchdog::Excess},
};

/// What init may come to need for itself, since it shares the cgroup.
const INIT_BYTES: u64 = 32 << 20;

/// The kernel's default period, over which processor time is shared out.
const PERIOD_MICROS: f64 = 100_000.0;

/// The most that `pids.max` takes.
const MOST_PIDS: u32 = 1 << 22;

/// Which limits a cgroup holds.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct HeldLimits {
    pub memory: bool,
    pub processes: bool,
    pub cpus: bool,
}

/// The warden opens every file, since init becomes a user who could not.
#[derive(Default)]
pub struct Cgroup {
    folders: Vec<CgroupFolder>,
    /// In version 1 init has to join by these.
    tasks: Vec<File>,
    /// What is in use, then the limits on it.
    memory: Option<(File, Vec<File>)>,
    pids: Option<File>,
    cpu: Option<File>,
    /// Version 1 kills one process when memory runs out, and rings this. Version 2 kills them all.
    alarm: Option<OwnedFd>,
}

struct CgroupFolder {
    path: PathBuf,
    /// Its lock tells other runs that the cgroup is in use.
    handle: File,
    unified: bool,
}

impl Cgroup {
    pub fn create(hierarchies: &[Hierarchy]) -> io::Result<Self> {
        let mut cgroup = Self::default();
        match hierarchies.iter().try_for_each(|hierarchy| cgroup.add(hierarchy)) {
            Ok(()) => Ok(cgroup),
            Err(error) => {
                cgroup.remove();
                Err(error)
            }
        }
    }

    fn add(&mut self, hierarchy: &Hierarchy) -> io::Result<()> {
        // Another run may sweep it away before it is locked.
        let folder = CgroupFolder::create(hierarchy).or_else(|_| CgroupFolder::create(hierarchy))?;
        let path = folder.path.clone();
        self.folders.push(folder);
        let read = |name: &str| File::open(path.join(name));
        let write = |name: &str| File::options().write(true).open(path.join(name));
        if !hierarchy.unified {
            self.tasks.push(write("tasks")?);
        }
        for controller in &hierarchy.controllers {
            match (controller, hierarchy.unified) {
                (Controller::Memory, true) => {
                    write("memory.oom.group")?.write_all(b"1")?;
                    // It is missing where swap is not counted. The watchdog still counts it.
                    write("memory.swap.max").map_or(Ok(()), |mut swap| swap.write_all(b"0"))?;
                    self.memory = Some((read("memory.current")?, vec![write("memory.max")?]));
                }
                (Controller::Memory, false) => {
                    let alarm = rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
                    let subject = read("memory.oom_control")?;
                    let request = format!("{} {}", alarm.as_raw_fd(), subject.as_raw_fd());
                    write("cgroup.event_control")?.write_all(request.as_bytes())?;
                    let mut limits = vec![write("memory.limit_in_bytes")?];
                    limits.extend(write("memory.memsw.limit_in_bytes"));
                    (self.memory, self.alarm) = (Some((read("memory.usage_in_bytes")?, limits)), Some(alarm));
                }
                (Controller::Pids, _) => self.pids = Some(write("pids.max")?),
                (Controller::Cpu, true) => self.cpu = Some(write("cpu.max")?),
                (Controller::Cpu, false) => self.cpu = Some(write("cpu.cfs_quota_us")?),
            }
        }
        Ok(())
    }

    /// Where init must be started, in version 2. Moving a process there afterwards would take some 10 ms.
    pub fn birthplace(&self) -> Option<BorrowedFd<'_>> {
        self.folders.iter().find(|folder| folder.unified).map(|folder| folder.handle.as_fd())
    }

    /// Init calls it first of all.
    pub fn join(&self) -> io::Result<()> {
        self.tasks.iter().try_for_each(|mut tasks| tasks.write_all(b"0"))
    }

    /// Init calls it last before it forks the agent, which so inherits none of the files.
    pub fn hold(self, limits: &Quotas) -> io::Result<HeldLimits> {
        let held =
            HeldLimits { memory: self.memory.is_some(), processes: self.pids.is_some(), cpus: self.cpu.is_some() };
        if let Some((mut used, files)) = self.memory {
            let mut text = String::new();
            used.read_to_string(&mut text)?;
            let used: u64 = text.trim().parse().map_err(io::Error::other)?;
            // The kernel charges what the agent writes to its memory too.
            let most = [limits.memory, limits.disk, INIT_BYTES].into_iter().fold(used, u64::saturating_add);
            files.iter().try_for_each(|mut file| file.write_all(most.min(1 << 62).to_string().as_bytes()))?;
        }
        if let Some(mut pids) = self.pids {
            // One for init. The agent's process forks once to find out whether it is the host's root.
            pids.write_all((limits.processes.clamp(2, MOST_PIDS - 1) + 1).to_string().as_bytes())?;
        }
        if let Some((mut file, cpus)) = self.cpu.zip(limits.cpus) {
            match file.write_all(format!("{:.0}", cpus * PERIOD_MICROS).as_bytes()) {
                // Version 1 refuses a share above that of an enclosing cgroup, which then holds the sandbox to less.
                Err(error) if error.kind() == io::ErrorKind::InvalidInput && !self.tasks.is_empty() => {}
                written => written?,
            }
        }
        Ok(held)
    }

    /// Becomes readable when the sandbox must be ended for want of memory.
    pub fn alarm(&self) -> Option<BorrowedFd<'_>> {
        self.alarm.as_ref().map(AsFd::as_fd)
    }

    /// How the sandbox ended, if memory ran out.
    pub fn obituary(&self, limits: &Quotas) -> Option<String> {
        let number = |file: &str, name: &str| {
            let text = self.folders.iter().find_map(|folder| procfs::read(&folder.handle, file).ok())?;
            text.lines().find_map(|line| line.strip_prefix(name)?.parse::<u64>().ok())
        };
        self.memory.as_ref()?;
        let own_doing = match &self.alarm {
            Some(alarm) => {
                rustix::io::read(alarm, &mut [0; 8]).ok()?;
                number("memory.max_usage_in_bytes", "")? > limits.memory
            }
            None => {
                number("memory.events", "oom_kill ").filter(|killed| *killed > 0)?;
                number("memory.events", "oom ")? > 0
            }
        };
        let starved = "was killed, because this machine or container ran out of memory: lower -j or `workers`";
        Some(if own_doing { Excess::Memory(limits.memory).to_string() } else { starved.into() })
    }

    /// What cannot be removed now is left to the next run.
    pub fn remove(self) {
        self.folders.iter().for_each(|folder| drop(fs::remove_dir(&folder.path)));
    }
}

impl CgroupFolder {
    fn create(hierarchy: &Hierarchy) -> io::Result<Self> {
        let path = hierarchy.folder.join(format!("{PREFIX}{}", random_hex(8)));
        fs::create_dir(&path)?;
        let handle = File::open(&path)?;
        handle.try_lock()?;
        fs::metadata(&path)?;
        Ok(Self { path, handle, unified: hierarchy.unified })
    }
}
