use std::{
    fs,
    io::{self, Write},
    path::Path,
};

/// Replaces `path` in one step, making its folder if need be, so that no reader ever sees half a file.
///
/// It does not wait for the disk. What the cache stores carries a checksum, so a power cut costs a miss.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let dir = path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let create = || {
        let mut builder = tempfile::Builder::new();
        // The umask decides, as it would for any other file.
        builder.prefix(".tmp-").permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666)).tempfile_in(dir)
    };
    let mut file = create().or_else(|_| fs::create_dir_all(dir).and_then(|()| create()))?;
    file.write_all(bytes)?;
    file.persist(path).map(drop).map_err(|failed| failed.error)
}
