//! Tests that need what a machine may lack.

/// Whether a test can go on. Without `what` it skips loudly on a laptop, and fails in CI.
#[must_use]
pub fn have(what: &str, present: bool) -> bool {
    if !present {
        assert!(std::env::var_os("CI").is_none(), "CI must have {what}");
        skip(what);
    }
    present
}

/// Says that the test is skipped for want of `what`, past the harness, which would swallow an `eprintln!`.
pub fn skip(what: &str) {
    let line = format!("SKIPPED {}: it needs {what}\n", std::thread::current().name().unwrap_or_default());
    std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes()).unwrap();
}

/// Like [`have`], for a program on `PATH`.
#[must_use]
pub fn have_program(name: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    have(name, std::env::split_paths(&path).any(|dir| dir.join(name).is_file()))
}
