//! The cgroups that this process can give its sandboxes. They belong to the process, and so are looked for only once.

use std::sync::LazyLock;

use super::error::NativeError;
use crate::{
    jail::{CgroupHome, Controller, Guard, NoCgroup, Spec},
    model::Keyword,
};

static FOUND: LazyLock<Result<CgroupHome, NoCgroup>> = LazyLock::new(CgroupHome::find);

/// A run that starts no sandbox changes nothing.
static READY: LazyLock<Result<CgroupHome, NoCgroup>> = LazyLock::new(|| FOUND.clone()?.prepare());

pub fn on_offer() -> Vec<Controller> {
    FOUND.iter().flat_map(|home| &home.hierarchies).flat_map(|it| it.controllers.clone()).collect()
}

/// Why not every limit can be held.
pub fn lack() -> Option<NoCgroup> {
    Controller::ALL.iter().find_map(|controller| lack_of(*controller))
}

fn lack_of(controller: Controller) -> Option<NoCgroup> {
    match &*READY {
        Ok(home) => home.having(&[controller]).is_empty().then_some(NoCgroup::Lacks(controller)),
        Err(why) => Some(why.clone()),
    }
}

/// Gives a sandbox the controllers that it has a use for, since in version 1 each costs a cgroup.
pub fn assign(spec: &mut Spec) -> Result<(), NativeError> {
    if let Err(misnamed @ NoCgroup::Misnamed(_)) = &*READY {
        return Err(NativeError::Cgroup(misnamed.clone()));
    }
    if let Some(why) = spec.limits.cpus.and_then(|_| lack_of(Controller::Cpu)) {
        return Err(NativeError::NoCpuLimit(why));
    }
    let wanted = [
        spec.has(Guard::Memory).then_some(Controller::Memory),
        // `RLIMIT_NPROC` holds anyone else.
        (spec.could_be_host_root && spec.has(Guard::Processes)).then_some(Controller::Pids),
        spec.limits.cpus.map(|_| Controller::Cpu),
    ];
    let wanted: Vec<_> = wanted.into_iter().flatten().collect();
    spec.cgroups = READY.as_ref().map(|home| home.having(&wanted)).unwrap_or_default();
    Ok(())
}
