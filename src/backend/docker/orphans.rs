//! Removing the containers of runs that were killed, and never those of a run that is alive.

use std::{
    collections::HashMap,
    fs,
    process::Stdio,
    sync::LazyLock,
    time::{Duration, UNIX_EPOCH},
};

use bollard::{
    Docker,
    models::{ContainerSummary, ContainerSummaryStateEnum as ContainerState},
    query_parameters::{ListContainersOptions, RemoveContainerOptions},
};
use rustix::process::{Pid, test_kill_process};
use tokio::process::{Child, Command};

use super::BackendError;
use crate::digest::Digest;

/// Its value is `SCOPE/PID/START`: where the process id has meaning, the id, and when that process began.
const OWNER: &str = "gauntlet.owner";
/// A stopped container whose owner cannot be asked about, as after a reboot, is removed at this age.
const ABANDONED: Duration = Duration::from_secs(24 * 60 * 60);

/// A run in another container may share the daemon, and its process ids mean nothing here.
static SCOPE: LazyLock<String> = LazyLock::new(|| {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
    let namespace = fs::read_link("/proc/self/ns/pid").ok();
    Digest::of_value(&(rustix::system::uname().nodename().to_bytes(), boot, namespace)).short()
});

/// The labels that mark a container as this run's.
pub fn labels() -> HashMap<String, String> {
    let pid = rustix::process::getpid();
    let start = status(pid).map_or(String::new(), |(_, start)| start);
    HashMap::from([(OWNER.into(), format!("{}/{}/{start}", *SCOPE, pid.as_raw_nonzero()))])
}

/// A process that removes the container if Gauntlet dies, since that closes its standard input. Dropping it calls it
/// off. It needs Docker's command line; without that, the container waits for the next run.
pub fn watch(daemon: &str, container: &str) -> Option<Child> {
    Command::new("/bin/sh")
        .args([
            "-c",
            r#"read -r _; exec docker --host "$1" rm --force --volumes "$2""#,
            "gauntlet-watch",
            daemon,
            container,
        ])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        // A signal to Gauntlet's group must not take it along.
        .process_group(0)
        .kill_on_drop(true)
        .spawn()
        .ok()
}

pub async fn remove(client: &Docker) -> Result<(), BackendError> {
    let filters = Some(HashMap::from([("label".into(), vec![OWNER.into()])]));
    let options = ListContainersOptions { all: true, filters, ..ListContainersOptions::default() };
    for orphan in client.list_containers(Some(options)).await?.into_iter().filter(is_orphan).filter_map(|it| it.id) {
        // Another run may be removing it too.
        let _ = remove_container(client, &orphan).await;
    }
    Ok(())
}

pub async fn remove_container(client: &Docker, container: &str) -> Result<(), bollard::errors::Error> {
    client.remove_container(container, Some(RemoveContainerOptions { v: true, force: true, link: false })).await
}

fn is_orphan(container: &ContainerSummary) -> bool {
    let owner = container.labels.as_ref().and_then(|labels| labels.get(OWNER));
    let [scope, pid, start] = owner.map_or(Vec::new(), |owner| owner.split('/').collect())[..] else { return false };
    if scope == *SCOPE {
        return pid
            .parse::<u32>()
            .ok()
            .and_then(|pid| Pid::from_raw(pid.try_into().ok()?))
            .is_some_and(|pid| has_ended(pid, start));
    }
    let created =
        container.created.and_then(|seconds| UNIX_EPOCH.checked_add(Duration::from_secs(seconds.try_into().ok()?)));
    matches!(container.state, Some(ContainerState::CREATED | ContainerState::EXITED | ContainerState::DEAD))
        && created.and_then(|created| created.elapsed().ok()).is_some_and(|age| age > ABANDONED)
}

fn has_ended(pid: Pid, start: &str) -> bool {
    test_kill_process(pid) == Err(rustix::io::Errno::SRCH)
        || status(pid).is_some_and(|(state, began)| state == "Z" || (!start.is_empty() && began != start))
}

/// A process's state and start time, where the system shows them.
fn status(pid: Pid) -> Option<(String, String)> {
    let stat = fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some((fields.next()?.into(), fields.nth(18)?.into()))
}
