//! One container, from its making to its removal.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    net::Ipv4Addr,
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use bollard::{
    errors::Error as DaemonError,
    models::{ContainerCreateBody, HealthConfig, HostConfig, HostConfigLogConfig, PortBinding},
    query_parameters::{CreateContainerOptions, LogsOptions, UploadToContainerOptions},
};
use bytesize::ByteSize;
use futures::StreamExt;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::oneshot,
    task::JoinHandle,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{BackendError, DockerEngine, DockerError, Instance, NO_BRIDGE, Recipe, orphans, turn, upload};
use crate::{
    backend::{
        self,
        port::Port,
        turn::{TurnInput, TurnOutput},
    },
    digest::random_hex,
    model::{Sandbox, SandboxSetup, WORKSPACE},
    net::Stream,
    record::{Coverage, LimitHold, LimitKind, Notice, SandboxReport, Sight},
    redact::{Tail, Text},
    witness::{Access, Provisions, Witness},
};

pub struct Container {
    engine: Arc<DockerEngine>,
    command: Vec<String>,
    /// The port on this machine's loopback that leads to the agent's.
    port: u16,
    memory: u64,
    report: SandboxReport,
    /// Where the witness listens, on the bridge.
    door: Option<Port>,
    removal: DropGuard,
    removed: JoinHandle<()>,
}

impl Container {
    pub async fn start(
        recipe: &Recipe,
        image: &str,
        witness: &Arc<Witness>,
        setup: &SandboxSetup,
    ) -> Result<Self, BackendError> {
        let Recipe { host, engine, sandbox, .. } = recipe;
        let command = backend::command(sandbox, &recipe.image.config)?;
        let (door, access) = match engine.bridge {
            Some(address) => Some(listen(address, witness).await?),
            None => None,
        }
        .unzip();
        let mut provisions = witness.provisions(access.as_ref())?;
        backend::trust_for_wget(&mut provisions, sandbox);
        let Provisions { env, files, .. } = provisions;
        let (workspace, planted) = (sandbox.workspace.clone(), setup.files.clone());
        let pack = move || {
            let workspace = workspace.map(|folder| upload::workspace(&folder.full, &planted));
            workspace
                .into_iter()
                .chain((!files.is_empty()).then(|| upload::provisions(&files)))
                .collect::<io::Result<_>>()
        };
        let archives = tokio::task::spawn_blocking(pack).await.map_err(|_| DockerError::Abandoned)?;
        let archives = archives.map_err(DockerError::Upload)?;
        let name = format!("gauntlet-{}", random_hex(6));
        let body = describe(sandbox, engine, image, env);

        // One task makes the container and removes it, so that being dropped halfway cannot leave one behind.
        let (done, (tell, told)) = (CancellationToken::new(), oneshot::channel());
        let removal = done.clone().drop_guard();
        let removed = host.cleanup.spawn({
            let (engine, name, notify) = (engine.clone(), name.clone(), host.notify.clone());
            async move {
                let watch = orphans::watch(&engine.address, &name);
                let _ = tell.send(launch(&engine, &name, body, archives).await);
                done.cancelled().await;
                match orphans::remove_container(&engine.client, &name).await {
                    Ok(()) | Err(DaemonError::DockerResponseServerError { status_code: 404, .. }) => {}
                    Err(error) => notify(Notice::warning(format!(
                        "cannot remove the container {name}: {error}; the next run will try again"
                    ))),
                }
                drop(watch);
            }
        });
        told.await.map_err(|_| DockerError::Abandoned)??;

        let inspected = engine.client.inspect_container(&name, None).await?;
        let bindings = inspected.network_settings.and_then(|settings| settings.ports?.remove(&port_name(sandbox))?);
        // An agent that has exited already has no port. Connecting fails, and `ended` says why.
        let port = bindings.into_iter().flatten().find_map(|binding| binding.host_port?.parse().ok()).unwrap_or(0);
        let in_force = inspected.host_config.unwrap_or_default();
        let memory = in_force.memory.and_then(|bytes| bytes.try_into().ok()).unwrap_or(0);
        let report = report(recipe, name, &in_force);
        Ok(Self { engine: engine.clone(), command, port, memory, report, door, removal, removed })
    }
}

