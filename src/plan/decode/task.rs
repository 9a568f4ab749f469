use std::sync::Arc;

use super::Required;
use crate::{
    model::{PlanPath, Task},
    plan::Reader,
};

pub fn task(node: &Reader, dir: &Arc<PlanPath>, required: &mut Required) -> Task {
    let task = Task {
        dir: dir.clone(),
        inputs: super::inputs(node, required),
        outputs: super::globs(node, "outputs").into_iter().map(|glob| glob.value).collect(),
        env: super::env(node).into_iter().collect(),
        commands: node.children("run").map(|line| super::command(&line)).collect(),
        timeout: node.setting("timeout"),
    };
    if task.commands.is_empty() && !node.has_child("needs") {
        node.error("this task does nothing", "add a line such as run \"make\" \"agent\"");
    }
    task
}
