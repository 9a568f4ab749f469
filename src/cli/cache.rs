//! `gauntlet cache`.

use std::{io, path::Path, time::Duration};

use bytesize::ByteSize;
use serde_json::json;

use super::{
    EarlyExit, Exit, console,
    flags::{CacheDir, OutputFormat},
};
use crate::{
    backend::native,
    cache::{CacheShelf, Item, Keys, Store},
    diagnostic::Problem,
    disk, image,
    record::Status,
    redact,
    report::words::count,
};

#[derive(Debug, clap::Args)]
pub struct CacheArgs {
    #[command(subcommand)]
    command: CacheCommand,
    #[command(flatten)]
    cache: CacheDir,
}

#[derive(Debug, clap::Subcommand)]
enum CacheCommand {
    /// List the results, most recently used first
    Ls {
        /// The format of standard output
        #[arg(short, long, value_enum, default_value_t)]
        output: OutputFormat,
    },
    /// Remove the results, images and installed requirements that have not been used lately
    Gc {
        /// How long a thing may go unused
        #[arg(long, value_name = "DURATION", default_value = "30d", value_parser = humantime::parse_duration)]
        older_than: Duration,
        /// Also remove the least recently used results, until the rest fit in this, such as 1GiB
        #[arg(long, value_name = "SIZE")]
        max_size: Option<ByteSize>,
    },
    /// Remove every result, and every image or set of requirements that no run is using; RAMPART stays installed
    Clear,
    /// Print the public half of GAUNTLET_CACHE_KEY, which can check a shared cache's entries and cannot forge one
    PublicKey,
}

pub fn run(args: CacheArgs) -> Result<Exit, EarlyExit> {
    let dir = args.cache.path();
    let text = match args.command {
        CacheCommand::Ls { output } => list(&dir, output),
        CacheCommand::Gc { older_than, max_size } => remove(&dir, older_than, max_size.map_or(u64::MAX, |size| size.0)),
        CacheCommand::Clear => remove(&dir, Duration::ZERO, 0),
        CacheCommand::PublicKey => Ok(Keys::from_env(true)?.public() + "\n"),
    };
    let failed = |error| {
        Problem::new(format!("cannot use the cache in `{}`: {error}", dir.display())).help("check its permissions")
    };
    console::print(&text.map_err(|error| EarlyExit::broken(failed(error)))?)?;
    Ok(Exit::Pass)
}

fn list(dir: &Path, output: OutputFormat) -> io::Result<String> {
    let (store, images) = (Store::new(dir), image::usage(dir)?);
    let (mut rows, mut text, mut bytes) = (Vec::new(), String::new(), 0);
    for item in store.items(CacheShelf::Results)? {
        let Some((key, entry)) = item.key.and_then(|key| Some((key, store.peek(key)?))) else { continue };
        let (node, created) = (redact::name(entry.node()), entry.created());
        let status = entry.into_outcome().map_or(Status::Pass, |outcome| outcome.status());
        text += &format!("{}  {status}  {created:.0}  {:>9}  {node}\n", key.short(), ByteSize(item.bytes).to_string());
        rows.push(json!({"key": key, "node": node, "status": status, "created": created, "bytes": item.bytes}));
        bytes += item.bytes;
    }
    bytes += store.items(CacheShelf::Histories)?.iter().map(|history| history.bytes).sum::<u64>();
    let (results, stored) = (count(rows.len(), "result"), count(images.images as usize, "image"));
    Ok(match output {
        OutputFormat::Text => format!(
            "{text}{results} ({}) and {stored} ({}) in {}\n",
            ByteSize(bytes),
            ByteSize(images.bytes),
            dir.display()
        ),
        OutputFormat::Json => {
            format!("{:#}\n", json!({"results": rows, "images": {"count": images.images, "bytes": images.bytes}}))
        }
    })
}

fn remove(dir: &Path, older_than: Duration, mut room: u64) -> io::Result<String> {
    let store = Store::new(dir);
    let (mut results, mut freed) = (0, image::collect_garbage(dir, older_than)?);
    store.sweep();
    native::remove_abandoned(dir);
    freed += native::remove_unused_requirements(dir, older_than)?;
    for shelf in CacheShelf::ALL {
        for Item { path, bytes, idle, .. } in store.items(shelf)?.into_iter().filter(|item| item.key.is_some()) {
            if idle < older_than && bytes <= room {
                room -= bytes;
                continue;
            }
            disk::remove(&path)?;
            (results, freed) = (results + usize::from(shelf == CacheShelf::Results), freed + bytes);
        }
    }
    Ok(format!("removed {} and freed {}\n", count(results, "result"), ByteSize(freed)))
}