async fn listen(bridge: Ipv4Addr, witness: &Arc<Witness>) -> Result<(Port, Access), BackendError> {
    let failed = |cause| DockerError::Listen { bridge, cause };
    let listener = TcpListener::bind((bridge, 0)).await.map_err(failed)?;
    let authority = listener.local_addr().map_err(failed)?.to_string();
    let access = Access { authority, token: true, proxy: true, files_dir: backend::FILES_DIR.into() };
    Ok((Port::open(vec![listener], witness), access))
}

fn port_name(sandbox: &Sandbox) -> String {
    format!("{}/tcp", sandbox.port)
}

fn describe(
    sandbox: &Sandbox,
    engine: &DockerEngine,
    image: &str,
    provided: Vec<(String, String)>,
) -> ContainerCreateBody {
    let Sandbox { policy, .. } = sandbox;
    let env: BTreeMap<_, _> = sandbox.variables().chain(provided).collect();
    let memory = engine.limits_memory.then(|| policy.limits.memory().try_into().unwrap_or(i64::MAX));
    let loopback = PortBinding { host_ip: Some(Ipv4Addr::LOCALHOST.to_string()), host_port: None };
    // A shell that waits for input keeps the container up between turns.
    let turns = sandbox.runs_for_each_turn();
    ContainerCreateBody {
        image: Some(image.into()),
        // Docker drops the image's cmd when it is given an entrypoint.
        entrypoint: if turns { Some(vec!["sh".into()]) } else { sandbox.command.clone() },
        open_stdin: Some(turns),
        working_dir: sandbox.workspace.as_ref().map(|_| WORKSPACE.into()),
        env: Some(env.iter().map(|(name, value)| format!("{name}={value}")).collect()),
        user: policy.user.as_ref().map(|user| policy.group.iter().fold(user.clone(), |user, group| user + ":" + group)),
        labels: Some(orphans::labels()),
        exposed_ports: Some(vec![port_name(sandbox)]),
        healthcheck: Some(HealthConfig { test: Some(vec!["NONE".into()]), ..HealthConfig::default() }),
        host_config: Some(HostConfig {
            network_mode: Some("bridge".into()),
            port_bindings: Some(HashMap::from([(port_name(sandbox), Some(vec![loopback]))])),
            memory,
            memory_swap: memory,
            pids_limit: engine.limits_processes.then(|| policy.limits.processes().into()),
            // The daemon refuses more than it has.
            nano_cpus: policy
                .limits
                .cpus
                .zip(engine.limits_cpus)
                .map(|(cpus, all)| (cpus.min(all as f64) * 1e9) as i64),
            // With raw sockets it could pose as a neighbour on the bridge, and read that one's token.
            cap_drop: Some(vec!["NET_RAW".into(), "MKNOD".into()]),
            security_opt: Some(vec!["no-new-privileges".into()]),
            log_config: Some(HostConfigLogConfig {
                typ: Some("json-file".into()),
                config: Some(HashMap::from([("max-size".into(), "1m".into()), ("max-file".into(), "2".into())])),
            }),
            ..HostConfig::default()
        }),
        ..ContainerCreateBody::default()
    }
}

async fn launch(
    engine: &DockerEngine,
    name: &str,
    body: ContainerCreateBody,
    archives: Vec<Vec<u8>>,
) -> Result<(), BackendError> {
    let options = CreateContainerOptions { name: Some(name.into()), ..CreateContainerOptions::default() };
    engine.client.create_container(Some(options), body).await?;
    for archive in archives {
        let options = UploadToContainerOptions { path: "/".into(), ..UploadToContainerOptions::default() };
        engine.client.upload_to_container(name, Some(options), bollard::body_full(archive.into())).await?;
    }
    tracing::debug!(name, "starting a container");
    Ok(engine.client.start_container(name, None).await?)
}

