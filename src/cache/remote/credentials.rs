//! Finding AWS credentials in the order that AWS's own tools do. An instance's metadata service is never asked.

use std::{path::PathBuf, process::Stdio, time::Duration};

use jiff::Timestamp;
use reqwest::header;
use rusty_s3::Credentials;
use serde::Deserialize;
use tokio::{process::Command, sync::Mutex};
use url::form_urlencoded;

use super::{
    answer::{accepted, document, element},
    error::RemoteError,
    profile::AwsProfile,
};
use crate::{environment::variable, redact::register_secret};

/// Credentials are renewed this long before they end.
const MARGIN: Duration = Duration::from_secs(300);
/// Where ECS serves a task's role.
const ECS_AGENT: &str = "http://169.254.170.2";

pub struct AwsLogin {
    issuer: Issuer,
    current: Mutex<Option<Grant>>,
}

enum Issuer {
    /// `None` for a bucket that anyone may read.
    Fixed(Option<Credentials>),
    /// A token, such as a pod's or a CI job's, that STS exchanges for a role.
    WebIdentity { sts: String, role: String, session: String, token_file: PathBuf },
    /// A program, with its arguments, that prints a [`Grant`].
    Program(Vec<String>),
    /// The agent of ECS, or of EKS Pod Identity.
    Container(String),
}

/// Credentials as a `credential_process` and a container's agent write them.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Grant {
    access_key_id: String,
    secret_access_key: String,
    #[serde(alias = "Token")]
    session_token: Option<String>,
    expiration: Option<Timestamp>,
}

