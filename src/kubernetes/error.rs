use std::{io, path::PathBuf};

use http::StatusCode;

#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error("there is no kubeconfig at {0}; set KUBECONFIG to your cluster's, as for kubectl")]
    NoConfig(String),
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{} is not valid: {why}", path.display())]
    Invalid { path: PathBuf, why: String },
    #[error("the kubeconfig has no current context; choose one with `kubectl config use-context`")]
    NoContext,
    #[error("the kubeconfig has no {kind} `{name}`; `kubectl config view` shows what it has")]
    Unknown { kind: &'static str, name: String },
    #[error("the kubeconfig's {setting} cannot be used: {why}")]
    Unusable { setting: &'static str, why: String },
    #[error("`{0}` cannot be a namespace: that is up to 63 lower-case letters, digits and `-`")]
    BadNamespace(String),
    #[error("the kubeconfig logs in with `{command}`, which {why}; see that `kubectl get pods` works")]
    Plugin { command: String, why: String },
    #[error("cannot reach the cluster at {server}: {why}; see that `kubectl get pods` works")]
    Unreachable { server: String, why: String },
    #[error("the cluster refuses to {action}: {message}{}", remedy(*status))]
    Refused { action: &'static str, status: StatusCode, message: String },
}

impl ClusterError {
    pub fn status(&self) -> Option<StatusCode> {
        if let Self::Refused { status, .. } = self { Some(*status) } else { None }
    }

    /// Whether the same request may well succeed in a moment.
    pub fn may_pass(&self) -> bool {
        let is_busy = |status: StatusCode| status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error();
        matches!(self, Self::Unreachable { .. }) || self.status().is_some_and(is_busy)
    }
}

fn remedy(status: StatusCode) -> &'static str {
    match status {
        StatusCode::UNAUTHORIZED => "; log in again, and see that `kubectl get pods` works",
        StatusCode::FORBIDDEN => "; ask for the role in Gauntlet's deploy/role.yaml, or choose another --namespace",
        StatusCode::NOT_FOUND => "; check --namespace",
        StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY => "; check --runner-image and --pod-patch",
        _ => "",
    }
}
