//! What a `source` sandbox borrows from the host: its programs and libraries, and the parts of `/etc` that they need.

use std::{fs, io, os::unix::fs::symlink, path::Path};

use super::error::{Explain, Result};

/// Links into `/usr` on most systems.
const SYSTEM: &[&str] = &["usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32"];

/// Where projects are checked out and where package managers keep their registry tokens.
const HIDDEN: &[&str] = &["usr/src", "usr/etc", "usr/local/src", "usr/local/etc"];

/// None of these says anything about the host's users, network or keys.
const ETC: &[&str] = &[
    "alternatives",
    "ca-certificates/extracted",
    "crypto-policies",
    "fonts",
    "ld.so.cache",
    "mime.types",
    "pki/ca-trust",
    "pki/java",
    "pki/tls/cert.pem",
    "pki/tls/certs",
    "pki/tls/openssl.cnf",
    "protocols",
    "services",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
];

/// Entries of `/etc` whose names end in a version or an architecture.
const ETC_PREFIXES: &[&str] = &["java", "ld-musl-", "python3."];

/// Mounts them all under `root`. The caller makes them read-only.
pub fn mount_under(root: &Path, empty: &Path) -> Result<()> {
    for name in SYSTEM {
        let (from, to) = (Path::new("/").join(name), root.join(name));
        match fs::read_link(&from) {
            Ok(target) => symlink(target, to),
            Err(_) => bind(&from, &to),
        }
        .cannot(format_args!("mount the host's /{name}"))?;
    }
    for name in HIDDEN.iter().filter(|name| fs::symlink_metadata(root.join(name)).is_ok_and(|entry| entry.is_dir())) {
        rustix::mount::mount_bind(empty, root.join(name)).cannot(format_args!("hide the host's /{name}"))?;
    }

    let listed = fs::read_dir("/etc").into_iter().flatten().flatten().flat_map(|entry| entry.file_name().into_string());
    let versioned = listed.filter(|name| ETC_PREFIXES.iter().any(|prefix| name.starts_with(prefix)));
    for name in ETC.iter().map(ToString::to_string).chain(versioned) {
        bind(&Path::new("/etc").join(&name), &root.join("etc").join(&name))
            .cannot(format_args!("mount the host's /etc/{name}"))?;
    }
    Ok(())
}

/// Mounts a file or a folder on a new one of its kind, if the host has it.
pub fn bind(from: &Path, to: &Path) -> io::Result<()> {
    let Ok(metadata) = fs::metadata(from) else { return Ok(()) };
    if metadata.is_dir() {
        fs::create_dir_all(to)?;
    } else {
        to.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::File::create(to)?;
    }
    Ok(rustix::mount::mount_bind_recursive(from, to)?)
}
