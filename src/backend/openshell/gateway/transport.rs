//! Authenticated gRPC calls to one gateway, whatever its generation.

use std::{fs, time::Duration};

use futures::Stream;
use prost::Message;
use tonic::{
    Code, Request, Status, Streaming,
    client::Grpc,
    transport::{Certificate, Channel, ClientTlsConfig, Identity},
};
use tonic_prost::ProstCodec;

use super::{login::Login, settings::Settings};
use crate::{backend::openshell::Error, net};

/// For an answer, or for the start of a stream.
const PATIENCE: Duration = Duration::from_secs(60);
/// A gateway that vanishes without closing the connection shows by not answering pings.
const PING: Duration = Duration::from_secs(20);

pub struct Transport {
    channel: Channel,
    login: Option<Login>,
}

impl Transport {
    /// Connects at the first call, and again after the connection is lost.
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        let login = login(settings)?;
        let unusable = |error: &dyn std::error::Error| {
            Error(format!("cannot use the gateway {}: {}; register it again", settings.url, net::explain(error)))
        };
        let mut endpoint = Channel::from_shared(settings.url.to_string())
            .map_err(|error| unusable(&error))?
            .connect_timeout(Duration::from_secs(10))
            .timeout(PATIENCE)
            .http2_keep_alive_interval(PING)
            .keep_alive_timeout(PING)
            // An agent that floods one stream must not use up the window that they all share.
            .initial_stream_window_size(1 << 20)
            .initial_connection_window_size(1 << 28);
        if settings.url.scheme() == "https" {
            net::tls_provider();
            let tls = tls(settings).map_err(|error| unusable(&error))?;
            endpoint = endpoint.tls_config(tls).map_err(|error| unusable(&error))?;
        }
        Ok(Self { channel: endpoint.connect_lazy(), login })
    }

    pub async fn call<R: Message + Default + 'static>(
        &self,
        method: &str,
        request: impl Message + 'static,
    ) -> Result<R, Status> {
        let answer = async { self.receive(method, request).await?.message().await };
        let answer =
            tokio::time::timeout(PATIENCE, answer).await.map_err(|_| Status::deadline_exceeded("no answer"))?;
        answer?.ok_or_else(|| Status::internal("an empty answer"))
    }

    pub async fn receive<R: Message + Default + 'static>(
        &self,
        method: &str,
        request: impl Message + 'static,
    ) -> Result<Streaming<R>, Status> {
        self.exchange(method, futures::stream::iter([request])).await
    }

    /// On the wire, every kind of call is a pair of streams.
    pub async fn exchange<R: Message + Default + 'static>(
        &self,
        method: &str,
        requests: impl Stream<Item = impl Message + 'static> + Send + 'static,
    ) -> Result<Streaming<R>, Status> {
        let mut request = Request::new(requests);
        if let Some(login) = &self.login {
            let token = login.token().await.map_err(|error| Status::unauthenticated(error.0))?;
            let bearer = format!("Bearer {token}")
                .parse()
                .map_err(|_| Status::unauthenticated("the stored token is damaged"))?;
            request.metadata_mut().insert("authorization", bearer);
        }
        let path = format!("/openshell.v1.OpenShell/{method}").parse().expect("a method's name is a path");
        let mut grpc = Grpc::new(self.channel.clone());
        grpc.ready().await.map_err(|error| Status::unavailable(net::explain(&error)))?;
        Ok(grpc.streaming(request, path, ProstCodec::default()).await?.into_inner())
    }
}

fn login(settings: &Settings) -> Result<Option<Login>, Error> {
    let Some(registered) = &settings.registered else { return Ok(None) };
    let name = &registered.name;
    match (registered.auth_mode.as_deref(), settings.file("oidc_token.json")) {
        (Some("oidc"), _) if settings.url.scheme() == "http" && !settings.is_loopback() => {
            Err(Error(format!("the gateway `{name}` would get your token unencrypted; register it with an https URL")))
        }
        (Some("oidc"), Some(path)) => Ok(Some(Login::new(path))),
        (Some("oidc"), None) => {
            Err(Error(format!("you are not logged in to the gateway `{name}`; run `openshell gateway login {name}`")))
        }
        (None | Some("mtls" | "plaintext"), _) => Ok(None),
        (Some(mode), _) => Err(Error(format!(
            "the gateway `{name}` authenticates with `{mode}`, which Gauntlet cannot do; register it with mTLS or OIDC"
        ))),
    }
}

/// The gateway's own CA if the CLI has one, else the host's roots.
fn tls(settings: &Settings) -> std::io::Result<ClientTlsConfig> {
    let read = |name: &str| settings.file(&format!("mtls/{name}")).map(fs::read).transpose();
    let mut tls = ClientTlsConfig::new().domain_name(net::host(&settings.url)).timeout(PING);
    if let (Some(certificate), Some(key)) = (read("tls.crt")?, read("tls.key")?) {
        tls = tls.identity(Identity::from_pem(certificate, key));
    }
    Ok(match read("ca.crt")? {
        Some(authority) => tls.ca_certificate(Certificate::from_pem(authority)),
        None => tls.trust_anchors(net::roots().roots),
    })
}

/// A failed call's cause, then the remedy.
pub fn explain(status: &Status) -> String {
    let cause = std::error::Error::source(status).map(net::explain);
    let remedy = match status.code() {
        Code::Unauthenticated => "run `openshell gateway login`, or register the gateway again",
        Code::PermissionDenied => "ask its administrator for access to the workspace",
        Code::InvalidArgument | Code::FailedPrecondition => "change the sandbox or its policy to suit",
        Code::ResourceExhausted => "lower `capacity=` on the sandbox's `gateway` line",
        _ => "check with `openshell status` that it is up and that its certificates are current",
    };
    let cause = cause.unwrap_or_else(|| format!("{} ({:?})", status.message(), status.code()));
    format!("{cause}; {remedy}")
}
