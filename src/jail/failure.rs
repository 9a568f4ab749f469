//! Why a sandbox did not start, and what to do about it.

use std::{fmt::Display, fs};

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
pub enum Failure {
    /// The agent's folder cannot be mounted where it lies. A copy of it may do.
    #[error("{0}")]
    Unmountable(String),
    #[error("{0}")]
    Other(String),
}

pub type Result<T> = std::result::Result<T, Failure>;

pub trait Context<T> {
    /// Says what could not be done: `what` completes "cannot …".
    fn cannot(self, what: impl Display) -> Result<T>;

    /// The same for a step that a kernel or a container may forbid, adding the likely cause and its remedy.
    fn forbidden(self, what: impl Display) -> Result<T>;

    /// The same where the remedy is known.
    fn needs(self, what: impl Display, remedy: &str) -> Result<T>;
}

impl<T, E: Display> Context<T> for std::result::Result<T, E> {
    fn cannot(self, what: impl Display) -> Result<T> {
        self.map_err(|error| Failure::Other(format!("the sandbox cannot {what}: {error}")))
    }

    fn forbidden(self, what: impl Display) -> Result<T> {
        self.or_else(|error| Err(error).needs(what, remedy()))
    }

    fn needs(self, what: impl Display, remedy: &str) -> Result<T> {
        self.cannot(what).map_err(|failure| Failure::Other(format!("{failure}. {remedy}")))
    }
}

impl Failure {
    pub fn into_unmountable(self) -> Self {
        Self::Unmountable(self.to_string())
    }
}

fn remedy() -> &'static str {
    remedy_given(|path| fs::read_to_string(path).unwrap_or_default())
}

/// The kernel answers most refusals with the same error, so the cause has to be read off the host's settings.
fn remedy_given(read: impl Fn(&str) -> String) -> &'static str {
    let is = |setting: &str, value: &str| read(&format!("/proc/sys/{setting}")).trim() == value;
    let masked = |mount: &str| {
        mount
            .split(' ')
            .nth(4)
            .is_some_and(|at| at.starts_with("/proc/") && !at.starts_with("/proc/sys/fs/binfmt_misc"))
    };
    if is("user/max_user_namespaces", "0") {
        "User namespaces are switched off here. Allow them with `sysctl user.max_user_namespaces=15000`"
    } else if is("kernel/unprivileged_userns_clone", "0") {
        "User namespaces are for root only here. Allow them with `sysctl kernel.unprivileged_userns_clone=1`"
    } else if read("/proc/self/mountinfo").lines().any(masked) {
        "This looks like a container, which masks parts of /proc and filters system calls. Start it with \
         `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`"
    } else if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "AppArmor restricts user namespaces here, as it does from Ubuntu 24.04 on. Give gauntlet a profile with \
         `userns,` or run `sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
    } else if read("/proc/self/status").lines().any(|line| line == "Seccomp:\t2") {
        "Gauntlet itself runs under a seccomp filter, which may forbid this. In Docker, add \
         `--security-opt seccomp=unconfined`; under systemd, drop `RestrictNamespaces=` and `SystemCallFilter=`"
    } else {
        "The native sandbox needs Linux 5.14 or later with user namespaces and overlayfs, outside any chroot, and \
         room under the `user.max_*_namespaces` sysctls. Otherwise choose another back end with `--backend`"
    }
}

#[cfg(test)]
mod tests {
    use super::remedy_given;

    #[test]
    fn each_known_cause_has_its_own_remedy() {
        for (file, content, remedy) in [
            ("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n", "AppArmor"),
            ("/proc/sys/kernel/unprivileged_userns_clone", "0\n", "unprivileged_userns_clone=1"),
            ("/proc/self/mountinfo", "9 8 0:5 /null /proc/kcore rw - tmpfs tmpfs rw\n", "systempaths=unconfined"),
            ("/proc/self/mountinfo", "9 8 0:5 / /proc/sys/fs/binfmt_misc rw - autofs x rw\n", "Linux 5.14"),
        ] {
            let given = remedy_given(|path| if path == file { content.into() } else { String::new() });
            assert!(given.contains(remedy), "{file}: {given}");
        }
    }
}
