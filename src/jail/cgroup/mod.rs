//! A cgroup for each sandbox, where one can be had, so that the kernel holds its limits.
//!
//! Gauntlet finds the [`CgroupHome`] once for a run. Each warden makes a [`Cgroup`] there, starts init in it, and
//! removes it. Init sets the limits once the sandbox is built, so that building it does not count.

mod group;
mod home;

pub use group::{Cgroup, HeldLimits};
pub use home::{CgroupHome, Controller, Hierarchy, NoCgroup, restore};

/// What the name of each cgroup that Gauntlet makes starts with.
const PREFIX: &str = "gauntlet-sandbox-";
