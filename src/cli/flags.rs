//! The flags and variables that several commands share.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::EarlyExit;
use crate::{
    cache::{CacheShelf, Store},
    diagnostic::Problem,
    digest::Digest,
    environment::{user_folder, variable},
    model::{Keyword, Mode},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum OutputFormat {
    #[default]
    Text,
    Json,
}

/// Why a flag's value was refused. clap names the flag and the value.
#[derive(Debug, thiserror::Error)]
pub enum BadFlagValue {
    #[error("write a name, then `=`, then a value")]
    Pair,
    #[error("write a duration of up to a day, such as 90s or 5m")]
    Deadline,
    #[error("write it like 127.0.0.1:8787, [::1]:8787 or 8787")]
    Address,
}

#[derive(Debug, clap::Args)]
pub struct CacheDir {
    /// Where results, images and RAMPART are kept [default: ~/.cache/gauntlet]
    #[arg(long, env = "GAUNTLET_CACHE_DIR", value_name = "DIR", global = true)]
    cache_dir: Option<PathBuf>,
}

impl CacheDir {
    /// Absolute.
    pub fn path(&self) -> PathBuf {
        let user = user_folder("XDG_CACHE_HOME", ".cache");
        let dir = self.cache_dir.clone().or_else(|| Some(user?.join("gauntlet"))).unwrap_or_else(|| ".gauntlet".into());
        let dir = std::path::absolute(&dir).unwrap_or(dir);
        crate::redact::register_path(&dir, "[cache]");
        dir
    }

    /// Where the report of the last apply in the working folder is kept, for `gauntlet show`.
    pub fn last_report(&self) -> PathBuf {
        let here = std::env::current_dir().unwrap_or_default();
        Store::new(&self.path()).path(CacheShelf::Reports, Digest::of(here.as_os_str().as_encoded_bytes()))
    }
}

/// Lets clap read a [`Keyword`], and list its words in help and completions.
pub fn keyword<T: Keyword + Send + Sync>() -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(T::words()).try_map(|word| T::from_word(&word).ok_or("unknown value"))
}

/// `GAUNTLET_GATE`, which overrides every gate's mode.
pub fn gate_mode_override() -> Result<Option<Mode>, EarlyExit> {
    let Some(word) = variable("GAUNTLET_GATE").map(|word| word.to_lowercase()) else { return Ok(None) };
    let unknown = || Problem::new(format!("GAUNTLET_GATE is `{word}`, which is no mode")).suggest(&word, Mode::words());
    Ok(Some(Mode::from_word(&word).ok_or_else(unknown)?))
}
