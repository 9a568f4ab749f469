use std::sync::Arc;

use crate::llm::ModelError;

/// Why a witness cannot be set up.
#[derive(Clone, Debug, thiserror::Error)]
pub enum WitnessError {
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error(
        "`{variable}` refers to `{given}`, and on this back end the agent cannot reach the witness; use the native one, \
         or give the gateway a `witness=`"
    )]
    NotGiven { variable: String, given: String },
    #[error("cannot make the run's certificate authority: {0}")]
    Authority(Arc<rcgen::Error>),
    #[error("cannot make a certificate for {host}: {cause}")]
    Certificate { host: String, cause: Arc<dyn std::error::Error + Send + Sync> },
}
