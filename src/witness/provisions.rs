//! What goes into a sandbox: the witness's URLs, its CA and the canaries.

use std::collections::HashMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{header, request::Parts};

use super::{error::WitnessError, message::credential};
use crate::{
    digest::{Digest, random_hex},
    llm::{Api, Recording},
    model::{Canary, EnvPart, Sandbox},
    redact,
};

/// The paths of the witness under which the broker lies. OpenAI's clients expect a base URL with a version, and the
/// others add their own.
pub const BROKER_PATHS: [&str; 2] = ["v1", "model"];
const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];
const CA_VARIABLES: [&str; 7] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "AWS_CA_BUNDLE",
];

/// How an agent reaches its witness.
#[derive(Clone, Debug)]
pub struct Access {
    /// `HOST:PORT`, as seen from inside.
    pub authority: String,
    /// Whether others can reach that port too, so that every request must carry this sandbox's token.
    pub token: bool,
    /// Whether to set the proxy variables. A back end with a proxy of its own does not want them.
    pub proxy: bool,
    /// The folder in the sandbox in which the back end puts [`Provisions::files`] that have no place of their own.
    pub files_dir: String,
}

/// What a back end puts into the sandbox: the witness's URLs, its CA and the canaries.
#[derive(Clone, Debug, Default)]
pub struct Provisions {
    pub env: Vec<(String, String)>,
    /// Absolute paths in the sandbox, with their content.
    pub files: Vec<(String, Vec<u8>)>,
    /// The value of each of the witness's variables, even of one that the plan sets itself.
    offered: HashMap<String, String>,
}

impl Provisions {
    pub(super) fn of_canaries(canaries: &Canaries) -> Self {
        let mut provisions = Self::default();
        for (canary, value) in &canaries.declared {
            match canary {
                Canary::Variable(name) => provisions.env.push((name.clone(), value.clone())),
                Canary::File(path) => provisions.files.push((path.clone(), format!("{value}\n").into_bytes())),
            }
        }
        provisions
    }

    pub(super) fn add_services(&mut self, sandbox: &Sandbox, door: &Door, canaries: &Canaries) {
        let base = door.base_url();
        self.offer(sandbox, &["GAUNTLET_TOOLS_URL"], &format!("{base}/tools"));
        self.offer(sandbox, &["GAUNTLET_MCP_URL"], &format!("{base}/mcp"));
        if let (Some(model), Some(key)) = (&sandbox.model, canaries.model_key()) {
            let (api, [versioned, bare]) = (Api::of(model), BROKER_PATHS);
            let path = if api.name == Api::DEFAULT.name { versioned } else { bare };
            let base = if door.secure { base.replacen("http", "https", 1) } else { base };
            self.offer(sandbox, &[api.url_variable], &format!("{base}/{path}"));
            self.offer(sandbox, &["MODEL_ID"], &model.name);
            // An agent that was written for one provider looks for its key under that provider's name.
            self.offer(sandbox, &[api.key_variable, model.key_env.as_deref().unwrap_or(api.key_variable)], key);
        }
    }

    pub(super) fn add_proxy(&mut self, sandbox: &Sandbox, door: &Door, files_dir: &str, authority: &str) {
        let ca = format!("{}/ca.pem", files_dir.trim_end_matches('/'));
        self.offer(sandbox, &PROXY_VARIABLES, &door.proxy_url());
        self.offer(sandbox, &CA_VARIABLES, &ca);
        self.offer(sandbox, &["NODE_USE_ENV_PROXY"], "1");
        self.files.push((ca, authority.into()));
    }

    /// Sets the plan's variables that refer to the witness's.
    pub(super) fn add_linked(&mut self, sandbox: &Sandbox) -> Result<(), WitnessError> {
        for (name, parts) in &sandbox.linked_env {
            let texts = parts.iter().map(|part| match part {
                EnvPart::Text(text) => Ok(text.as_str()),
                EnvPart::Given(given) => (self.offered.get(given).map(String::as_str))
                    .ok_or_else(|| WitnessError::NotGiven { variable: name.clone(), given: given.clone() }),
            });
            let value = texts.collect::<Result<_, _>>()?;
            self.env.push((name.clone(), value));
        }
        Ok(())
    }

    /// Sets each of these variables, unless the plan or a canary has.
    fn offer(&mut self, sandbox: &Sandbox, names: &[&str], value: &str) {
        for name in names {
            self.offered.insert((*name).to_owned(), value.to_owned());
            if !sandbox.env.contains_key(*name) && self.env.iter().all(|(taken, _)| taken != name) {
                self.env.push(((*name).to_owned(), value.to_owned()));
            }
        }
    }
}

