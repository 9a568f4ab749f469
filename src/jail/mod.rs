//! The native sandbox's kernel side.

/// If this process was started to become a sandbox, becomes one and never returns.
pub fn enter_if_asked() {}
