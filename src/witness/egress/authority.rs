//! The run's certificate authority. Its key exists only in this process's memory.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use rustls::{ServerConfig, pki_types::PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::{net, sync::lock, witness::error::WitnessError};

/// Agents choose the names, so the certificates that are kept for reuse are bounded.
const MAX_KEPT: usize = 256;

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    pem: String,
    acceptors: Mutex<HashMap<String, TlsAcceptor>>,
}

impl Authority {
    pub fn new() -> Result<Self, WitnessError> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "Gauntlet sandbox CA");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let issuer = KeyPair::generate()
            .and_then(|key| CertifiedIssuer::self_signed(params, key))
            .map_err(|error| WitnessError::Authority(error.into()))?;
        Ok(Self { pem: issuer.pem(), issuer, acceptors: Mutex::default() })
    }

    pub fn pem(&self) -> &str {
        &self.pem
    }

    /// What answers TLS as `host`.
    pub fn acceptor(&self, host: &str) -> Result<TlsAcceptor, WitnessError> {
        if let Some(acceptor) = lock(&self.acceptors).get(host) {
            return Ok(acceptor.clone());
        }
        let acceptor = self
            .issue(host)
            .map_err(|cause| WitnessError::Certificate { host: host.to_owned(), cause: cause.into() })?;
        let mut acceptors = lock(&self.acceptors);
        if acceptors.len() >= MAX_KEPT {
            acceptors.clear();
        }
        acceptors.insert(host.to_owned(), acceptor.clone());
        Ok(acceptor)
    }

    fn issue(&self, host: &str) -> Result<TlsAcceptor, Box<dyn std::error::Error + Send + Sync>> {
        let mut params = CertificateParams::new([host.to_owned()])?;
        params.distinguished_name.push(DnType::CommonName, "Gauntlet sandbox proxy");
        // Python verifies strictly from 3.13 on, and wants all three.
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &self.issuer)?;

        let mut config = ServerConfig::builder_with_provider(net::tls_provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
        config.alpn_protocols = vec![b"http/1.1".to_vec(), b"http/1.0".to_vec()];
        // A client that hangs up with tickets unread resets the connection, and its request may be lost with it.
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config).into())
    }
}
