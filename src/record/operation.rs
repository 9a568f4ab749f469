//! What an agent was seen to do on its own machine. Paths are absolute, as the agent sees them, and unredacted.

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
