//! HTTP to one registry: its scheme, logging in, retries, and bounds on what it sends.

use std::{io, sync::OnceLock, time::Duration};

use reqwest::{Method, Response, StatusCode, header, redirect::Policy};
use url::Url;

use super::auth::Login;
use crate::{
    image::{Error, document},
    net,
};

const ATTEMPTS: u32 = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const SILENCE: Duration = Duration::from_secs(60);
const INSECURE: &str = "GAUNTLET_INSECURE_REGISTRIES";
const MANIFESTS: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

/// Why one attempt failed.
pub struct Failure {
    error: Error,
    /// The least time to wait before trying again, if that could help.
    retry_after: Option<Duration>,
}

impl Failure {
    pub fn passing(why: String) -> Self {
        Self { error: Error(why), retry_after: Some(Duration::ZERO) }
    }

    /// For an answer that is neither a success nor about who is asking.
    pub fn of_answer(who: &str, answer: &Response) -> Self {
        let status = answer.status();
        let asked = net::retry_after(answer.headers());
        let passing = status.is_server_error() || matches!(status.as_u16(), 408 | 429);
        Self {
            error: Error(format!("{who} answered {status}; try again later")),
            retry_after: passing.then(|| asked.unwrap_or_default()),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, retry_after: None }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Error::from(error).into()
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        // The URL of a redirect can be signed.
        let why = net::explain(&error.without_url());
        let remedy = if why.contains("certificate") {
            "if a private CA signed its certificate, name that CA's file in SSL_CERT_FILE".into()
        } else if why.contains("corrupt message") {
            format!("if it speaks plain HTTP, list it in {INSECURE}")
        } else {
            return Self::passing(format!("cannot reach the registry: {why}; check its name and your network"));
        };
        Error(format!("cannot trust the registry: {why}; {remedy}")).into()
    }
}

pub async fn retry<T, F: Future<Output = Result<T, Failure>>>(attempt: impl Fn() -> F) -> Result<T, Error> {
    let mut attempts = 1;
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(Failure { retry_after: Some(wait), .. }) if attempts < ATTEMPTS && wait <= LONGEST_WAIT => {
                tokio::time::sleep(wait.max(Duration::from_millis(125 << attempts))).await;
            }
            Err(failure) => return Err(failure.error),
        }
        attempts += 1;
    }
}

pub struct Client {
    host: String,
    http: reqwest::Client,
    /// Known from the start unless the registry is allowed to speak plain HTTP.
    scheme: OnceLock<&'static str>,
    login: Login,
}

impl Client {
    pub fn new(host: &str) -> Result<Self, Error> {
        let loopback = Url::parse(&format!("https://{host}")).is_ok_and(|url| net::is_loopback(&url));
        let listed = std::env::var(INSECURE).is_ok_and(|hosts| hosts.split(',').any(|listed| listed.trim() == host));
        let https_only = !loopback && !listed;
        // Layers are usually served from elsewhere. reqwest takes the credentials off a request that leaves the host.
        let builder = net::client().redirect(Policy::limited(5)).https_only(https_only);
        let builder = if loopback { builder.no_proxy() } else { builder };
        let http = builder.connect_timeout(SILENCE / 4).read_timeout(SILENCE).build();
        Ok(Self {
            host: host.to_owned(),
            http: http.map_err(|error| Error(format!("cannot set up HTTP: {}", net::explain(&error))))?,
            scheme: if https_only { OnceLock::from("https") } else { OnceLock::new() },
            login: Login::new(host),
        })
    }

    /// Fetches a manifest or a configuration.
    pub async fn document(&self, repository: &str, path: &str) -> Result<Vec<u8>, Error> {
        retry(|| async { small_body(self.send(Method::GET, repository, path, 0).await?).await }).await
    }

    /// Asks for `path` from the byte `from` on, and logs in if the registry wants that.
    pub async fn send(&self, method: Method, repository: &str, path: &str, from: u64) -> Result<Response, Failure> {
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
        match answer.status() {
            StatusCode::OK | StatusCode::PARTIAL_CONTENT => Ok(answer),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(self.login.refusal().await.into()),
            StatusCode::NOT_FOUND => {
                let remedy = "check the name and push it, or put `docker-daemon:` before the name of a local image";
                Err(Error(format!("the registry does not have it; {remedy}")).into())
            }
            _ => Err(Failure::of_answer("the registry", &answer)),
        }
    }

    async fn request(&self, method: &Method, path: &str, headers: &header::HeaderMap) -> reqwest::Result<Response> {
        let send = |scheme: &str| {
            self.http.request(method.clone(), format!("{scheme}://{path}")).headers(headers.clone()).send()
        };
        if let Some(scheme) = self.scheme.get() {
            return send(scheme).await;
        }
        let (scheme, answer) = match send("https").await {
            Ok(answer) => ("https", answer),
            Err(error) if net::explain(&error).contains("certificate") => return Err(error),
            Err(_) => ("http", send("http").await?),
        };
        self.scheme.get_or_init(|| scheme);
        Ok(answer)
    }
}

/// A body that is read into memory, so it is bounded in size and in time.
pub async fn small_body(answer: Response) -> Result<Vec<u8>, Failure> {
    let too_large = || Error("the registry sent a document that is larger than 4 MiB".into());
    let read = async { Ok(net::body_within(answer, document::SIZE as usize).await?.ok_or_else(too_large)?) };
    let late = |_| Failure::passing("the registry takes too long to answer; try again later".into());
    tokio::time::timeout(SILENCE, read).await.map_err(late)?
}
