//! Requests to the API server, within one namespace.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use http::{Method, StatusCode, header};
use reqwest::{RequestBuilder, Response};
use serde_json::Value;
use tokio::sync::Mutex;

use super::{config::KubeContext, error::ClusterError, login::ClusterLogin};
use crate::net;

const TIMEOUT: Duration = Duration::from_secs(15);

pub struct ClusterClient {
    context: KubeContext,
    pub namespace: String,
    /// Made when it is first needed, since a plugin can be slow and a run that is cached asks nothing.
    login: Mutex<Option<ClusterLogin>>,
}

/// What a request is about, under its namespace.
pub struct Resource<'a> {
    /// Completes "the cluster refuses to …".
    pub action: &'static str,
    pub path: &'a str,
    pub query: &'a [(&'a str, &'a str)],
}

impl ClusterClient {
    /// Reads the kubeconfig, and sends nothing. Without a `namespace` it is the context's.
    pub fn new(namespace: Option<String>) -> Result<Self, ClusterError> {
        let context = KubeContext::find()?;
        let namespace = namespace.or_else(|| context.namespace.clone()).unwrap_or_else(|| "default".into());
        let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        if !(1..=63).contains(&namespace.len()) || !namespace.bytes().all(is_allowed) {
            return Err(ClusterError::BadNamespace(namespace));
        }
        Ok(Self { context, namespace, login: Mutex::default() })
    }

    pub fn server(&self) -> &str {
        &self.context.cluster.entry.server
    }

    /// The answer's JSON. What may pass is tried again.
    pub(super) async fn call(
        &self,
        method: Method,
        to: Resource<'_>,
        body: Option<&Value>,
    ) -> Result<Value, ClusterError> {
        let kind = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let finish = |request: RequestBuilder| match body {
            Some(body) => request.timeout(TIMEOUT).header(header::CONTENT_TYPE, kind).body(body.to_string()),
            None => request.timeout(TIMEOUT),
        };
        let attempt = || async {
            let answer = self.send(method.clone(), &to, finish).await?;
            answer.json().await.map_err(|error| self.unreachable(error))
        };
        let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_max_times(3);
        attempt.retry(pauses).when(ClusterError::may_pass).await
    }

    pub(super) async fn send(
        &self,
        method: Method,
        to: &Resource<'_>,
        finish: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, ClusterError> {
        let ClusterLogin { http, server: mut url, .. } = self.login().await?;
        let group = if to.path.starts_with("jobs") { "apis/batch/v1" } else { "api/v1" };
        url.set_path(&format!(
            "{}/{group}/namespaces/{}/{}",
            url.path().trim_end_matches('/'),
            self.namespace,
            to.path
        ));
        url.query_pairs_mut().extend_pairs(to.query);
        let answer = finish(http.request(method.clone(), url)).send().await.map_err(|error| self.unreachable(error))?;
        let status = answer.status();
        tracing::trace!("{method} {}: {status}", to.path);
        if status.is_success() || status == StatusCode::SWITCHING_PROTOCOLS {
            return Ok(answer);
        }
        let body: Value = answer.json().await.unwrap_or_default();
        let message = body["message"].as_str().map_or_else(|| status.to_string(), str::to_owned);
        Err(ClusterError::Refused { action: to.action, status, message })
    }

    pub(super) fn unreachable(&self, error: reqwest::Error) -> ClusterError {
        ClusterError::Unreachable { server: self.server().into(), why: net::explain(&error.without_url()) }
    }

    async fn login(&self) -> Result<ClusterLogin, ClusterError> {
        let mut login = self.login.lock().await;
        match login.as_ref().filter(|login| login.is_fresh()) {
            Some(login) => Ok(login.clone()),
            None => Ok(login.insert(ClusterLogin::new(&self.context).await?).clone()),
        }
    }
}
