//! The native back end on a system other than Linux.

use std::sync::Arc;

use super::{Error, Host, Launcher};
use crate::model::Sandbox;

#[derive(Default)]
pub struct Shared {}

pub async fn prepare(_host: &Arc<Host>, _sandbox: &Arc<Sandbox>) -> Result<Arc<dyn Launcher>, Error> {
    Err(needs_linux())
}

pub async fn check(_host: &Arc<Host>) -> Result<String, Error> {
    Err(needs_linux())
}

pub fn remove_abandoned(_cache_dir: &std::path::Path) {}

fn needs_linux() -> Error {
    Error("the native sandbox needs Linux: use `--backend openshell` or `--backend docker`".into())
}
