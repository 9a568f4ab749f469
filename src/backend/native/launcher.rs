//! From a sandbox in a plan to the instructions for a jail.

use std::{collections::BTreeSet, path::Path, sync::Arc};

use async_trait::async_trait;
use tokio::sync::OnceCell;

use super::{
    duplicate::{self, Duplicate},
    egress::Egress,
    error::NativeError,
    instance::NativeInstance,
    programs::Programs,
    sockets::Sockets,
    warden::{Handover, Warden},
};
use crate::{
    backend::{self, BackendError, Host, Instance, Launcher},
    cache::Ingredients,
    digest::random_hex,
    image,
    jail::{Failure, Guard, Limits, Protection, Spec, Started, Tree},
    model::{Agent, Landlock, Sandbox},
    record::SandboxReport,
    redact::Text,
    witness::{Access, Provisions, Witness},
};

/// Above the ports that the kernel hands out, and the same in every sandbox so that recordings replay.
const WITNESS_PORT: u16 = 61080;

pub struct NativeLauncher {
    host: Arc<Host>,
    sandbox: Arc<Sandbox>,
    image: Option<image::Resolved>,
    mountable: OnceCell<bool>,
    copy: OnceCell<Duplicate>,
}

impl From<Failure> for BackendError {
    fn from(failure: Failure) -> Self {
        NativeError::Jail(failure).into()
    }
}

impl NativeLauncher {
    pub async fn new(host: &Arc<Host>, sandbox: &Arc<Sandbox>) -> Result<Self, BackendError> {
        let image = match &sandbox.agent {
            Agent::Image(image) => Some(host.images.resolve(image).await?),
            Agent::Source(source) if !source.full.is_dir() => {
                return Err(NativeError::NoSource(source.clone()).into());
            }
            _ => None,
        };
        Ok(Self {
            host: host.clone(),
            sandbox: sandbox.clone(),
            image,
            mountable: OnceCell::new(),
            copy: OnceCell::new(),
        })
    }

    fn witness_port(&self) -> u16 {
        WITNESS_PORT + u16::from(self.sandbox.port == WITNESS_PORT)
    }

    fn workdir(&self, root: Option<&image::Root>) -> String {
        match root {
            Some(root) => format!("/{}", root.config.working_dir.as_deref().unwrap_or("").trim_matches('/')),
            None => Tree::APP.into(),
        }
    }

    fn spec(&self, provisions: Provisions, root: Option<&image::Root>) -> Result<Spec, BackendError> {
        let (sandbox, policy, limits) = (&self.sandbox, &self.sandbox.policy, &self.sandbox.policy.limits);
        let (tree, config) = match (root, &sandbox.agent) {
            (Some(root), _) => (Tree::Image(root.dir.clone().into()), root.config.clone()),
            (None, Agent::Source(source)) => {
                // Unbuffered, so that the last lines of an agent that hangs are there to show.
                let env =
                    [("LANG", "C.UTF-8"), ("PYTHONUNBUFFERED", "1")].map(|(name, value)| (name.into(), value.into()));
                (Tree::Source(source.full.clone().into()), image::Config { env: env.into(), ..Default::default() })
            }
            (None, _) => unreachable!("an image has a root, and an endpoint has a back end of its own"),
        };

        let command = backend::command(sandbox, &config)?;
        let env = config.env.into_iter().chain(sandbox.variables()).chain(provisions.env).collect();

        let (user, group) = match (&policy.user, config.user.as_deref().unwrap_or("")) {
            (Some(user), _) => (user.as_str(), ""),
            (None, image) => image.split_once(':').unwrap_or((image, "")),
        };
        let named = |name: &str| (!name.is_empty()).then(|| name.to_owned());

        let workdir = self.workdir(root);
        let mut read_write = policy.read_write.clone();
        read_write.extend((policy.write_workdir && workdir != "/").then(|| workdir.clone()));

        Ok(Spec {
            tree,
            command,
            env,
            workdir,
            user: named(user),
            group: policy.group.clone().or_else(|| named(group)),
            files: provisions.files,
            read_only: policy.read_only.clone(),
            read_write,
            landlock_required: policy.landlock == Landlock::Required,
            limits: Limits { memory: limits.memory(), processes: limits.processes(), disk: limits.disk() },
            witness_port: self.witness_port(),
            off: Guard::switched_off(),
        })
    }

