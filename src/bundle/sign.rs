//! Ed25519 signatures over the manifest, in a DSSE envelope. A chain alone can be rewritten by whoever holds it.

use std::path::{Path, PathBuf};

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT},
};
use ed25519_dalek::{
    Signature, Signer as _, SigningKey, VerifyingKey,
    pkcs8::{DecodePrivateKey, DecodePublicKey},
};
use serde_json::{Map, Value, json};

use super::{
    finding::{Code, Findings, Level, Spot},
    format::{DsseEnvelope, DsseSignature, Member},
    json,
    part::{Parts, canonical_digest},
};
use crate::{
    diagnostic::{Problem, SourceFile},
    digest::Digest,
    model::Keyword,
};

const PAYLOAD_TYPE: &str = "application/vnd.gauntlet.manifest+json";

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error(transparent)]
    Unreadable(#[from] Box<Problem>),
    #[error(
        "`{0}` is not an unencrypted Ed25519 private key in PEM; make one with \
         `openssl genpkey -algorithm ed25519 -out key.pem`"
    )]
    NotPrivate(PathBuf),
    #[error("`{0}` is not an Ed25519 public key in PEM; make one with `openssl pkey -in key.pem -pubout`")]
    NotPublic(PathBuf),
}

impl From<KeyError> for Problem {
    fn from(error: KeyError) -> Self {
        match error {
            KeyError::Unreadable(problem) => *problem,
            KeyError::NotPrivate(_) | KeyError::NotPublic(_) => Self::new(error.to_string()),
        }
    }
}

/// The key that `--sign` names.
pub struct Signer(SigningKey);

impl Signer {
    pub fn load(path: &Path) -> Result<Self, KeyError> {
        SigningKey::from_pkcs8_pem(&pem(path)?).map(Self).map_err(|_| KeyError::NotPrivate(path.into()))
    }

    /// Puts the digests of the other members into the manifest, and signs that.
    pub(super) fn sign(&self, bundle: &mut Map<String, Value>) {
        let covered = bundle.iter().filter(|(name, _)| is_covered(name));
        let digests: Map<_, _> = covered.map(|(name, value)| (name.clone(), json!(canonical_digest(value)))).collect();
        let Some(Value::Object(manifest)) = bundle.get_mut(Member::Manifest.word()) else { return };
        manifest.insert("digests".into(), digests.into());
        let payload = serde_json_canonicalizer::to_vec(manifest).expect("JSON has string keys and finite numbers");
        let signature = DsseSignature {
            keyid: Digest::of(self.0.verifying_key().as_bytes()).to_string(),
            sig: STANDARD.encode(self.0.sign(&signed_bytes(&payload)).to_bytes()),
        };
        let envelope = DsseEnvelope {
            payload_type: PAYLOAD_TYPE.into(),
            payload: STANDARD.encode(payload),
            signatures: vec![signature],
        };
        bundle.insert(Member::Signature.word().into(), json!(envelope));
    }
}

/// The key that `--key` names.
#[derive(Debug)]
pub struct Verifier(VerifyingKey);

impl Verifier {
    /// Takes a private key too, for whoever checks their own bundles.
    pub fn load(path: &Path) -> Result<Self, KeyError> {
        let pem = pem(path)?;
        let private = || SigningKey::from_pkcs8_pem(&pem).ok().map(|key| key.verifying_key());
        VerifyingKey::from_public_key_pem(&pem)
            .ok()
            .or_else(private)
            .map(Self)
            .ok_or_else(|| KeyError::NotPublic(path.into()))
    }

    /// The manifest that this key signed.
    fn open(&self, envelope: &DsseEnvelope) -> Option<Value> {
        const MOST_SIGNATURES: usize = 16;
        let payload = from_base64(&envelope.payload).filter(|_| envelope.payload_type == PAYLOAD_TYPE)?;
        let message = signed_bytes(&payload);
        let signatures = envelope.signatures.iter().take(MOST_SIGNATURES);
        let mut signatures =
            signatures.filter_map(|signature| Signature::from_slice(&from_base64(&signature.sig)?).ok());
        signatures.find(|signature| self.0.verify_strict(&message, signature).is_ok())?;
        json::parse(std::str::from_utf8(&payload).ok()?).ok()
    }
}

/// Checks the manifest's digests if it has any, and with a key, that it has them and is signed.
pub fn check(parts: &Parts, key: Option<&Verifier>, findings: &mut Findings) {
    let signature = parts.single(Member::Signature);
    let envelope = signature.as_ref().and_then(|item| item.read::<DsseEnvelope>(findings));
    let Some(manifest) = parts.single(Member::Manifest) else { return };
    let digests = manifest.value["digests"].as_object();
    if let Some(stated) = digests {
        let mut found = parts.digests();
        found.retain(|name, _| is_covered(name));
        let spot = manifest.spot_of("digests");
        for name in found.keys().chain(stated.keys()) {
            if stated.get(name) != found.get(name).map(|digest| json!(digest)).as_ref() {
                let message = format!("`{name}` was changed, added or removed after the manifest was made");
                findings.error(Code::DigestMismatch, spot, message);
            }
        }
    }
    match (key, signature) {
        (None, None) => {}
        (None, Some(item)) => {
            findings.add(Level::Info, Code::SignatureUnchecked, item.spot(), "signed; check by whom with --key");
        }
        (Some(_), None) => {
            let spot = Spot::whole(Member::Signature.file());
            findings.error(Code::SignatureMissing, spot, "the bundle is not signed; write it with --sign KEY");
        }
        (Some(key), Some(item)) => {
            let fault = match envelope.and_then(|envelope| key.open(&envelope)) {
                None => "no signature here was made with this key",
                Some(signed) if canonical_digest(&signed) != canonical_digest(&manifest.value) => {
                    "the manifest is not the one that was signed"
                }
                Some(_) if digests.is_none() => "the signed manifest has no `digests`, so the scores are not signed",
                Some(_) => return,
            };
            findings.error(Code::SignatureInvalid, item.spot(), fault);
        }
    }
}

fn is_covered(member: &str) -> bool {
    !matches!(Member::from_word(member), Some(Member::Manifest | Member::Signature))
}

/// DSSE's pre-authentication encoding.
fn signed_bytes(payload: &[u8]) -> Vec<u8> {
    [format!("DSSEv1 {} {PAYLOAD_TYPE} {} ", PAYLOAD_TYPE.len(), payload.len()).as_bytes(), payload].concat()
}

/// DSSE allows both alphabets.
fn from_base64(text: &str) -> Option<Vec<u8>> {
    STANDARD_PAD_INDIFFERENT.decode(text).or_else(|_| URL_SAFE_PAD_INDIFFERENT.decode(text)).ok()
}

fn pem(path: &Path) -> Result<String, Box<Problem>> {
    SourceFile::read(path).map(|file| file.text.trim().to_owned())
}
