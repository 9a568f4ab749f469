//! Gauntlet's own environment variables.

use std::{env, path::PathBuf};

/// One that is empty counts as unset, as CI services leave a missing secret. One that was read from a file loses its
/// line end.
pub fn variable(name: &str) -> Option<String> {
    Some(env::var_os(name)?.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
}

/// A folder of the XDG Base Directory Specification: the variable's if it is absolute, else `usual` in the home folder.
pub fn user_folder(name: &str, usual: &str) -> Option<PathBuf> {
    let chosen = env::var_os(name).map(PathBuf::from).filter(|folder| folder.is_absolute());
    chosen.or_else(|| Some(env::home_dir()?.join(usual)))
}
