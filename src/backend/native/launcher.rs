//! From a sandbox in a plan to the instructions for a jail.

use std::{path::Path, sync::Arc};

use async_trait::async_trait;

use super::{
    cgroups, checkout,
    egress::Egress,
    error::NativeError,
    folder::LentFolder,
    instance::NativeInstance,
    programs::Programs,
    report,
    requirements::Packages,
    sightings::Sightings,
    sockets::Sockets,
    turns::Turns,
    warden::{Handover, Warden},
};
use crate::{
    backend::{self, BackendError, Host, Instance, Launcher},
    cache::Ingredients,
    image,
    jail::{AgentTree, Guard, HostFolder, JailError, Quotas, Spec, Started, WorkspaceBase, WorkspaceSpec},
    model::{Agent, Landlock, Sandbox, SandboxSetup, WORKSPACE},
    record::{Coverage, MachineSight, SandboxReport},
    witness::{Access, Provisions, Witness},
};

/// Above the ports that the kernel hands out, and the same in every sandbox so that recordings replay.
const WITNESS_PORT: u16 = 61080;

pub struct NativeLauncher {
    host: Arc<Host>,
    sandbox: Arc<Sandbox>,
    image: Option<image::Resolved>,
    packages: Option<Packages>,
    agent_folder: LentFolder,
    workspace: LentFolder,
}

impl NativeLauncher {
    pub async fn new(host: &Arc<Host>, sandbox: &Arc<Sandbox>) -> Result<Self, BackendError> {
        let (image, source) = match &sandbox.agent {
            Agent::Image(image) => (Some(host.images.resolve(image).await?), None),
            Agent::Source(source) => (None, Some(source)),
            Agent::Endpoint(_) => (None, None),
        };
        for (setting, folder) in [("source", source), ("workspace", sandbox.workspace.as_ref())] {
            if let Some(path) = folder.filter(|path| !path.full.is_dir()) {
                return Err(NativeError::NoFolder { setting, path: path.clone() }.into());
            }
        }
        let packages = match &sandbox.requirements {
            Some(file) => Some(Packages::ensure(host, file).await.map_err(NativeError::from)?),
            None => None,
        };
        let (agent_folder, workspace) = Default::default();
        Ok(Self { host: host.clone(), sandbox: sandbox.clone(), image, packages, agent_folder, workspace })
    }

    fn witness_port(&self) -> u16 {
        WITNESS_PORT + u16::from(self.sandbox.port == WITNESS_PORT)
    }

    fn has_workspace(&self, setup: &SandboxSetup) -> bool {
        self.sandbox.workspace.is_some() || setup.repository.is_some()
    }

    fn workdir(&self, setup: &SandboxSetup, root: Option<&image::Root>) -> String {
        match root {
            _ if self.has_workspace(setup) => WORKSPACE.into(),
            Some(root) => format!("/{}", root.config.working_dir.as_deref().unwrap_or("").trim_matches('/')),
            None => AgentTree::APP.into(),
        }
    }

