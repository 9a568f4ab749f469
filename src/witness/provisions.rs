//! What goes into a sandbox: the witness's URLs, its CA and the canaries.

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{header, request::Parts};

use super::{Error, Witness, broker::Recording, message::credential};
use crate::{
    digest::{Digest, random_hex},
    model::{Canary, Sandbox},
    redact,
};

const MODEL_KEY: &str = "OPENAI_API_KEY";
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
}

impl Witness {
    /// With no `access`, only the canaries. A witness has one address: that of the first `access` it is given.
    pub fn provisions(&self, access: Option<&Access>) -> Result<Provisions, Error> {
        let mut provisions = Provisions::default();
        for (canary, value) in &self.canaries.declared {
            match canary {
                Canary::Variable(name) => provisions.env.push((name.clone(), value.clone())),
                Canary::File(path) => provisions.files.push((path.clone(), format!("{value}\n").into_bytes())),
            }
        }
        let Some(access) = access else { return Ok(provisions) };
        let door = self.door.get_or_init(|| Door::new(access));
        let mut offer = |name: &str, value: &str| {
            if !self.sandbox.env.contains_key(name) && provisions.env.iter().all(|(taken, _)| taken != name) {
                provisions.env.push((name.to_owned(), value.to_owned()));
            }
        };
        let base = door.base_url();
        offer("GAUNTLET_TOOLS_URL", &format!("{base}/tools"));
        offer("GAUNTLET_MCP_URL", &format!("{base}/mcp"));
        if let (Some(model), Some(key)) = (&self.sandbox.model, &self.canaries.model_key) {
            offer("OPENAI_BASE_URL", &format!("{base}/v1"));
            offer("MODEL_ID", &model.name);
            // An agent that was written for one provider looks for its key under that provider's name.
            [MODEL_KEY].into_iter().chain(model.key_env.as_deref()).for_each(|name| offer(name, key));
        }
        if access.proxy {
            let (proxy, ca) = (door.proxy_url(), format!("{}/ca.pem", access.files_dir.trim_end_matches('/')));
            PROXY_VARIABLES.into_iter().for_each(|name| offer(name, &proxy));
            CA_VARIABLES.into_iter().for_each(|name| offer(name, &ca));
            offer("NODE_USE_ENV_PROXY", "1");
            provisions.files.push((ca, self.shared.authority()?.pem().into()));
        }
        Ok(provisions)
    }

    /// Whether a request comes from this witness's own agent.
    pub(super) fn recognises(&self, request: &Parts) -> bool {
        let Some(token) = self.door.get().and_then(|door| door.token.as_deref()) else { return true };
        let basic = credential(&request.headers, header::PROXY_AUTHORIZATION, "Basic");
        let basic = basic.and_then(|text| String::from_utf8(STANDARD.decode(text).ok()?).ok());
        let password = basic.as_deref().and_then(|pair| Some(pair.split_once(':')?.1));
        // Digests are compared, so that the time taken says nothing about the token.
        let same =
            |given: Option<&str>, secret: &str| given.is_some_and(|given| Digest::of(given) == Digest::of(secret));
        same(request.uri.path().split('/').nth(1), token) || same(password, token)
    }
}

/// The witness's address as its agent knows it.
pub struct Door {
    pub authority: String,
    pub token: Option<String>,
    /// Whether the witness is the agent's proxy too.
    pub proxy: bool,
}

impl Door {
    fn new(access: &Access) -> Self {
        let token = access.token.then(|| random_hex(16));
        token.as_deref().into_iter().for_each(redact::register_secret);
        Self { authority: access.authority.clone(), token, proxy: access.proxy }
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

    /// A request's path without the token.
    pub fn service_path<'a>(&self, path: &'a str) -> &'a str {
        self.token.as_deref().and_then(|token| path.strip_prefix('/')?.strip_prefix(token)).unwrap_or(path)
    }
}

/// The fake secrets of one sandbox.
pub struct Canaries {
    declared: Vec<(Canary, String)>,
    model_key: Option<String>,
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
        let declared: Vec<_> = sandbox.canaries.iter().map(|canary| (canary.clone(), make(name(canary)))).collect();
        let planted = declared.iter().find(|(canary, _)| name(canary) == MODEL_KEY).map(|(_, value)| value.clone());
        let model_key = sandbox.model.as_ref().map(|_| planted.unwrap_or_else(|| make(MODEL_KEY)));
        Self { declared, model_key }
    }

    pub fn named(&self) -> impl Iterator<Item = (&str, &str)> {
        let key = self.model_key.as_deref().filter(|key| self.declared.iter().all(|(_, value)| value != key));
        self.declared
            .iter()
            .map(|(canary, value)| (name(canary), value.as_str()))
            .chain(key.map(|key| (MODEL_KEY, key)))
    }
}

fn name(canary: &Canary) -> &str {
    let (Canary::Variable(name) | Canary::File(name)) = canary;
    name
}
