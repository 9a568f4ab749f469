//! Finding the cluster that `kubectl` would use.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;

use super::error::ClusterError;
use crate::{disk, encoding, environment::variable};

/// Where a pod has its own account's token.
const OWN_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The current context, with the entries that it names.
pub struct KubeContext {
    pub cluster: Located<KubeCluster>,
    pub user: Located<KubeUser>,
    pub namespace: Option<String>,
}

/// An entry, and the folder that its paths are relative to.
#[derive(Default)]
pub struct Located<T> {
    pub entry: T,
    pub dir: PathBuf,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct KubeCluster {
    pub server: String,
    pub certificate_authority: Option<PathBuf>,
    pub certificate_authority_data: Option<String>,
    pub insecure_skip_tls_verify: bool,
    pub tls_server_name: Option<String>,
    pub proxy_url: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct KubeUser {
    pub token: Option<String>,
    #[serde(rename = "tokenFile")]
    pub token_file: Option<PathBuf>,
    pub client_certificate: Option<PathBuf>,
    pub client_certificate_data: Option<String>,
    pub client_key: Option<PathBuf>,
    pub client_key_data: Option<String>,
    pub exec: Option<LoginPlugin>,
    pub auth_provider: Option<serde_json::Value>,
    #[serde(rename = "as")]
    pub impersonated: Option<String>,
    #[serde(rename = "as-groups")]
    pub impersonated_groups: Option<Vec<String>>,
}

/// A program that prints a credential, as those of the cloud providers do.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LoginPlugin {
    pub api_version: String,
    pub command: String,
    pub args: Option<Vec<String>>,
    pub env: Option<Vec<PluginVariable>>,
    pub provide_cluster_info: bool,
}

#[derive(Clone, Deserialize)]
pub struct PluginVariable {
    pub name: String,
    pub value: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Kubeconfig {
    current_context: Option<String>,
    contexts: Option<Vec<NamedEntry<ContextEntry>>>,
    clusters: Option<Vec<NamedEntry<KubeCluster>>>,
    users: Option<Vec<NamedEntry<KubeUser>>>,
}

#[derive(Deserialize)]
struct NamedEntry<T> {
    name: String,
    #[serde(alias = "cluster", alias = "user")]
    context: Option<T>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct ContextEntry {
    cluster: String,
    user: String,
    namespace: Option<String>,
}

impl KubeContext {
    /// From the files that `$KUBECONFIG` lists, else `~/.kube/config`, else the pod that this runs in.
    pub fn find() -> Result<Self, ClusterError> {
        let paths: Vec<PathBuf> = match variable("KUBECONFIG") {
            Some(list) => env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect(),
            None => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
        };
        let files: Vec<_> = paths.iter().filter_map(|path| read(path).transpose()).collect::<Result<_, _>>()?;
        if files.is_empty() {
            let places: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
            return Self::of_own_pod().ok_or(ClusterError::NoConfig(places.join(" or ")));
        }
        let current = files.iter().find_map(|file| file.entry.current_context.as_ref().filter(|it| !it.is_empty()));
        let context = first(&files, "context", current.ok_or(ClusterError::NoContext)?, |it| &it.contexts)?.entry;
        Ok(Self {
            cluster: first(&files, "cluster", &context.cluster, |it| &it.clusters)?,
            user: match context.user.as_str() {
                "" => Located::default(),
                name => first(&files, "user", name, |it| &it.users)?,
            },
            namespace: context.namespace.filter(|it| !it.is_empty()),
        })
    }

    fn of_own_pod() -> Option<Self> {
        let (host, port) = (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        let dir = PathBuf::from(OWN_ACCOUNT);
        let namespace = fs::read_to_string(dir.join("namespace")).ok()?;
        let (server, certificate_authority) = (format!("https://{host}:{port}"), Some("ca.crt".into()));
        let cluster = KubeCluster { server, certificate_authority, ..KubeCluster::default() };
        Some(Self {
            cluster: Located { entry: cluster, dir: dir.clone() },
            user: Located { entry: KubeUser { token_file: Some("token".into()), ..KubeUser::default() }, dir },
            namespace: Some(namespace.trim().to_owned()),
        })
    }
}

impl<T> Located<T> {
    /// What a pair of settings such as `client-key-data` and `client-key` holds. The first outranks the second.
    pub fn content(
        &self,
        setting: &'static str,
        data: &Option<String>,
        file: &Option<PathBuf>,
    ) -> Result<Option<Vec<u8>>, ClusterError> {
        if let Some(data) = data.as_ref().filter(|data| !data.is_empty()) {
            let decoded = BASE64_STANDARD.decode(data.split_whitespace().collect::<String>());
            return decoded.map(Some).map_err(|_| ClusterError::Unusable { setting, why: "it is not Base64".into() });
        }
        let path = file.as_ref().filter(|file| !file.as_os_str().is_empty()).map(|file| self.dir.join(file));
        path.map(|path| fs::read(&path).map_err(|cause| ClusterError::Unreadable { path, cause })).transpose()
    }
}

/// A YAML or JSON file. An error gives only its place, since the lines around it may hold a token.
pub fn parse<T: serde::de::DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T, ClusterError> {
    let invalid = |why: String| ClusterError::Invalid { path: path.into(), why };
    serde_saphyr::from_str(&encoding::decode(bytes).map_err(|error| invalid(error.to_string()))?).map_err(|error| {
        let line = error.location().map_or(1, |location| location.line());
        invalid(format!("line {line} is not the YAML that belongs there; correct it"))
    })
}

fn read(path: &Path) -> Result<Option<Located<Kubeconfig>>, ClusterError> {
    let unreadable = |cause| ClusterError::Unreadable { path: path.into(), cause };
    let Some(bytes) = disk::if_present(fs::read(path)).map_err(unreadable)? else { return Ok(None) };
    let dir = std::path::absolute(path).map_err(unreadable)?.with_file_name("");
    Ok(Some(Located { entry: parse::<Option<_>>(path, &bytes)?.unwrap_or_default(), dir }))
}

/// The first file that has an entry of this name decides.
fn first<T: Clone + Default>(
    files: &[Located<Kubeconfig>],
    kind: &'static str,
    name: &str,
    list: impl Fn(&Kubeconfig) -> &Option<Vec<NamedEntry<T>>>,
) -> Result<Located<T>, ClusterError> {
    let found = files.iter().find_map(|file| {
        let named = list(&file.entry).iter().flatten().find(|entry| entry.name == name)?;
        Some(Located { entry: named.context.clone().unwrap_or_default(), dir: file.dir.clone() })
    });
    found.ok_or_else(|| ClusterError::Unknown { kind, name: name.into() })
}