/// Lists the limits that the daemon says are in force, not those that were asked for.
fn report(recipe: &Recipe, id: String, in_force: &HostConfig) -> SandboxReport {
    let limits = [
        (LimitKind::Memory, in_force.memory),
        (LimitKind::Processes, in_force.pids_limit),
        (LimitKind::Cpus, in_force.nano_cpus),
    ];
    let (held, mut missing): (Vec<_>, Vec<_>) =
        limits.into_iter().partition(|(_, limit)| limit.is_some_and(|it| it > 0));
    missing.retain(|(kind, _)| *kind != LimitKind::Cpus || recipe.sandbox.policy.limits.cpus.is_some());
    let missing: String =
        missing.iter().map(|(kind, _)| format!(", the {}", kind.protection().replace('-', " "))).collect();
    let caveat = format!(
        "a plain container: the agent can ignore the proxy and reach the network, this machine and other containers; \
         not enforced: the policy's hosts, its paths{missing}, the disk limit"
    );
    let notes = [Some(caveat.as_str()), recipe.engine.bridge.is_none().then_some(NO_BRIDGE)];
    SandboxReport {
        backend: "docker".into(),
        id,
        isolated: false,
        enforced: held.iter().map(|(kind, _)| kind.protection().into()).collect(),
        limits: held.iter().map(|(kind, _)| (*kind, LimitHold::Held)).collect(),
        image: Some(recipe.reference.clone()),
        digest: Some(recipe.image.digest.clone()),
        notes: notes.into_iter().flatten().map(Text::new).collect(),
    }
}

#[async_trait]
impl Instance for Container {
    fn report(&self) -> SandboxReport {
        self.report.clone()
    }

    fn sight(&self) -> Sight {
        let witness = match &self.engine.bridge {
            None => Coverage::Blind(NO_BRIDGE.into()),
            Some(_) if self.door.as_ref().is_some_and(Port::was_used) => Coverage::Full,
            Some(_) => Coverage::Lossy(
                "the agent never connected to the witness, which a firewall on Docker's bridge could also explain"
                    .into(),
            ),
        };
        let blind = |what: &str| Coverage::Blind(format!("a Docker container can ignore the proxy, so {what}"));
        Sight {
            witness,
            egress: blind("not all of its network requests are seen"),
            content: blind("not all that it sends can be read"),
        }
    }

    async fn connect(&self) -> io::Result<Box<dyn Stream>> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).await?;
        stream.set_nodelay(true)?;
        Ok(Box::new(stream))
    }

    async fn run(&self, input: TurnInput) -> Result<TurnOutput, BackendError> {
        let command = input.command.unwrap_or_else(|| self.command.clone());
        turn::run(&self.engine.client, &self.report.id, command, &input.stdin).await
    }

    async fn ended(&self) -> String {
        let Self { engine, report, .. } = self;
        loop {
            // Whatever ends the wait, be it a time-out, the container's state is what counts.
            let _ = engine.client.wait_container(&report.id, None).boxed().next().await;
            match engine.client.inspect_container(&report.id, None).await.map(|it| it.state.unwrap_or_default()) {
                Ok(state) if state.running == Some(true) => tokio::time::sleep(Duration::from_millis(250)).await,
                Ok(state) if state.oom_killed == Some(true) && self.memory > 0 => {
                    return format!("used more than its {} of memory", ByteSize(self.memory));
                }
                Ok(state) => return format!("exited with code {}", state.exit_code.unwrap_or_default()),
                Err(error) => return format!("was lost: {}", BackendError::from(error)),
            }
        }
    }

    async fn output(&self) -> String {
        let options = LogsOptions { stdout: true, stderr: true, ..LogsOptions::default() };
        let mut lines = self.engine.client.logs(&self.report.id, Some(options)).boxed();
        let mut output = Tail::default();
        while let Some(Ok(line)) = lines.next().await {
            output.push(line.as_ref());
        }
        output.text()
    }

    async fn stop(self: Box<Self>) {
        drop(self.removal);
        let _ = self.removed.await;
    }
}
