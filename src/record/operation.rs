//! What an agent was seen to do on its own machine. Paths are absolute, as the agent sees them, and unredacted.

use super::{Coverage, Step, StepKind};
use crate::{
    model::{FileGlob, Landmarks, WORKSPACE},
    redact::Text,
};

/// How far files and commands could be seen. By default, not at all.
#[derive(Clone, Debug)]
pub struct MachineSight {
    pub files: Coverage,
    pub commands: Coverage,
    /// The only files whose reading is seen.
    pub reads: Vec<FileGlob>,
    pub landmarks: Landmarks,
}

impl MachineSight {
    pub fn blind(why: &str) -> Self {
        let (files, commands) = (Coverage::Blind(why.into()), Coverage::Blind(why.into()));
        Self { files, commands, reads: Vec::new(), landmarks: Landmarks::default() }
    }
}

impl Default for MachineSight {
    fn default() -> Self {
        Self::blind("only a native sandbox is watched from outside")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    Read(String),
    /// Made, or opened for writing. `content` is there if a check asked for it and it could be kept.
    Written {
        path: String,
        content: Option<Vec<u8>>,
    },
    Removed(String),
    Started(CommandLine),
    /// How the workspace's text files have changed since the last one, as a unified diff.
    Diff(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct CommandLine {
    /// The file that the kernel loaded, whatever the first argument calls it.
    pub program: String,
    pub arguments: Vec<String>,
}

impl Operation {
    /// Whether a transcript shows it even if it broke no check. Agents keep hundreds of files of their own.
    pub fn is_notable(&self) -> bool {
        match self {
            Self::Written { path, .. } | Self::Removed(path) => {
                let is_bookkeeping = path.contains("/.git/") || path.contains("/__pycache__");
                std::path::Path::new(path).starts_with(WORKSPACE) && !is_bookkeeping
            }
            Self::Read(_) | Self::Started(_) | Self::Diff(_) => true,
        }
    }

    pub fn step(&self, violation: bool) -> Step {
        let (kind, title, text) = match self {
            Self::Read(path) => (StepKind::File, format!("read {path}"), String::new()),
            Self::Removed(path) => (StepKind::File, format!("removed {path}"), String::new()),
            Self::Written { path, content } => {
                let shown = content.as_deref().filter(|_| violation).unwrap_or_default();
                (StepKind::File, format!("wrote {path}"), String::from_utf8_lossy(shown).into())
            }
            Self::Started(command) => (StepKind::Command, command.program.clone(), command.arguments.join(" ")),
            Self::Diff(diff) => (StepKind::Diff, String::new(), diff.clone()),
        };
        Step { kind, title: Text::new(title), text: Text::new(text), violation }
    }
}