    /// Whether mounting the agent's folder would show the agent all that is in it.
    async fn is_mountable(&self, spec: &Spec) -> bool {
        let Tree::Source(_) = spec.tree else { return true };
        let look = async || {
            let mut written = spec.read_write.iter().chain(spec.files.iter().map(|(path, _)| path));
            let writes = written.any(|path| Path::new(path).starts_with(Tree::APP));
            let (host, folder) = (self.host.clone(), spec.tree.path().to_owned());
            let hindered =
                move || host.native.mounts().any_within(&folder) || duplicate::has_strangers(&folder, writes);
            matches!(tokio::task::spawn_blocking(hindered).await, Ok(false))
        };
        *self.mountable.get_or_init(look).await
    }

    /// Starts a jail on the agent's folder or, where that cannot be mounted, on a copy.
    pub async fn launch(
        &self,
        provisions: Provisions,
        root: Option<&image::Root>,
    ) -> Result<(Warden, Handover), BackendError> {
        let mut spec = self.spec(provisions, root)?;
        let folder = spec.tree.path().to_owned();
        if !self.copy.initialized() && self.is_mountable(&spec).await {
            match Warden::start(&spec, &self.host.cleanup).await {
                Err(Failure::Unmountable(_)) => {}
                started => return Ok(started?),
            }
        }
        let copy = self.copy.get_or_try_init(|| Duplicate::of(folder, self.host.cache_dir.clone())).await?;
        spec.tree = spec.tree.at(&copy.path());
        Ok(Warden::start(&spec, &self.host.cleanup).await?)
    }

    pub fn report(&self, started: &Started, root: Option<&image::Root>) -> SandboxReport {
        let enforced: BTreeSet<_> = started.confinement.enforced.iter().copied().collect();
        let off = Guard::switched_off();
        let notes = [
            (!off.is_empty()).then(|| format!("this debug build was told to switch off: {off:?}")),
            (!enforced.contains(&Protection::Landlock)).then(|| {
                "Landlock is not in force, so the agent can read all of its own root, whatever the policy lists".into()
            }),
            started.confinement.host_root.then(|| {
                "the agent has the host's root as its user, with no capabilities, because no other user is mapped here: \
                 it can read root's files under /usr, and its processes are counted rather than refused"
                    .into()
            }),
            (self.sandbox.policy.write_workdir && self.workdir(root) == "/")
                .then(|| "the working directory is /, which stays read-only".into()),
            started.blind.clone(),
        ];
        SandboxReport {
            backend: "native".into(),
            id: format!("native-{}", random_hex(6)),
            isolated: off.is_empty() && Protection::ALL.iter().all(|protection| enforced.contains(protection)),
            enforced: enforced.iter().map(|protection| protection.name().into()).collect(),
            image: match &self.sandbox.agent {
                Agent::Image(image) => Some(image.reference.clone()),
                _ => None,
            },
            digest: self.image.as_ref().map(|image| image.digest.clone()),
            notes: notes.into_iter().flatten().map(Text::new).collect(),
        }
    }
}

#[async_trait]
impl Launcher for NativeLauncher {
    fn fingerprint(&self, ingredients: &mut Ingredients) -> bool {
        ingredients.add("the set of protections", self.host.native.kernel());
        match &self.image {
            Some(image) => ingredients.add("the image's digest", &image.digest),
            None => ingredients.add("the host's runtime", self.host.native.runtime().0),
        }
        true
    }

    fn caveat(&self) -> Option<&str> {
        self.image.as_ref()?.note.as_deref()
    }

    async fn start(&self, witness: &Arc<Witness>) -> Result<Box<dyn Instance>, BackendError> {
        let root = match &self.image {
            Some(image) => Some(self.host.images.unpack(image).await?),
            None => None,
        };
        let authority = format!("127.0.0.1:{}", self.witness_port());
        let access = Access { authority, token: false, proxy: true, files_dir: "/run/gauntlet".into() };
        let (warden, handover) = self.launch(witness.provisions(Some(&access))?, root.as_deref()).await?;

        let Handover { started, sockets, listener, proc, tap } = handover;
        let unusable = NativeError::Sockets;
        let sockets = Arc::new(Sockets::new(sockets).map_err(unusable)?);
        let programs = Programs::new(proc, &self.sandbox.policy);
        let egress = Egress::start(witness.clone(), sockets.clone(), programs, listener, tap).map_err(unusable)?;
        let report = self.report(&started, root.as_deref());
        let port = self.sandbox.port;
        Ok(Box::new(NativeInstance { warden, sockets, egress, report, blind: started.blind, port, _root: root }))
    }
}
