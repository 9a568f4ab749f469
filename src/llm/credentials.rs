//! A model's real key and headers. They are read here, sent to its upstream, and removed from whatever comes back.

use std::{borrow::Cow, sync::LazyLock};

use http::{HeaderMap, HeaderName, HeaderValue};
use regex::{Captures, Regex};

use super::{
    api::Api,
    error::{ModelError, UpstreamFault},
    payload::Payload,
};
use crate::{
    environment,
    model::{Header, Model},
    redact,
    verdict::leak,
};

/// A shorter key is a stand-in such as `EMPTY`, and removing it would only damage answers.
const SHORTEST_SECRET: usize = 8;
/// A shorter one may be words, such as `lm-studio`, which an answer could spell by chance.
const SHORTEST_RANDOM: usize = 16;
/// How much of each end of a key a server shows when it masks the rest.
const SHOWN: usize = 4;
const REMOVED: &str = "[key removed]";

#[derive(Default)]
pub struct ModelCredentials {
    pub headers: HeaderMap,
    secrets: Vec<String>,
}

impl ModelCredentials {
    pub fn read(api: &Api, model: &Model) -> Result<Self, ModelError> {
        let mut credentials = Self::default();
        if let Some(variable) = &model.key_env {
            let key = environment::variable(variable).ok_or(ModelError::MissingKey { variable: variable.clone() })?;
            let (name, prefix) = api.key_header;
            let added = key.bytes().all(|byte| byte.is_ascii_graphic()).then(|| credentials.add(name, prefix, key));
            added.flatten().ok_or(ModelError::BadKey { variable: variable.clone() })?;
        }
        for Header { name, prefix, env } in &model.headers {
            let missing = || ModelError::MissingHeader { header: name.clone(), variable: env.clone() };
            let secret = environment::variable(env).ok_or_else(missing)?;
            credentials.add(name, prefix, secret).ok_or(ModelError::BadHeader { variable: env.clone() })?;
        }
        Ok(credentials)
    }

    fn add(&mut self, name: &str, prefix: &str, secret: String) -> Option<()> {
        let mut value = HeaderValue::try_from(format!("{prefix}{secret}")).ok()?;
        value.set_sensitive(true);
        self.headers.insert(HeaderName::try_from(name).ok()?, value);
        if secret.len() >= SHORTEST_SECRET {
            redact::register_secret(&secret);
            self.secrets.push(secret);
        }
        Some(())
    }

    pub fn remove_from_answer(&self, payload: &mut Payload) -> Result<(), UpstreamFault> {
        if self.secrets.is_empty() {
            return Ok(());
        }
        payload.rewrite(|text| self.remove(text));
        let shown = self.is_in(&payload.render()) || payload.strings().iter().any(|text| self.is_in(text.as_bytes()));
        if shown { Err(UpstreamFault::Disguised) } else { Ok(()) }
    }

    /// The body or a header of an error, without the key or the ends of it that servers quote.
    pub fn remove_from_error(&self, bytes: &[u8]) -> Vec<u8> {
        static MASKED: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"[\w-]*(?:\*{2,}|\.{3}|…)[\w*-]*").expect("the pattern is valid"));
        let text = String::from_utf8_lossy(bytes);
        let removed = self.remove(&text);
        let unmasked = MASKED.replace_all(&removed, |word: &Captures| {
            let quotes = |secret: &String| {
                let (secret, word) = (secret.as_bytes(), word[0].as_bytes());
                word.starts_with(&secret[..SHOWN]) || word.ends_with(&secret[secret.len() - SHOWN..])
            };
            if self.secrets.iter().any(quotes) { REMOVED.to_owned() } else { word[0].to_owned() }
        });
        match unmasked.as_bytes() {
            clean if self.is_in(clean) => REMOVED.into(),
            _ if unmasked == text => bytes.to_vec(),
            clean => clean.to_vec(),
        }
    }

    fn remove<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let held = self.secrets.iter().filter(|secret| text.contains(*secret));
        held.fold(text.into(), |text, secret| text.replace(secret, REMOVED).into())
    }

    fn is_in(&self, bytes: &[u8]) -> bool {
        self.secrets.iter().any(|secret| match secret.len() {
            SHORTEST_RANDOM.. => leak::find(bytes, secret).is_some(),
            _ => memchr::memmem::find(bytes, secret.as_bytes()).is_some(),
        })
    }
}