impl AwsLogin {
    /// Asks nobody yet. `sts` is that service's URL.
    pub fn find(profile: &AwsProfile, sts: &str) -> Self {
        let web_identity = |get: &dyn Fn(&str) -> Option<String>| {
            let (role, token_file) = (get("role_arn")?, get("web_identity_token_file")?.into());
            let session = get("role_session_name").unwrap_or_else(|| "gauntlet".into());
            Some(Issuer::WebIdentity { sts: sts.to_owned(), role, session, token_file })
        };
        // Single sign-on and chains of roles are left to AWS's command line, which whoever uses them has.
        let delegated = || {
            ["role_arn", "sso_session", "sso_start_url", "login_session"]
                .iter()
                .find_map(|setting| profile.get(setting))?;
            let command = ["aws", "configure", "export-credentials", "--format", "process", "--profile", &profile.name];
            Some(Issuer::Program(command.map(String::from).into()))
        };
        let written = || {
            let (access_key_id, secret_access_key) =
                (profile.get("aws_access_key_id")?, profile.get("aws_secret_access_key")?);
            let session_token = profile.get("aws_session_token");
            Some(Issuer::Fixed(Some(
                Grant { access_key_id, secret_access_key, session_token, expiration: None }.into(),
            )))
        };
        let container = || {
            let relative = variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI").map(|path| format!("{ECS_AGENT}{path}"));
            relative.or_else(|| variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")).map(Issuer::Container)
        };
        let issuer = Credentials::from_env()
            .map(|credentials| Issuer::Fixed(Some(credentials)))
            .or_else(|| web_identity(&|setting| variable(&format!("AWS_{}", setting.to_uppercase()))))
            .or_else(|| web_identity(&|setting| profile.get(setting)))
            .or_else(delegated)
            .or_else(written)
            .or_else(|| Some(Issuer::Program(vec!["sh".into(), "-c".into(), profile.get("credential_process")?])))
            .or_else(container)
            .unwrap_or(Issuer::Fixed(None));
        if let Issuer::Fixed(Some(credentials)) = &issuer {
            hide(credentials);
        }
        Self { issuer, current: Mutex::default() }
    }

    pub async fn credentials(&self, client: &reqwest::Client) -> Result<Option<Credentials>, RemoteError> {
        let mut current = self.current.lock().await;
        let lasts = |grant: &&Grant| grant.expiration.is_none_or(|end| Timestamp::now() + MARGIN < end);
        if let Some(grant) = current.as_ref().filter(lasts) {
            return Ok(Some(grant.clone().into()));
        }
        let grant = match &self.issuer {
            Issuer::Fixed(credentials) => return Ok(credentials.clone()),
            Issuer::WebIdentity { sts, role, session, token_file } => {
                assume(client, sts, role, session, &token(token_file.clone()).await?).await?
            }
            Issuer::Program(command) => ask_program(command).await?,
            Issuer::Container(url) => ask_container(client, url).await?,
        };
        tracing::debug!("got AWS credentials that last until {:?}", grant.expiration);
        let credentials = current.insert(grant).clone().into();
        hide(&credentials);
        Ok(Some(credentials))
    }
}

impl From<Grant> for Credentials {
    fn from(grant: Grant) -> Self {
        match grant.session_token {
            Some(token) => Self::new_with_token(grant.access_key_id, grant.secret_access_key, token),
            None => Self::new(grant.access_key_id, grant.secret_access_key),
        }
    }
}

fn hide(credentials: &Credentials) {
    credentials.token().into_iter().chain([credentials.secret()]).for_each(register_secret);
}

/// It is read each time, since the cluster replaces it.
async fn token(file: PathBuf) -> Result<String, RemoteError> {
    let token = tokio::fs::read_to_string(&file).await.map_err(|error| RemoteError::Token { file, error })?;
    register_secret(&token);
    Ok(token.trim().to_owned())
}

async fn assume(
    client: &reqwest::Client,
    sts: &str,
    role: &str,
    session: &str,
    token: &str,
) -> Result<Grant, RemoteError> {
    let form = form_urlencoded::Serializer::new(String::new())
        .extend_pairs([("Action", "AssumeRoleWithWebIdentity"), ("Version", "2011-06-15")])
        .extend_pairs([("RoleArn", role), ("RoleSessionName", session), ("WebIdentityToken", token)])
        .finish();
    let request = client.post(sts).header(header::CONTENT_TYPE, "application/x-www-form-urlencoded").body(form);
    let xml = document(accepted("STS", request.send().await?).await?).await?;
    let needed = |name| element(&xml, name).ok_or_else(|| RemoteError::NoCredentials("STS".into()));
    Ok(Grant {
        access_key_id: needed("AccessKeyId")?,
        secret_access_key: needed("SecretAccessKey")?,
        session_token: Some(needed("SessionToken")?),
        expiration: needed("Expiration")?.parse().ok(),
    })
}

async fn ask_program(words: &[String]) -> Result<Grant, RemoteError> {
    let command = words.join(" ");
    // It may have to ask the user for a code, or say that a session has ended.
    let mut program = Command::new(&words[0]);
    let started = program.args(&words[1..]).stdout(Stdio::piped()).kill_on_drop(true).spawn();
    let output = async { started?.wait_with_output().await }.await;
    let output = output.map_err(|error| RemoteError::Process { command: command.clone(), error })?;
    let grant = serde_json::from_slice(&output.stdout).ok().filter(|_| output.status.success());
    grant.ok_or_else(|| RemoteError::NoCredentials(format!("`{command}`")))
}

async fn ask_container(client: &reqwest::Client, url: &str) -> Result<Grant, RemoteError> {
    const WHO: &str = "the container's credential agent";
    let proof = match variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE") {
        Some(file) => Some(token(file.into()).await?),
        None => variable("AWS_CONTAINER_AUTHORIZATION_TOKEN"),
    };
    let request =
        proof.into_iter().fold(client.get(url), |request, proof| request.header(header::AUTHORIZATION, proof));
    let json = document(accepted(WHO, request.send().await?).await?).await?;
    serde_json::from_str(&json).map_err(|_| RemoteError::NoCredentials(WHO.into()))
}
