//! Objects in an S3 bucket.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use reqwest::StatusCode;
use rusty_s3::{Bucket, S3Action, UrlStyle};

use super::{
    answer::{accepted, document, element, elements},
    credentials::AwsLogin,
    error::{BadLocation, RemoteError},
    profile::AwsProfile,
};
use crate::{environment::variable, net};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
pub const TIMEOUT: Duration = Duration::from_secs(30);
const URL_LIFE: Duration = Duration::from_secs(900);
const RETRIES: usize = 4;
const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const MOST_LISTED: usize = 1_000_000;
const WHO: &str = "the server";

pub struct S3 {
    bucket: Bucket,
    prefix: String,
    login: AwsLogin,
    client: reqwest::Client,
}

impl S3 {
    /// `path` is `BUCKET/PREFIX`. As with `aws s3`, each of its characters stands for itself.
    pub fn new(path: &str) -> Result<Self, BadLocation> {
        let (name, prefix) = path.split_once('/').unwrap_or((path, ""));
        if name.is_empty() {
            return Err(BadLocation::NoBucket);
        }
        let profile = AwsProfile::load()?;
        let setting =
            |names: [&str; 2], in_profile| names.into_iter().find_map(variable).or_else(|| profile.get(in_profile));
        let region = setting(["AWS_REGION", "AWS_DEFAULT_REGION"], "region").unwrap_or_else(|| "us-east-1".into());
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let amazon = |service| format!("https://{service}.{region}.{domain}");
        let own = setting(["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"], "endpoint_url");
        let sts =
            setting(["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"], "endpoint_url").unwrap_or_else(|| amazon("sts"));
        // Amazon's certificate does not cover a host made from a name with dots.
        let style = if own.is_some() || name.contains('.') { UrlStyle::Path } else { UrlStyle::VirtualHost };
        let endpoint = own.unwrap_or_else(|| amazon("s3"));
        let url = endpoint.parse().map_err(|error| BadLocation::Endpoint { endpoint, error })?;
        Ok(Self {
            bucket: Bucket::new(url, style, name.to_owned(), region)?,
            prefix: prefix.split('/').filter(|step| !step.is_empty()).map(|step| format!("{step}/")).collect(),
            login: AwsLogin::find(&profile, &sts),
            client: net::client()
                .connect_timeout(CONNECT_TIMEOUT)
                .timeout(TIMEOUT)
                .build()
                .map_err(BadLocation::Client)?,
        })
    }

    /// An object of more than `most` bytes comes back empty.
    pub async fn get(&self, name: &str, most: usize) -> Result<Option<Vec<u8>>, RemoteError> {
        retry(|| async {
            let credentials = self.login.credentials(&self.client).await?;
            let url = self.bucket.get_object(credentials.as_ref(), &format!("{}{name}", self.prefix)).sign(URL_LIFE);
            match accepted(WHO, self.client.get(url).send().await?).await {
                Err(RemoteError::Answered { status: StatusCode::NOT_FOUND, code, .. }) if code != "NoSuchBucket" => {
                    Ok(None)
                }
                answer => Ok(Some(net::body_within(answer?, most).await?.unwrap_or_default())),
            }
        })
        .await
    }

    /// The names of the objects in `folder`.
    pub async fn list(&self, folder: &str) -> Result<Vec<String>, RemoteError> {
        let (prefix, mut names, mut next) = (format!("{}{folder}/", self.prefix), Vec::new(), None::<String>);
        loop {
            let page = retry(|| async {
                let credentials = self.login.credentials(&self.client).await?;
                // ListObjectsV2 is a GET of the bucket itself.
                let mut action = self.bucket.get_object(credentials.as_ref(), "");
                action.query_mut().insert("list-type", "2");
                action.query_mut().insert("prefix", prefix.as_str());
                next.iter().for_each(|token| action.query_mut().insert("continuation-token", token.as_str()));
                document(accepted(WHO, self.client.get(action.sign(URL_LIFE)).send().await?).await?).await
            })
            .await?;
            names.extend(elements(&page, "Key").filter_map(|key| Some(key.rsplit_once('/')?.1.to_owned())));
            match (element(&page, "IsTruncated").as_deref(), element(&page, "NextContinuationToken")) {
                (Some("false"), _) => return Ok(names),
                (Some(_), token @ Some(_)) if token != next && names.len() < MOST_LISTED => next = token,
                _ => return Err(RemoteError::BadList),
            }
        }
    }

    pub async fn put(&self, name: &str, bytes: Bytes) -> Result<(), RemoteError> {
        retry(|| async {
            let credentials = self.login.credentials(&self.client).await?;
            let url = self.bucket.put_object(credentials.as_ref(), &format!("{}{name}", self.prefix)).sign(URL_LIFE);
            accepted(WHO, self.client.put(url).body(bytes.clone()).send().await?).await.map(drop)
        })
        .await
    }
}

/// S3 answers 500 and 503 now and then, and expects to be asked again.
async fn retry<T, F: Future<Output = Result<T, RemoteError>>>(attempt: impl FnMut() -> F) -> Result<T, RemoteError> {
    attempt
        .retry(ExponentialBuilder::new().with_min_delay(FIRST_WAIT).with_max_times(RETRIES).with_jitter())
        .adjust(|error, usual| Some(error.least_wait().filter(|wait| *wait <= LONGEST_WAIT)?.max(usual?)))
        .notify(|error, wait| tracing::debug!("the shared cache: {error}; asking again in {wait:?}"))
        .await
}