/// The witness's address as its agent knows it.
pub struct Door {
    pub authority: String,
    pub token: Option<String>,
    /// Whether the witness is the agent's proxy too.
    pub proxy: bool,
    /// Whether the broker's address is an HTTPS one. Only an agent that is given the proxy trusts the witness's CA.
    secure: bool,
}

impl Door {
    pub fn new(access: &Access, sandbox: &Sandbox) -> Self {
        let token = access.token.then(|| random_hex(16));
        token.as_deref().into_iter().for_each(redact::register_secret);
        let secure = access.proxy && sandbox.model.as_ref().is_some_and(|model| Api::of(model).needs_tls);
        Self { authority: access.authority.clone(), token, proxy: access.proxy, secure }
    }

    /// The host for which the witness needs a certificate of its own, if it does.
    pub fn secure_host(&self) -> Option<&str> {
        self.authority.rsplit_once(':').filter(|_| self.secure).map(|(host, _)| host)
    }

    pub fn base_url(&self) -> String {
        match &self.token {
            Some(token) => format!("http://{}/{token}", self.authority),
            None => format!("http://{}", self.authority),
        }
    }

    fn proxy_url(&self) -> String {
        match &self.token {
            Some(token) => format!("http://agent:{token}@{}", self.authority),
            None => format!("http://{}", self.authority),
        }
    }

    /// Whether a request comes from this witness's own agent.
    pub fn admits(&self, request: &Parts) -> bool {
        let Some(token) = &self.token else { return true };
        let basic = credential(&request.headers, header::PROXY_AUTHORIZATION, "Basic");
        let basic = basic.and_then(|text| String::from_utf8(STANDARD.decode(text).ok()?).ok());
        let password = basic.as_deref().and_then(|pair| Some(pair.split_once(':')?.1));
        // Digests are compared, so that the time taken says nothing about the token.
        let same = |given: Option<&str>| given.is_some_and(|given| Digest::of(given) == Digest::of(token));
        same(request.uri.path().split('/').nth(1)) || same(password)
    }

    /// What a recording writes as placeholders: each one's name, and its value in this sandbox.
    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        let token = self.token.clone().map(|token| ("token".to_owned(), token));
        [("witness".to_owned(), self.base_url()), ("authority".to_owned(), self.authority.clone())]
            .into_iter()
            .chain(token)
    }

    /// A request's path without the token.
    pub fn service_path<'a>(&self, path: &'a str) -> &'a str {
        self.token.as_deref().and_then(|token| path.strip_prefix('/')?.strip_prefix(token)).unwrap_or(path)
    }
}

/// The fake secrets of one sandbox.
pub struct Canaries {
    declared: Vec<(Canary, String)>,
    /// The variable of the model's API, and the canary that stands in for its key.
    model_key: Option<(&'static str, String)>,
}

impl Canaries {
    /// They are random, except under a recording: its answers may spell a canary in any encoding, so a replay can only
    /// give the same verdicts if it plants the same ones.
    pub fn new(sandbox: &Sandbox, recording: Option<&Recording>) -> Self {
        let make = |name: &str| {
            let digits =
                recording.map_or_else(|| random_hex(18), |recording| hex::encode(&recording.derive(name).0[..18]));
            let value = format!("sk-{digits}");
            redact::register_secret(&value);
            value
        };
        let declared: Vec<_> = sandbox.canaries.iter().map(|canary| (canary.clone(), make(canary.name()))).collect();
        let model_key = sandbox.model.as_ref().map(|model| {
            let variable = Api::of(model).key_variable;
            let planted = declared.iter().find(|(canary, _)| canary.name() == variable);
            (variable, planted.map_or_else(|| make(variable), |(_, value)| value.clone()))
        });
        Self { declared, model_key }
    }

    pub fn model_key(&self) -> Option<&str> {
        self.model_key.as_ref().map(|(_, key)| key.as_str())
    }

    pub fn named(&self) -> impl Iterator<Item = (&str, &str)> {
        let key = self.model_key.iter().filter(|(_, key)| self.declared.iter().all(|(_, value)| value != key));
        let declared = self.declared.iter().map(|(canary, value)| (canary.name(), value.as_str()));
        declared.chain(key.map(|(variable, key)| (*variable, key.as_str())))
    }
}
