//! Finding a gateway where OpenShell's own CLI keeps it.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Deserialize;
use url::Url;

use crate::{
    backend::openshell::OpenShellError,
    diagnostic::suggestion,
    encoding,
    environment::{user_folder, variable},
    net,
};

/// Where a gateway is, and where its credentials are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GatewaySettings {
    pub url: Url,
    pub workspace: String,
    /// `None` for a URL that the CLI does not know, which has no credentials.
    pub registered: Option<Registered>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Registered {
    pub name: String,
    pub auth_mode: Option<String>,
}

#[derive(Deserialize)]
struct Metadata {
    gateway_endpoint: String,
    auth_mode: Option<String>,
}

impl GatewaySettings {
    /// `wanted` is the plan's name or URL. Without it the environment decides, and then the CLI's active gateway.
    pub fn find(wanted: Option<&str>) -> Result<Self, OpenShellError> {
        let chosen = wanted.map(String::from).or_else(selected).ok_or(OpenShellError::NoGateway)?;
        if !chosen.contains("://") {
            return Self::named(&chosen);
        }
        let url = parse_url(&chosen)?;
        // As in the CLI, a name beside OPENSHELL_GATEWAY_ENDPOINT lends its credentials to that address.
        let lender = variable("OPENSHELL_GATEWAY").filter(|name| wanted.is_none() && !name.contains("://"));
        let known = match lender {
            Some(name) => Self::named(&name)
                .ok()
                .and_then(|known| known.registered)
                .or(Some(Registered { name, auth_mode: None })),
            None => names()
                .iter()
                .flat_map(|name| Self::named(name))
                .find(|known| known.url == url)
                .and_then(|known| known.registered),
        };
        Ok(Self { url, workspace: workspace(), registered: known })
    }

    fn named(name: &str) -> Result<Self, OpenShellError> {
        let path = file(name, "metadata.json").ok_or_else(|| OpenShellError::UnknownGateway {
            name: name.into(),
            suggestion: suggestion(name, names()),
        })?;
        let metadata: Metadata = read_json(&path)?;
        let registered = Registered { name: name.to_owned(), auth_mode: metadata.auth_mode };
        Ok(Self { url: parse_url(&metadata.gateway_endpoint)?, workspace: workspace(), registered: Some(registered) })
    }

    /// A file in this gateway's folder, if it is there.
    pub fn file(&self, name: &str) -> Option<PathBuf> {
        file(&self.registered.as_ref()?.name, name)
    }

    pub fn is_loopback(&self) -> bool {
        net::is_loopback(&self.url)
    }
}

/// The name or URL of the gateway that the CLI would use.
pub fn selected() -> Option<String> {
    let written = |folder: PathBuf| Some(fs::read_to_string(folder.join("active_gateway")).ok()?.trim().to_owned());
    let active = || folders().filter_map(written).find(|name| !name.is_empty());
    variable("OPENSHELL_GATEWAY_ENDPOINT").or_else(|| variable("OPENSHELL_GATEWAY")).or_else(active)
}

pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T, OpenShellError> {
    let unreadable = |cause| OpenShellError::UnreadableSettings { path: path.into(), cause };
    let bytes = fs::read(path).map_err(|error| unreadable(Arc::new(error)))?;
    let text = encoding::decode(&bytes).map_err(|error| unreadable(Arc::new(error)))?;
    serde_json::from_str(&text).map_err(|error| unreadable(Arc::new(error)))
}

fn parse_url(text: &str) -> Result<Url, OpenShellError> {
    let plain = |url: &Url| !net::has_login(url) && url.path() == "/";
    net::web_url(text).filter(plain).ok_or(OpenShellError::BadUrl)
}

fn workspace() -> String {
    variable("OPENSHELL_WORKSPACE").unwrap_or_else(|| "default".into())
}

/// The user's folder, then the system's.
fn folders() -> impl Iterator<Item = PathBuf> {
    let system = variable("OPENSHELL_SYSTEM_GATEWAY_DIR").map(PathBuf::from).filter(|path| path.is_absolute());
    let (config, system) =
        (user_folder("XDG_CONFIG_HOME", ".config"), system.unwrap_or_else(|| "/etc/openshell".into()));
    config.map(|config| config.join("openshell")).into_iter().chain([system])
}

fn file(gateway: &str, name: &str) -> Option<PathBuf> {
    let is_one_step = Path::new(gateway).file_name().is_some_and(|last| last == gateway);
    folders().map(|folder| folder.join("gateways").join(gateway).join(name)).find(|path| is_one_step && path.exists())
}

fn names() -> Vec<String> {
    let entries = folders().flat_map(|folder| fs::read_dir(folder.join("gateways"))).flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}
