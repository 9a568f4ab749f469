//! From a kubeconfig's entries to an HTTP client that the API server accepts.

use std::{process::Stdio, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, HeaderValue, header};
use jiff::{SignedDuration, Timestamp};
use reqwest::{Certificate, Identity, Proxy};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::{
    config::{KubeContext, LoginPlugin},
    error::ClusterError,
};
use crate::{net, redact};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A token in a file is replaced from time to time, and one that expires is renewed this much earlier.
const MARGIN: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone)]
pub struct ClusterLogin {
    pub http: reqwest::Client,
    pub server: Url,
    renew_at: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClusterCredential {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

impl ClusterLogin {
    pub async fn new(context: &KubeContext) -> Result<Self, ClusterError> {
        let (cluster, user) = (&context.cluster.entry, &context.user.entry);
        let (data, file) = (&cluster.certificate_authority_data, &cluster.certificate_authority);
        let authority = context.cluster.content("certificate authority", data, file)?;
        let credential = match &user.exec {
            Some(plugin) => ask(plugin, context, authority.as_deref()).await?,
            None => stored(context)?,
        };

        let mut server = net::web_url(&cluster.server).ok_or_else(|| unusable("server", "it is no https URL"))?;
        // Only HTTP/1 can turn into the WebSocket that leads to a pod.
        let mut builder = net::client().http1_only().connect_timeout(CONNECT_TIMEOUT);
        builder = match &cluster.proxy_url {
            Some(proxy) => builder.proxy(Proxy::all(proxy).map_err(|_| unusable("proxy-url", "it is no URL"))?),
            None if net::is_loopback(&server) => builder.no_proxy(),
            None => builder,
        };
        if cluster.insecure_skip_tls_verify {
            builder = builder.tls_danger_accept_invalid_certs(true);
        } else if let Some(pem) = authority {
            let roots = Certificate::from_pem_bundle(&pem).map_err(|error| unusable("certificate authority", error))?;
            builder = builder.tls_certs_only(roots);
        }
        if let Some(name) = &cluster.tls_server_name {
            let addresses = server.socket_addrs(|| None).map_err(|error| unusable("server", error))?;
            server.set_host(Some(name)).map_err(|error| unusable("tls-server-name", error))?;
            builder = builder.resolve_to_addrs(name, &addresses);
        }
        if let Some((certificate, key)) = credential.client_certificate_data.zip(credential.client_key_data) {
            let identity = Identity::from_pem(format!("{certificate}\n{key}").as_bytes());
            builder = builder.identity(identity.map_err(|error| unusable("client certificate", net::explain(&error)))?);
        }

        let mut headers = HeaderMap::new();
        let value = |text: &str| HeaderValue::try_from(text).map_err(|error| unusable("user", error));
        if let Some(token) = credential.token.as_deref().map(str::trim).filter(|token| !token.is_empty()) {
            redact::register_secret(token);
            let mut bearer = value(&format!("Bearer {token}"))?;
            bearer.set_sensitive(true);
            headers.insert(header::AUTHORIZATION, bearer);
        }
        let groups = user.impersonated_groups.iter().flatten().map(|group| ("impersonate-group", group));
        for (name, text) in user.impersonated.iter().map(|user| ("impersonate-user", user)).chain(groups) {
            headers.append(name, value(text)?);
        }
        let http = builder.default_headers(headers).build().map_err(|error| unusable("user", net::explain(&error)))?;
        let renew_at = credential.expiration_timestamp.and_then(|at| at.checked_sub(MARGIN).ok());
        Ok(Self { http, server, renew_at })
    }

    pub fn is_fresh(&self) -> bool {
        self.renew_at.is_none_or(|at| Timestamp::now() < at)
    }
}

fn unusable(setting: &'static str, why: impl ToString) -> ClusterError {
    ClusterError::Unusable { setting, why: why.to_string() }
}

fn stored(context: &KubeContext) -> Result<ClusterCredential, ClusterError> {
    let user = &context.user.entry;
    if user.auth_provider.is_some() {
        return Err(unusable("auth-provider", "Kubernetes has replaced these with `exec` plugins; set one up"));
    }
    let text = |setting, data, file| {
        let bytes = context.user.content(setting, data, file)?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    };
    let filed = text("token", &None, &user.token_file)?;
    Ok(ClusterCredential {
        expiration_timestamp: filed.as_ref().map(|_| Timestamp::now() + MARGIN * 2),
        token: filed.or_else(|| user.token.clone()),
        client_certificate_data: text("client certificate", &user.client_certificate_data, &user.client_certificate)?,
        client_key_data: text("client key", &user.client_key_data, &user.client_key)?,
    })
}

async fn ask(
    plugin: &LoginPlugin,
    context: &KubeContext,
    authority: Option<&[u8]>,
) -> Result<ClusterCredential, ClusterError> {
    #[derive(Deserialize)]
    struct PluginAnswer {
        status: ClusterCredential,
    }
    let failed = |why: String| ClusterError::Plugin { command: plugin.command.clone(), why };
    let mut question =
        json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": false}});
    if plugin.provide_cluster_info {
        let authority = authority.map(|pem| BASE64_STANDARD.encode(pem));
        let server = &context.cluster.entry.server;
        question["spec"]["cluster"] = json!({"server": server, "certificate-authority-data": authority});
    }
    let is_path = plugin.command.contains('/');
    let program = if is_path { context.user.dir.join(&plugin.command) } else { plugin.command.clone().into() };
    let mut command = tokio::process::Command::new(program);
    command.args(plugin.args.iter().flatten()).envs(plugin.env.iter().flatten().map(|it| (&it.name, &it.value)));
    command.env("KUBERNETES_EXEC_INFO", question.to_string()).stdin(Stdio::null()).kill_on_drop(true);
    let output = command.output().await.map_err(|error| failed(format!("cannot be run: {error}")))?;
    if !output.status.success() {
        let said = redact::last_lines(&String::from_utf8_lossy(&output.stderr), 5).join(" ");
        return Err(failed(format!("failed: {said}")));
    }
    let answer = serde_json::from_slice::<PluginAnswer>(&output.stdout);
    Ok(answer.map_err(|_| failed("printed no ExecCredential".into()))?.status)
}
