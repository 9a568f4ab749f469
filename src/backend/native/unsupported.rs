//! The native back end on a system other than Linux.

use std::sync::Arc;

use super::{BackendError, Host, Launcher};
use crate::model::Sandbox;

#[derive(Default)]
pub struct NativeHost {}

pub async fn prepare(_host: &Arc<Host>, _sandbox: &Arc<Sandbox>) -> Result<Arc<dyn Launcher>, BackendError> {
    Err(NativeError::NeedsLinux.into())
}

pub async fn try_out(_host: &Arc<Host>) -> Result<crate::record::SandboxReport, BackendError> {
    Err(NativeError::NeedsLinux.into())
}

pub async fn check(_host: &Arc<Host>) -> Result<String, BackendError> {
    Err(NativeError::NeedsLinux.into())
}

pub fn remove_abandoned(_cache_dir: &std::path::Path) {}

#[derive(Debug, thiserror::Error)]
pub enum NativeError {
    #[error("the native sandbox needs Linux: use `--backend openshell` or `--backend docker`")]
    NeedsLinux,
}

pub fn remove_unused_requirements(_cache_dir: &std::path::Path, _idle: std::time::Duration) -> std::io::Result<u64> {
    Ok(0)
}
