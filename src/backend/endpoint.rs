use std::sync::Arc;

use super::{Error, Launcher};
use crate::model::Endpoint;

pub fn prepare(_endpoint: &Endpoint) -> Result<Arc<dyn Launcher>, Error> {
    unimplemented!()
}
