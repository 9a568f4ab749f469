//! What is slow to install, and is kept between test runs.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use super::succeeds;

/// A folder that outlasts the test run.
pub fn kept(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// A [`kept`] folder that a shell script has filled. It runs again only if it has changed or did not finish.
pub fn install_once(name: &str, script: &str) -> PathBuf {
    let lock = fs::File::create(kept(&format!("{name}.lock"))).unwrap();
    lock.lock().unwrap();
    let dir = kept(name);
    let done = dir.join("installed-by.sh");
    if !fs::read_to_string(&done).is_ok_and(|ran| ran == script) {
        if dir.exists() {
            fs::remove_dir_all(&dir).unwrap();
        }
        fs::create_dir(&dir).unwrap();
        succeeds(Command::new("sh").args(["-ec", script]).current_dir(&dir));
        fs::write(done, script).unwrap();
    }
    dir
}
