//! A forged entry would be a false pass, so each is signed. A signature, unlike a MAC, can be checked by a run that is
//! not trusted to make one.

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};

use crate::{diagnostic::Problem, digest::Digest, environment::variable, redact};

const SECRET: &str = "GAUNTLET_CACHE_KEY";
const PUBLIC: &str = "GAUNTLET_CACHE_PUBLIC_KEY";
const FORMAT: &str = "gauntlet.shared/1 ";
const SHORTEST_SECRET: usize = 16;

pub struct Keys {
    signing: Option<SigningKey>,
    verifying: VerifyingKey,
}

impl Keys {
    pub fn from_env(must_sign: bool) -> Result<Self, Box<Problem>> {
        let make = "set it to the same random secret on each machine, such as that of `openssl rand -hex 32`";
        match (variable(SECRET), variable(PUBLIC)) {
            (Some(secret), _) if secret.len() < SHORTEST_SECRET => {
                Err(Problem::new(format!("{SECRET} has fewer than {SHORTEST_SECRET} characters")).help(make).into())
            }
            (Some(secret), _) => {
                redact::register_secret(&secret);
                Ok(Self::of_secret(&secret))
            }
            (None, Some(public)) if !must_sign => {
                let verifying = public.parse().ok().and_then(|Digest(bytes)| VerifyingKey::from_bytes(&bytes).ok());
                let bad = || {
                    Problem::new(format!("{PUBLIC} is not a public key")).help("`gauntlet cache public-key` prints it")
                };
                Ok(Self { signing: None, verifying: verifying.ok_or_else(bad)? })
            }
            (None, _) => Err(Problem::new(format!("a shared cache needs {SECRET}, which signs its entries"))
                .help(format!("{make}\nwith --cache-read-only, {PUBLIC} is enough"))
                .into()),
        }
    }

    fn of_secret(secret: &str) -> Self {
        let signing = SigningKey::from_bytes(&Digest::of(format!("{FORMAT}{secret}")).0);
        Self { verifying: signing.verifying_key(), signing: Some(signing) }
    }

    pub fn public(&self) -> String {
        hex::encode(self.verifying.as_bytes())
    }

    /// A line with the format and the signature, then the body.
    pub(super) fn sign(&self, key: Digest, body: &[u8]) -> Option<Vec<u8>> {
        let signature = self.signing.as_ref()?.sign(&message(key, body));
        Some([format!("{FORMAT}{}\n", hex::encode(signature.to_bytes())).as_bytes(), body].concat())
    }

    pub(super) fn verify<'a>(&self, key: Digest, signed: &'a [u8]) -> Option<&'a [u8]> {
        let (signature, rest) = signed.strip_prefix(FORMAT.as_bytes())?.split_at_checked(2 * Signature::BYTE_SIZE)?;
        let (signature, body) = (Signature::from_slice(&hex::decode(signature).ok()?).ok()?, rest.strip_prefix(b"\n")?);
        self.verifying.verify_strict(&message(key, body), &signature).ok().map(|()| body)
    }
}

/// The key is signed too, so that one node's pass cannot be copied to another's name.
fn message(key: Digest, body: &[u8]) -> Vec<u8> {
    [FORMAT.as_bytes(), &key.0, &Digest::of(body).0].concat()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::Keys;
    use crate::cache::CacheEntry;

    /// No run can ask for these, since a key holds Gauntlet's version.
    #[test]
    fn what_the_last_release_shared_verifies_and_opens() {
        let keys = Keys::of_secret("a secret of the build machines");
        let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/released/shared")).unwrap();
        let open = |file: fs::DirEntry| {
            let (key, signed) = (file.file_name().to_str().unwrap().parse().unwrap(), fs::read(file.path()).unwrap());
            let entry = CacheEntry::from_bytes(key, keys.verify(key, &signed).unwrap()).unwrap();
            (entry.node().to_owned(), entry.into_outcome().map(|it| (it.findings.len(), it.bundle.is_some())))
        };
        let mut entries: Vec<_> = files.flatten().map(open).collect();
        entries.sort();
        let expected = [("build", None), ("desk", Some((1, true))), ("mail[tone=plain]", Some((2, false)))];
        assert_eq!(entries, expected.map(|(node, result)| (node.to_owned(), result)));
    }
}
