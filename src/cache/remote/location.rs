//! Where shared entries lie: in an S3 bucket or a folder.

use std::{fs, io, path::PathBuf, time::Duration};

use reqwest::StatusCode;
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use url::Url;

use crate::{diagnostic::Problem, digest::Digest, disk, environment, net, redact};

const MAX_ENTRY_BYTES: usize = 256 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(30);
const URL_LIFE: Duration = Duration::from_secs(900);

pub enum Location {
    Folder(PathBuf),
    S3(Box<S3>),
}

pub struct S3 {
    bucket: Bucket,
    prefix: String,
    /// `None` for a bucket that anyone may read.
    credentials: Option<Credentials>,
    client: reqwest::Client,
}

impl Location {
    pub fn parse(text: &str) -> Result<Self, Box<Problem>> {
        if !text.contains("://") {
            return Ok(Self::Folder(text.into()));
        }
        let bad = |why: &str| {
            let help =
                "write s3://BUCKET/PREFIX (AWS_ENDPOINT_URL names a server other than Amazon's), or a folder's path";
            Box::new(Problem::new(format!("--cache-url cannot be used: {why}")).help(help))
        };
        let url = Url::parse(text).map_err(|error| bad(&error.to_string()))?;
        match url.scheme() {
            "file" => url.to_file_path().map(Self::Folder).map_err(|()| bad("it is not an absolute path")),
            "s3" => S3::new(&url).map(|s3| Self::S3(s3.into())).map_err(|why| bad(&why)),
            other => Err(bad(&format!("there is no `{other}` store"))),
        }
    }

    /// An entry that is too large comes back empty, and so fails its signature.
    pub async fn get(&self, key: Digest) -> Result<Option<Vec<u8>>, String> {
        match self {
            Self::S3(s3) => s3.get(key).await,
            Self::Folder(folder) => {
                let path = folder.join(key.to_string());
                let read = move |file| match disk::read_at_most(file, MAX_ENTRY_BYTES as u64) {
                    Err(error) if error.kind() == io::ErrorKind::FileTooLarge => Ok(Vec::new()),
                    bytes => bytes,
                };
                in_time(move || disk::if_present(fs::File::open(path).and_then(read))).await
            }
        }
    }

    pub async fn put(&self, key: Digest, bytes: Vec<u8>) -> Result<(), String> {
        match self {
            Self::S3(s3) => s3.put(key, bytes).await,
            Self::Folder(folder) => {
                let path = folder.join(key.to_string());
                in_time(move || disk::write_atomically(&path, &bytes)).await
            }
        }
    }
}

/// A folder on a network can hang like any server.
async fn in_time<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> Result<T, String> {
    match tokio::time::timeout(TIMEOUT, tokio::task::spawn_blocking(work)).await {
        Ok(Ok(result)) => result.map_err(|error| error.to_string()),
        _ => Err("its folder does not answer".into()),
    }
}

impl S3 {
    fn new(url: &Url) -> Result<Self, String> {
        let setting = |names: [&str; 2]| names.into_iter().find_map(environment::variable);
        let name = url.host_str().ok_or("it names no bucket")?;
        let region = setting(["AWS_REGION", "AWS_DEFAULT_REGION"]).unwrap_or_else(|| "us-east-1".into());
        let own = setting(["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"]);
        // Amazon's certificate does not cover a host made from a name with dots.
        let style = if own.is_some() || name.contains('.') { UrlStyle::Path } else { UrlStyle::VirtualHost };
        let endpoint = own.unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com"));
        let endpoint = endpoint.parse().map_err(|error| format!("the endpoint `{endpoint}` is no URL ({error})"))?;
        let credentials = Credentials::from_env();
        credentials.iter().flat_map(|it| it.token().into_iter().chain([it.secret()])).for_each(redact::register_secret);
        let client = net::client().connect_timeout(CONNECT_TIMEOUT).timeout(TIMEOUT).build();
        Ok(Self {
            bucket: Bucket::new(endpoint, style, name.to_owned(), region).map_err(|error| error.to_string())?,
            prefix: url.path().split('/').filter(|step| !step.is_empty()).map(|step| format!("{step}/")).collect(),
            credentials,
            client: client.map_err(explain)?,
        })
    }

    async fn get(&self, key: Digest) -> Result<Option<Vec<u8>>, String> {
        let url = self.bucket.get_object(self.credentials.as_ref(), &format!("{}{key}", self.prefix)).sign(URL_LIFE);
        let response = self.client.get(url).send().await.map_err(explain)?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        accepted(response.status())?;
        Ok(Some(net::body_within(response, MAX_ENTRY_BYTES).await.map_err(explain)?.unwrap_or_default()))
    }

    async fn put(&self, key: Digest, bytes: Vec<u8>) -> Result<(), String> {
        let url = self.bucket.put_object(self.credentials.as_ref(), &format!("{}{key}", self.prefix)).sign(URL_LIFE);
        accepted(self.client.put(url).body(bytes).send().await.map_err(explain)?.status())
    }
}

fn accepted(status: StatusCode) -> Result<(), String> {
    let remedy = match status {
        _ if status.is_success() => return Ok(()),
        StatusCode::FORBIDDEN => "; check the AWS_ credentials, which need GetObject, PutObject and ListBucket",
        StatusCode::NOT_FOUND => "; check that the bucket exists",
        _ if status.is_redirection() => "; check AWS_REGION",
        _ => "",
    };
    Err(format!("the server answered {status}{remedy}"))
}

/// Without the URL, which is signed.
fn explain(error: reqwest::Error) -> String {
    net::explain(&error.without_url())
}
