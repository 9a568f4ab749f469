//! HTTP to one registry: its scheme, logging in, and what its answers mean.

use std::sync::OnceLock;

use reqwest::{Method, Response, StatusCode, header, redirect::Policy};
use url::Url;

use super::{
    auth::RegistryLogin,
    transfer::{SILENCE, retry, small_body, unexpected},
};
use crate::{
    image::error::{INSECURE_VARIABLE, ImageError, RegistryError},
    net,
};

const MANIFESTS: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

pub struct RegistryClient {
    host: String,
    http: reqwest::Client,
    /// Known from the start unless the registry is allowed to speak plain HTTP.
    scheme: OnceLock<&'static str>,
    login: RegistryLogin,
}

impl RegistryClient {
    pub fn new(host: &str) -> Result<Self, ImageError> {
        let loopback = Url::parse(&format!("https://{host}")).is_ok_and(|url| net::is_loopback(&url));
        let listed =
            std::env::var(INSECURE_VARIABLE).is_ok_and(|hosts| hosts.split(',').any(|listed| listed.trim() == host));
        let https_only = !loopback && !listed;
        // Layers are usually served from elsewhere. reqwest takes the credentials off a request that leaves the host.
        let builder = net::client().redirect(Policy::limited(5)).https_only(https_only);
        let builder = if loopback { builder.no_proxy() } else { builder };
        let http = builder.connect_timeout(SILENCE / 4).read_timeout(SILENCE).build();
        Ok(Self {
            host: host.to_owned(),
            http: http.map_err(|error| RegistryError::NoClient(error.into()))?,
            scheme: if https_only { OnceLock::from("https") } else { OnceLock::new() },
            login: RegistryLogin::new(host),
        })
    }

    /// Fetches a manifest or a configuration.
    pub async fn document(&self, repository: &str, path: &str) -> Result<Vec<u8>, ImageError> {
        retry(|| async { small_body(self.send(Method::GET, repository, path, 0).await?).await }).await
    }

    /// Asks for `path` from the byte `from` on, and logs in if the registry wants that.
    pub async fn send(&self, method: Method, repository: &str, path: &str, from: u64) -> Result<Response, ImageError> {
        let mut headers = header::HeaderMap::new();
        headers.insert(header::ACCEPT, header::HeaderValue::from_static(MANIFESTS));
        if from > 0 {
            headers.insert(header::RANGE, format!("bytes={from}-").try_into().expect("digits make a header"));
        }
        headers.extend(self.login.known(repository).map(|proof| (header::AUTHORIZATION, proof)));
        let path = format!("{}/v2/{repository}/{path}", self.host);
        let mut answer = self.request(&method, &path, &headers).await?;
        // A challenge from where a redirect led is not the registry's, and gets no credentials.
        let is_ours = |url: &Url| {
            Url::parse(&format!("{}://{path}", url.scheme())).is_ok_and(|ours| ours.origin() == url.origin())
        };
        if answer.status() == StatusCode::UNAUTHORIZED
            && is_ours(answer.url())
            && let Some(proof) = self.login.answer(&self.http, repository, answer.headers()).await?
        {
            headers.insert(header::AUTHORIZATION, proof);
            answer = self.request(&method, &path, &headers).await?;
        }
        tracing::debug!("{method} {path}: {}", answer.status());
        match answer.status() {
            StatusCode::OK | StatusCode::PARTIAL_CONTENT => Ok(answer),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(self.login.refusal().await),
            StatusCode::NOT_FOUND => Err(RegistryError::NotFound.into()),
            _ => Err(unexpected("the registry", &answer)),
        }
    }

    async fn request(&self, method: &Method, path: &str, headers: &header::HeaderMap) -> Result<Response, ImageError> {
        let send = |scheme: &str| {
            self.http.request(method.clone(), format!("{scheme}://{path}")).headers(headers.clone()).send()
        };
        if let Some(scheme) = self.scheme.get() {
            return Ok(send(scheme).await?);
        }
        let (scheme, answer) = match send("https").await.map_err(ImageError::from) {
            Ok(answer) => ("https", answer),
            Err(error @ ImageError::Registry(RegistryError::Untrusted(_))) => return Err(error),
            Err(_) => ("http", send("http").await?),
        };
        self.scheme.get_or_init(|| scheme);
        Ok(answer)
    }
}
