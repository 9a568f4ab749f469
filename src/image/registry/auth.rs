//! Logging in to a registry with what `docker login` stored.

use std::{
    collections::HashMap,
    sync::{LazyLock, Mutex},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use docker_credential::DockerCredential as Credential;
use regex::Regex;
use reqwest::header::{self, HeaderMap, HeaderValue};
use serde::Deserialize;
use tokio::sync::OnceCell;
use url::{Url, form_urlencoded};

use super::{
    stored,
    transfer::{small_body, unexpected},
};
use crate::{
    image::error::{ImageError, LoginFault, RegistryError},
    sync::lock,
};

pub struct RegistryLogin {
    host: String,
    /// Or why there is none. A helper can be slow or can prompt, so it is asked once, and only when needed.
    credential: OnceCell<Result<Credential, LoginFault>>,
    /// The `Authorization` header that last served, by repository.
    proofs: Mutex<HashMap<String, HeaderValue>>,
}

impl RegistryLogin {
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
    ) -> Result<Option<HeaderValue>, ImageError> {
        let challenges = headers.get_all(header::WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let proof = match (challenges.into_iter().find_map(token_service), self.credential().await) {
            (Some(service), _) => format!("Bearer {}", self.token(http, service, repository).await?),
            (None, Ok(Credential::UsernamePassword(user, password))) => {
                format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
            }
            (None, _) => return Ok(None),
        };
        let mut proof = HeaderValue::try_from(proof).map_err(|_| RegistryError::BadToken)?;
        proof.set_sensitive(true);
        lock(&self.proofs).insert(repository.to_owned(), proof.clone());
        Ok(Some(proof))
    }

    async fn token(&self, http: &reqwest::Client, at: TokenService, repository: &str) -> Result<String, ImageError> {
        #[derive(Deserialize)]
        struct TokenAnswer {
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
            400..=404 => return Err(self.refusal().await),
            _ => return Err(unexpected("the registry's token service", &answer)),
        }
        let granted = serde_json::from_slice::<TokenAnswer>(&small_body(answer).await?).ok();
        let token =
            granted.and_then(|granted| granted.token.filter(|token| !token.is_empty()).or(granted.access_token));
        Ok(token.ok_or(RegistryError::BadToken)?)
    }

    pub async fn refusal(&self) -> ImageError {
        let why = self.credential().await.as_ref().err().map_or(LoginFault::Rejected, Clone::clone);
        RegistryError::Refused { host: self.host.clone(), why }.into()
    }

    async fn credential(&self) -> &Result<Credential, LoginFault> {
        let find = || async {
            let host = self.host.clone();
            tokio::task::spawn_blocking(move || stored::credential(&host))
                .await
                .unwrap_or(Err(LoginFault::HelperBroken))
        };
        self.credential.get_or_init(find).await
    }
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
