//! Finding a registry's credentials where Docker's own command line would.

use std::{collections::BTreeMap, fs};

use base64::{Engine, prelude::BASE64_STANDARD};
use docker_credential::{CredentialRetrievalError as Missing, DockerCredential, get_credential_from_reader};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{
    environment::variable,
    image::{daemon::settings_dir, error::LoginFault},
    redact::register_secret,
};

pub const DOCKER_HUB: &str = "registry-1.docker.io";
/// The name under which `docker login` keeps Docker Hub's credentials.
const DOCKER_HUB_LOGIN: &str = "https://index.docker.io/v1/";
const VARIABLE: &str = "DOCKER_AUTH_CONFIG";

/// The part of `config.json` that is about logging in.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LoginSettings {
    auths: Option<BTreeMap<String, Map<String, Value>>>,
    creds_store: Option<String>,
    cred_helpers: Option<BTreeMap<String, String>>,
}

/// `$DOCKER_AUTH_CONFIG` comes before `config.json`. It may run a helper, which can be slow.
pub fn credential(host: &str) -> Result<DockerCredential, LoginFault> {
    let file = settings_dir().and_then(|dir| fs::read(dir.join("config.json")).ok());
    let places = [(VARIABLE, variable(VARIABLE).map(String::into_bytes)), ("Docker's config.json", file)];
    let mut first_fault = None;
    for (place, json) in places.into_iter().filter_map(|(place, json)| Some((place, json?))) {
        let Ok(settings) = serde_json::from_slice::<LoginSettings>(&json) else {
            first_fault.get_or_insert(LoginFault::BadSettings(place));
            continue;
        };
        for (server, source) in settings.sources(host) {
            match get_credential_from_reader(source.to_string().as_bytes(), server) {
                Ok(credential) => {
                    let (DockerCredential::IdentityToken(secret) | DockerCredential::UsernamePassword(_, secret)) =
                        &credential;
                    register_secret(secret);
                    tracing::debug!("logging in to {host} by {place}");
                    return Ok(credential);
                }
                Err(missing) => first_fault = first_fault.or(fault(missing, place)),
            }
        }
    }
    Err(first_fault.unwrap_or(LoginFault::NoneStored))
}

/// The credentials for these hosts and no others, as a variable that [`credential`] reads. `None` if there are none.
pub fn as_variable<'a>(hosts: impl IntoIterator<Item = &'a str>) -> Option<(String, String)> {
    let entry = |host: &str| {
        let entry = match credential(host).ok()? {
            DockerCredential::IdentityToken(token) => json!({"identitytoken": token}),
            DockerCredential::UsernamePassword(user, password) => {
                json!({"auth": BASE64_STANDARD.encode(format!("{user}:{password}"))})
            }
        };
        Some((host.to_owned(), entry))
    };
    let auths: Map<_, _> = hosts.into_iter().filter_map(entry).collect();
    (!auths.is_empty()).then(|| (VARIABLE.into(), json!({"auths": auths}).to_string()))
}

impl LoginSettings {
    /// Each way to log in to `host`, best first, as settings that offer no other. A helper outranks `auths`, which may
    /// hold a password from before the helper was set up.
    fn sources(self, host: &str) -> Vec<(&str, Value)> {
        let servers = if host == DOCKER_HUB { vec![DOCKER_HUB_LOGIN, "docker.io", host] } else { vec![host] };
        let own = servers.iter().find_map(|server| Some((*server, self.cred_helpers.as_ref()?.get(*server)?.clone())));
        let helper = own.or(self.creds_store.map(|store| (servers[0], store))).filter(|(_, name)| !name.is_empty());
        let mut auths = self.auths.unwrap_or_default();
        // Tools that keep the secret elsewhere leave empty members behind.
        auths.values_mut().for_each(|entry| entry.retain(|_, value| value != ""));
        auths.retain(|_, entry| !entry.is_empty());
        let helper = helper.map(|(server, name)| (server, json!({"credsStore": name})));
        helper.into_iter().chain(servers.iter().map(|server| (*server, json!({"auths": auths})))).collect()
    }
}

/// `None` if there is simply no entry.
fn fault(missing: Missing, place: &'static str) -> Option<LoginFault> {
    Some(match missing {
        Missing::NoCredentialConfigured | Missing::ConfigNotFound => return None,
        Missing::ConfigReadError => LoginFault::BadSettings(place),
        Missing::HelperFailure { helper, .. } => LoginFault::HelperHasNone(helper),
        Missing::HelperCommunicationError => LoginFault::HelperMissing(place),
        Missing::MalformedHelperResponse => LoginFault::HelperBroken,
        Missing::CredentialDecodingError | Missing::CredentialMismatchError => LoginFault::BadEntry(place),
    })
}
