//! Trusting the certificates that curl or Python would.
//!
//! Those two take what `openssl req -x509 -subj /CN=host` makes, and rustls alone refuses it twice over: it is marked as
//! an authority, and it gives its host only as a common name.

use std::{
    path::PathBuf,
    sync::{Arc, LazyLock},
};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use rustls_native_certs::{load_certs_from_paths, load_native_certs};
use tokio_rustls::TlsConnector;

use super::error::EndpointError;
use crate::{environment::variable, net};

/// Each names a file or a folder. `SSL_CERT_FILE` and `SSL_CERT_DIR` come with the host's own certificates.
const BUNDLES: [&str; 2] = ["CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"];

pub fn connector() -> Result<TlsConnector, EndpointError> {
    static HOSTS_OWN: LazyLock<Vec<CertificateDer>> = LazyLock::new(|| load_native_certs().certs);
    let mut trusted = HOSTS_OWN.clone();
    for (variable, path) in BUNDLES.into_iter().filter_map(|name| Some((name, PathBuf::from(variable(name)?)))) {
        let (file, dir) = if path.is_dir() { (None, Some(&*path)) } else { (Some(&*path), None) };
        let found = load_certs_from_paths(file, dir).certs;
        if found.is_empty() {
            return Err(EndpointError::NoCertificates { variable, path });
        }
        trusted.extend(found);
    }
    let (provider, mut roots) = (net::tls_provider(), RootCertStore::empty());
    roots.add_parsable_certificates(trusted.iter().cloned());
    let verifier = CurlLikeVerifier { trusted, roots, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.expect("ring has TLS 1.2 and 1.3").dangerous();
    let mut config = builder.with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

#[derive(Debug)]
struct CurlLikeVerifier {
    trusted: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for CurlLikeVerifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer,
        intermediates: &[CertificateDer],
        host: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let parsed = ParsedCertificate::try_from(shown)?;
        // A certificate that is itself trusted needs no issuer. Looking for none still checks its dates.
        let (is_trusted, nobody) = (self.trusted.iter().any(|trusted| trusted == shown), RootCertStore::empty());
        let (roots, intermediates) = if is_trusted { (&nobody, &[][..]) } else { (&self.roots, intermediates) };
        match verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, self.algorithms.all) {
            Err(error) if is_trusted && lacks_only_an_issuer(&error) => {}
            chained => chained?,
        }
        match verify_server_name(&parsed, host) {
            Err(rustls::Error::InvalidCertificate(CertificateError::NotValidForNameContext { presented, .. }))
                if presented.is_empty() && has_common_name(shown, &host.to_str()) => {}
            named => named?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// The refusals that do not matter for a certificate which is itself trusted. Its dates are checked before either.
fn lacks_only_an_issuer(error: &rustls::Error) -> bool {
    match error {
        rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer) => true,
        rustls::Error::InvalidCertificate(CertificateError::Other(other)) => {
            matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
        }
        _ => false,
    }
}

fn has_common_name(certificate: &CertificateDer, host: &str) -> bool {
    /// In DER, this is followed by the kind of string, its length, and the name.
    const COMMON_NAME: &[u8] = &[0x06, 0x03, 0x55, 0x04, 0x03];
    let Ok(certificate) = webpki::EndEntityCert::try_from(certificate) else { return false };
    let subject = certificate.subject();
    let name = memchr::memmem::rfind(subject, COMMON_NAME).and_then(|at| match &subject[at + COMMON_NAME.len()..] {
        [_kind, length, rest @ ..] => rest.get(..usize::from(*length)),
        _ => None,
    });
    name.is_some_and(|name| name.eq_ignore_ascii_case(host.as_bytes()))
}