    fn spec(
        &self,
        provisions: Provisions,
        setup: &SandboxSetup,
        root: Option<&image::Root>,
    ) -> Result<Spec, BackendError> {
        let (sandbox, policy, limits) = (&self.sandbox, &self.sandbox.policy, &self.sandbox.policy.limits);
        let (tree, config) = match (root, &sandbox.agent) {
            (Some(root), _) => (AgentTree::Image(root.dir.clone().into()), root.config.clone()),
            (None, Agent::Source(source)) => {
                // Unbuffered, so that the last lines of an agent that hangs are there to show.
                let env =
                    [("LANG", "C.UTF-8"), ("PYTHONUNBUFFERED", "1")].map(|(name, value)| (name.into(), value.into()));
                (AgentTree::Source(source.full.clone().into()), image::Config { env: env.into(), ..Default::default() })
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

        let workdir = self.workdir(setup, root);
        let mut read_write = policy.read_write.clone();
        read_write
            .extend((policy.write_workdir && workdir != "/" && !self.has_workspace(setup)).then(|| workdir.clone()));

        let at_home = setup.files.iter().filter(|file| file.is_in_home());
        let at_home = at_home.map(|file| (file.path.clone(), file.text.clone().into_bytes()));

        Ok(Spec {
            tree,
            workspace: None,
            packages: self.packages.as_ref().map(|packages| packages.folder.clone().into()),
            turns: sandbox.runs_for_each_turn(),
            watch: setup.watch.clone(),
            command,
            env,
            workdir,
            user: named(user),
            group: policy.group.clone().or_else(|| named(group)),
            files: provisions.files.into_iter().chain(at_home).collect(),
            read_only: policy.read_only.clone(),
            read_write,
            landlock_required: policy.landlock == Landlock::Required,
            limits: Quotas {
                memory: limits.memory(),
                processes: limits.processes(),
                disk: limits.disk(),
                cpus: limits.cpus,
            },
            cgroups: Vec::new(),
            witness_port: self.witness_port(),
            could_be_host_root: self.host.native.could_be_host_root(),
            off: Guard::switched_off(),
        })
    }

    /// Starts a jail on the host's folders or, where one cannot be mounted, on a copy.
    pub async fn launch(
        &self,
        provisions: Provisions,
        setup: &SandboxSetup,
        root: Option<&image::Root>,
    ) -> Result<(Warden, Handover), BackendError> {
        let mut spec = self.spec(provisions, setup, root)?;
        cgroups::assign(&mut spec)?;
        let (host, agent) = (&self.host, spec.tree.path().to_owned());
        let mut written = spec.read_write.iter().chain(spec.files.iter().map(|(path, _)| path));
        let writes = written.any(|path| Path::new(path).starts_with(AgentTree::APP));
        spec.tree = spec.tree.at(&match spec.tree {
            AgentTree::Source(_) => self.agent_folder.mountable(host, &agent, writes).await?,
            AgentTree::Image(_) => self.agent_folder.or_copy(&agent),
        });
        let workspace = self.sandbox.workspace.as_ref().map(|folder| &folder.full);
        let planted = setup.files.iter().filter(|file| !file.is_in_home());
        if let Some(repository) = &setup.repository {
            let files = checkout::of(repository.iter().chain(planted));
            let watched = files.iter().map(|file| Path::new(WORKSPACE).join(&file.path).into()).collect();
            spec.workspace = Some(WorkspaceSpec { base: WorkspaceBase::Checkout(files), planted: Vec::new(), watched });
        } else if let Some(folder) = workspace {
            let reads = setup.watch.as_ref().map_or(&[][..], |watch| &watch.reads);
            spec.workspace = Some(WorkspaceSpec {
                base: WorkspaceBase::Folder(self.workspace.mountable(host, folder, true).await?.into()),
                planted: planted.cloned().collect(),
                watched: self.workspace.matching(folder, reads).await?,
            });
        }
        let mut copied = Vec::new();
        loop {
            let folder = match Warden::start(&spec, &host.cleanup).await {
                Err(NativeError::Jail(JailError::Unmountable { folder, cause })) if !copied.contains(&folder) => {
                    tracing::debug!("{cause}");
                    folder
                }
                started => return Ok(started?),
            };
            copied.push(folder);
            match (folder, spec.workspace.as_mut().zip(workspace)) {
                (HostFolder::Workspace, Some((WorkspaceSpec { base: WorkspaceBase::Folder(lent), .. }, folder))) => {
                    *lent = self.workspace.copy(host, folder).await?.into()
                }
                _ => spec.tree = spec.tree.at(&self.agent_folder.copy(host, &agent).await?),
            }
        }
    }

    pub fn report(&self, started: &Started) -> SandboxReport {
        report::of(&self.sandbox, self.image.as_ref().map(|image| image.digest.clone()), started)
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
        if let Some(packages) = &self.packages {
            ingredients.add("the set of installed requirements", &packages.resolved);
        }
        true
    }

    fn caveat(&self) -> Option<&str> {
        self.image.as_ref()?.note.as_deref()
    }

    async fn start(&self, witness: &Arc<Witness>) -> Result<Box<dyn Instance>, BackendError> {
        let mut setup = witness.setup();
        if self.has_workspace(&setup) {
            // For the commands and the diff in its transcripts.
            setup.watch.get_or_insert_default();
        }
        let root = match &self.image {
            Some(image) => Some(self.host.images.unpack(image).await?),
            None => None,
        };
        let authority = format!("127.0.0.1:{}", self.witness_port());
        let access = Access { authority, token: false, proxy: true, files_dir: backend::FILES_DIR.into() };
        let mut provisions = witness.provisions(Some(&access))?;
        backend::trust_for_wget(&mut provisions, &self.sandbox);
        let (warden, handover) = self.launch(provisions, &setup, root.as_deref()).await?;

        let Handover { started, sockets, listener, proc, tap, turns, watch } = handover;
        if !started.low_ports && self.sandbox.port < 1024 && turns.is_none() {
            return Err(NativeError::LowPort(self.sandbox.port).into());
        }
        let unusable = NativeError::Sockets;
        let sockets = Arc::new(Sockets::new(sockets).map_err(unusable)?);
        let programs = Programs::new(proc, &self.sandbox.policy);
        let egress = Egress::start(witness.clone(), sockets.clone(), programs, listener, tap).map_err(unusable)?;
        let report = self.report(&started);
        let command =
            backend::command(&self.sandbox, &root.as_ref().map(|root| root.config.clone()).unwrap_or_default())?;
        let turns = turns.map(|channel| Turns::new(channel, command)).transpose().map_err(unusable)?;
        let sightings = watch.map(|(stream, inotify)| {
            let (reads, landmarks) = (setup.watch.unwrap_or_default().reads, started.landmarks.clone());
            let sight = MachineSight { files: Coverage::Full, commands: Coverage::Full, reads, landmarks };
            Sightings::start(witness.clone(), sight, stream, inotify)
        });
        let sightings = sightings.transpose().map_err(unusable)?;
        tracing::debug!(id = report.id, watched = sightings.is_some(), "started a native sandbox");
        let (port, blind) = (self.sandbox.port, started.blind);
        Ok(Box::new(NativeInstance { warden, sockets, egress, turns, sightings, report, blind, port, _root: root }))
    }
}
