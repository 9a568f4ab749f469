//! Authenticated gRPC calls to one gateway, whatever its generation.

use std::{fs, sync::Arc, time::Duration};

use futures::Stream;
use prost::Message;
use tonic::{
    Request, Status, Streaming,
    client::Grpc,
    transport::{Certificate, Channel, ClientTlsConfig, Identity},
};
use tonic_prost::ProstCodec;

use super::{login::OidcLogin, settings::GatewaySettings};
use crate::{backend::openshell::OpenShellError, net};

/// For an answer, or for the start of a stream.
const PATIENCE: Duration = Duration::from_secs(60);
/// A gateway that vanishes without closing the connection shows by not answering pings.
const PING: Duration = Duration::from_secs(20);

pub struct GrpcTransport {
    channel: Channel,
    login: Option<OidcLogin>,
}

impl GrpcTransport {
    /// Connects at the first call, and again after the connection is lost.
    pub fn new(settings: &GatewaySettings) -> Result<Self, OpenShellError> {
        let login = login(settings)?;
        let unusable = |cause| OpenShellError::Unusable { url: settings.url.clone(), cause };
        let mut endpoint = Channel::from_shared(settings.url.to_string())
            .map_err(|error| unusable(Arc::new(error)))?
            .connect_timeout(Duration::from_secs(10))
            .timeout(PATIENCE)
            .http2_keep_alive_interval(PING)
            .keep_alive_timeout(PING)
            // An agent that floods one stream must not use up the window that they all share.
            .initial_stream_window_size(1 << 20)
            .initial_connection_window_size(1 << 28);
        if settings.url.scheme() == "https" {
            net::tls_provider();
            let tls = tls(settings).map_err(|error| unusable(Arc::new(error)))?;
            endpoint = endpoint.tls_config(tls).map_err(|error| unusable(Arc::new(error)))?;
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
            let token = login.token().await.map_err(|error| Status::unauthenticated(error.to_string()))?;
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

fn login(settings: &GatewaySettings) -> Result<Option<OidcLogin>, OpenShellError> {
    let Some(registered) = &settings.registered else { return Ok(None) };
    let name = &registered.name;
    match (registered.auth_mode.as_deref(), settings.file("oidc_token.json")) {
        (Some("oidc"), _) if settings.url.scheme() == "http" && !settings.is_loopback() => {
            Err(OpenShellError::TokenInTheClear(name.clone()))
        }
        (Some("oidc"), Some(path)) => Ok(Some(OidcLogin::new(path))),
        (Some("oidc"), None) => Err(OpenShellError::NotLoggedIn(name.clone())),
        (None | Some("mtls" | "plaintext"), _) => Ok(None),
        (Some(mode), _) => Err(OpenShellError::UnknownAuthentication { name: name.clone(), mode: mode.into() }),
    }
}

/// The gateway's own CA if the CLI has one, else the host's roots.
fn tls(settings: &GatewaySettings) -> std::io::Result<ClientTlsConfig> {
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
