//! What every use of uv shares, whether it installs an agent's requirements or RAMPART.

use std::{env, fs, io, path::Path, time::Duration};

use tokio::process::Command;

use crate::record::{Notice, Notify};

/// uv with the user's settings, such as an index, and not those of any project.
pub fn command() -> Command {
    let mut uv = Command::new("uv");
    // An environment that happens to be active may be gone tomorrow.
    uv.current_dir("/").env_remove("VIRTUAL_ENV");
    // Like the rest of Gauntlet, trust what the system trusts.
    if env::var_os("UV_SYSTEM_CERTS").is_none() {
        uv.env("UV_SYSTEM_CERTS", "true");
    }
    uv
}

/// Waits for any other run that is installing `what` into `folder`. The kernel frees the lock of one that dies.
pub async fn lock(folder: &Path, what: &str, notify: &Notify) -> io::Result<fs::File> {
    folder.parent().map_or(Ok(()), fs::create_dir_all)?;
    let file = fs::File::create(folder.with_extension("lock"))?;
    let mut told = false;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(fs::TryLockError::Error(error)) => return Err(error),
            Err(fs::TryLockError::WouldBlock) if !std::mem::replace(&mut told, true) => {
                notify(Notice::info(format!("waiting for another run to install {what}")));
            }
            Err(fs::TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}
