//! Logging in to a registry with what `docker login` stored.

use std::{
    collections::HashMap,
    sync::{LazyLock, Mutex},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use docker_credential::{CredentialRetrievalError as Missing, DockerCredential as Credential, get_credential};
use regex::Regex;
use reqwest::header::{self, HeaderMap, HeaderValue};
use serde::Deserialize;
use tokio::sync::OnceCell;
use url::{Url, form_urlencoded};

use super::{
    DOCKER_HUB,
    client::{Failure, small_body},
};
use crate::{image::Error, redact::register_secret, sync::lock};

pub struct Login {
    host: String,
    /// Or why there is none. A helper can be slow or can prompt, so it is asked once, and only when needed.
    credential: OnceCell<Result<Credential, String>>,
    /// The `Authorization` header that last served, by repository.
    proofs: Mutex<HashMap<String, HeaderValue>>,
}

impl Login {
    pub fn new(host: &str) -> Self {
        Self { host: host.to_owned(), credential: OnceCell::new(), proofs: Mutex::default() }
    }

    pub fn known(&self, repository: &str) -> Option<HeaderValue> {
        lock(&self.proofs).get(repository).cloned()
    }

    /// The `Authorization` header that meets the challenge of a 401 answer, if one can be had.
    pub async fn answer(
        &self,
        http: &reqwest::Client,
        repository: &str,
        headers: &HeaderMap,
    ) -> Result<Option<HeaderValue>, Failure> {
        let challenges = headers.get_all(header::WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let proof = match (challenges.into_iter().find_map(token_service), self.credential().await) {
            (Some(service), _) => format!("Bearer {}", self.token(http, service, repository).await?),
            (None, Ok(Credential::UsernamePassword(user, password))) => {
                format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
            }
            (None, _) => return Ok(None),
        };
        let mut proof =
            HeaderValue::try_from(proof).map_err(|_| Error("the registry gave a malformed token".into()))?;
        proof.set_sensitive(true);
        lock(&self.proofs).insert(repository.to_owned(), proof.clone());
        Ok(Some(proof))
    }

    async fn token(&self, http: &reqwest::Client, at: TokenService, repository: &str) -> Result<String, Failure> {
        #[derive(Deserialize)]
        struct Granted {
            token: Option<String>,
            access_token: Option<String>,
        }
        let TokenService { mut realm, service } = at;
        let scope = format!("repository:{repository}:pull");
        let mut fields = vec![("scope", scope.as_str())];
        fields.extend(service.as_deref().map(|service| ("service", service)));
        let request = match self.credential().await {
            Ok(Credential::IdentityToken(token)) => {
                fields.extend([("grant_type", "refresh_token"), ("client_id", "gauntlet"), ("refresh_token", token)]);
                let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
                http.post(realm).header(header::CONTENT_TYPE, "application/x-www-form-urlencoded").body(form)
            }
            credential => {
                realm.query_pairs_mut().extend_pairs(fields);
                match credential {
                    Ok(Credential::UsernamePassword(user, password)) => {
                        http.get(realm).basic_auth(user, Some(password))
                    }
                    _ => http.get(realm),
                }
            }
        };
        let answer = request.send().await?;
        match answer.status().as_u16() {
            200 => {}
            400..=404 => return Err(self.refusal().await.into()),
            _ => return Err(Failure::of_answer("the registry's token service", &answer)),
        }
        let granted = serde_json::from_slice::<Granted>(&small_body(answer).await?).ok();
        let token =
            granted.and_then(|granted| granted.token.filter(|token| !token.is_empty()).or(granted.access_token));
        Ok(token.ok_or_else(|| Error("the registry's token service gave no token".into()))?)
    }

    pub async fn refusal(&self) -> Error {
        let why = self
            .credential()
            .await
            .as_ref()
            .err()
            .map_or("it does not accept your credentials for this name", |why| why);
        Error(format!("the registry refused access: {why}; check the name, and run `docker login {}`", self.host))
    }

    async fn credential(&self) -> &Result<Credential, String> {
        let find = || async {
            let host = self.host.clone();
            tokio::task::spawn_blocking(move || stored(&host)).await.unwrap_or_else(|error| Err(error.to_string()))
        };
        self.credential.get_or_init(find).await
    }
}

fn stored(host: &str) -> Result<Credential, String> {
    let found = match host {
        DOCKER_HUB => get_credential("https://index.docker.io/v1/").or_else(|_| get_credential(host)),
        _ => get_credential(host),
    };
    // What a helper printed is not repeated, since it may be the secret.
    let credential = found.map_err(|missing| match missing {
        Missing::NoCredentialConfigured | Missing::ConfigNotFound => "Docker has no credentials for it".into(),
        Missing::ConfigReadError => "Docker's config.json is missing or cannot be read".into(),
        Missing::HelperFailure { helper, .. } => format!("{helper} gave no credentials for it"),
        Missing::HelperCommunicationError => "the credential helper in Docker's config.json cannot be run".into(),
        Missing::MalformedHelperResponse => "the credential helper's answer is malformed".into(),
        Missing::CredentialDecodingError | Missing::CredentialMismatchError => {
            String::from("its entry in Docker's config.json is malformed")
        }
    })?;
    let (Credential::IdentityToken(secret) | Credential::UsernamePassword(_, secret)) = &credential;
    register_secret(secret);
    Ok(credential)
}

struct TokenService {
    realm: Url,
    service: Option<String>,
}

/// Reads a challenge such as `Bearer realm="https://auth.example.test/token",service="registry"`.
fn token_service(challenge: &str) -> Option<TokenService> {
    static FIELD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"([A-Za-z_]+) *= *(?:"([^"]*)"|([^, ]*))"#).expect("a fixed pattern"));
    let (_, fields) = challenge.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))?;
    let field = |name: &str| {
        let found = FIELD.captures_iter(fields).find(|found| found[1].eq_ignore_ascii_case(name))?;
        Some(found.get(2).or(found.get(3))?.as_str().to_owned())
    };
    Some(TokenService { realm: field("realm")?.parse().ok()?, service: field("service") })
}
