//! What was in force in a sandbox that has started, in the words of a report.

use std::collections::BTreeSet;

use crate::{
    digest::random_hex,
    jail::{Guard, Protection, Started},
    model::{Agent, Sandbox},
    record::{LimitHold, LimitKind, SandboxReport},
    redact::Text,
    sys,
};

pub fn of(sandbox: &Sandbox, digest: Option<String>, started: &Started) -> SandboxReport {
    let Started { confinement, held, .. } = started;
    let protections: BTreeSet<_> = confinement.enforced.iter().copied().collect();
    let mut enforced: Vec<String> = protections.iter().map(|protection| protection.name().into()).collect();
    enforced.extend(held.cpus.then(|| LimitKind::Cpus.protection().into()));
    let limits = [
        (LimitKind::Memory, held.memory),
        (LimitKind::Processes, held.processes || !confinement.host_root),
        (LimitKind::Disk, true),
        (LimitKind::Cpus, true),
    ];
    let limits = limits.into_iter().filter(|(kind, _)| enforced.iter().any(|name| name == kind.protection()));
    let complete = Protection::ALL.iter().all(|protection| protections.contains(protection));
    SandboxReport {
        backend: "native".into(),
        id: format!("native-{}", random_hex(6)),
        isolated: complete && !confinement.host_root && Guard::switched_off().is_empty(),
        limits: limits.map(|(kind, held)| (kind, if held { LimitHold::Held } else { LimitHold::Sampled })).collect(),
        enforced,
        image: match &sandbox.agent {
            Agent::Image(image) => Some(image.reference.clone()),
            _ => None,
        },
        digest,
        notes: notes(sandbox, started),
    }
}

fn notes(sandbox: &Sandbox, started: &Started) -> Vec<Text> {
    let (off, landlock) = (Guard::switched_off(), started.confinement.enforced.contains(&Protection::Landlock));
    let notes = [
        (!off.is_empty(), &*format!("this debug build was told to switch off: {off:?}")),
        (!landlock, "Landlock is not in force, so the agent can read all of its own root, whatever the policy lists"),
        (
            landlock && sys::landlock_abi() == Some(1),
            "this kernel's Landlock lets no file be renamed or linked into another folder: use Linux 5.19 or later",
        ),
        (
            started.stuck_folders,
            "on this kernel, removing a folder that came with the image or the source fails with EIO: use Linux 6.6 or \
             later, or a `workspace`",
        ),
        (
            started.confinement.host_root,
            "the agent has the host's root as its user, with no capabilities, because no other user is mapped here: \
             it can read root's files under /usr. Run Gauntlet as another user, or as a root that can become one",
        ),
        (
            sandbox.policy.write_workdir && started.landmarks.workdir == "/",
            "the working directory is /, which stays read-only",
        ),
        (
            started.mirrored,
            "this container masks /proc, so the agent's is put together from its own processes and a few files about \
             the machine: `ps` shows other process numbers than `kill` takes",
        ),
        (!started.low_ports, "the agent cannot listen on a port below 1024 in this container"),
    ]
    .map(|(applies, note)| applies.then(|| Text::new(note)));
    notes.into_iter().flatten().chain(started.blind.as_ref().map(Text::new)).collect()
}
