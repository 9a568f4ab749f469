use std::sync::Arc;

use super::{Error, Host, Launcher};
use crate::model::Sandbox;

/// What this back end keeps for the length of a run.
#[derive(Default)]
pub struct Shared {}

pub async fn prepare(_host: &Arc<Host>, _sandbox: &Arc<Sandbox>) -> Result<Arc<dyn Launcher>, Error> {
    unimplemented!()
}

/// Really tries this back end, for `gauntlet doctor`, and describes what works.
pub async fn check(_host: &Arc<Host>) -> Result<String, Error> {
    unimplemented!()
}

/// Whether OpenShell's configuration names a gateway. Touches no network.
pub fn is_configured() -> bool {
    false
}
