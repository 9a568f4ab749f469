//! Why a sandbox did not start, and what to do about it.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::{remedy, spec::HostFolder};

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
        self.or_else(|error| Err(error).needs(what, &remedy::for_this_host()))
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
