//! Why a sandbox did not start, and what to do about it.

use std::{
    fmt::{self, Display},
    fs,
};

use serde::{Deserialize, Serialize};

use super::spec::HostFolder;

/// It crosses from one process to another, so what the system said is kept as text.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
pub enum JailError {
    #[error("the sandbox cannot {what}: {cause}{}", .remedy.as_ref().map_or(String::new(), |it| format!(". {it}")))]
    Step { what: String, cause: String, remedy: Option<String> },
    /// The folder cannot be mounted where it lies. A copy of it may do.
    #[error("{cause}")]
    Unmountable { folder: HostFolder, cause: Box<JailError> },
    #[error("the image has no user `{0:.64}` in its /etc/passwd: name one that it has, or a number")]
    UnknownUser(String),
    #[error("the image has no group `{0:.64}` in its /etc/group: name one that it has, or a number")]
    UnknownGroup(String),
    #[error(
        "this kernel offers no Landlock, so the policy's paths cannot be enforced. Use Linux 5.14 or later with \
         `landlock` in its `lsm=` boot option and, in a container, a seccomp profile that allows the landlock_* calls"
    )]
    NoLandlock,
    #[error("the kernel did not take all of the Landlock rules")]
    PartialLandlock,
    #[error("the kernel accepted the seccomp filter, but does not apply it")]
    SeccompIgnored,
    #[error("the agent's process died while it was being confined")]
    DiedWhileConfined,
    #[error("the sandbox cannot run `{program}`: {cause}{obstacle}")]
    Unrunnable { program: String, cause: String, obstacle: Obstacle },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Obstacle {
    /// `target` is what a link or a `#!` line names, where the program itself is there.
    Missing {
        target: Option<String>,
        in_image: bool,
    },
    Forbidden,
    TooLong,
    Unknown,
}

impl Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Missing { target: Some(target), .. } = self {
            write!(f, ". It leads to {target:?}, which the sandbox lacks")?;
        }
        f.write_str(match self {
            Self::Missing { in_image: false, .. } => {
                ". The sandbox has the source folder and the host's /usr, and nothing from a home folder or /opt. In \
                 place of a virtual environment, give it `requirements`"
            }
            Self::Missing { target: None, .. } => ". The image lacks it, or the loader that it names",
            Self::Forbidden => ". It must be executable, and the policy must let it be read",
            Self::TooLong => {
                ". One argument holds at most 128 KiB: without {{prompt}}, the prompt is on standard input"
            }
            Self::Missing { .. } | Self::Unknown => "",
        })
    }
}

pub type Result<T> = std::result::Result<T, JailError>;

pub trait Explain<T> {
    /// Says what could not be done: `what` completes "cannot …".
    fn cannot(self, what: impl Display) -> Result<T>;

    /// The same for a step that a kernel or a container may forbid, adding the likely cause and its remedy.
    fn forbidden(self, what: impl Display) -> Result<T>;

    /// The same where the remedy is known.
    fn needs(self, what: impl Display, remedy: &str) -> Result<T>;
}

impl<T, E: Display> Explain<T> for std::result::Result<T, E> {
    fn cannot(self, what: impl Display) -> Result<T> {
        self.map_err(|error| JailError::Step { what: what.to_string(), cause: error.to_string(), remedy: None })
    }

    fn forbidden(self, what: impl Display) -> Result<T> {
        self.or_else(|error| Err(error).needs(what, remedy()))
    }

    fn needs(self, what: impl Display, remedy: &str) -> Result<T> {
        self.map_err(|error| JailError::Step {
            what: what.to_string(),
            cause: error.to_string(),
            remedy: Some(remedy.into()),
        })
    }
}

impl JailError {
    pub fn unmountable(folder: HostFolder) -> impl Fn(Self) -> Self {
        move |cause| Self::Unmountable { folder, cause: Box::new(cause) }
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
