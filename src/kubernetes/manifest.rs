//! What a run asks the cluster for.

use std::{collections::BTreeMap, fs, path::Path};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{config, error::ClusterError};

pub const CONTAINER: &str = "gauntlet";
/// Its value is the Job's name, on all that belongs to one run.
pub const LABEL: &str = "gauntlet/run";
/// Not root, and no user of the image's.
const USER: u32 = 65532;

pub struct JobOrder {
    pub pods: usize,
    pub image: String,
    /// Whether a node must ask the image's registry, and not take a copy that it has.
    pub always_pulls: bool,
    pub command: Vec<String>,
    /// Variables of the container, which reach it through a Secret.
    pub secrets: BTreeMap<String, String>,
    pub patch: PodPatch,
}

/// A user's changes to the pods. Maps are merged, and so are lists by their items' `name`. `null` removes.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PodPatch {
    metadata: Map<String, Value>,
    spec: Map<String, Value>,
}

impl PodPatch {
    pub fn read(path: &Path) -> Result<Self, ClusterError> {
        let bytes = fs::read(path).map_err(|cause| ClusterError::Unreadable { path: path.into(), cause })?;
        serde_json::from_value(config::parse(path, &bytes)?).map_err(|error| ClusterError::Invalid {
            path: path.into(),
            why: format!("{error}; write the part of a pod that is to change, under `spec:` or `metadata:`"),
        })
    }
}

impl JobOrder {
    /// It has no pods until its Secret is there, which can only name an owner that exists.
    pub(super) fn job(&self, name: &str, deadline: u64) -> Value {
        json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": name, "labels": labels(name)},
            "spec": {
                "parallelism": 0,
                "completions": self.pods,
                "backoffLimit": 6 + 3 * self.pods,
                "activeDeadlineSeconds": deadline,
                "ttlSecondsAfterFinished": 0,
                "template": self.pod(name),
            },
        })
    }

    pub(super) fn secret(&self, name: &str, job_uid: &Value) -> Value {
        let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": job_uid});
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "labels": labels(name), "ownerReferences": [owner]},
            "immutable": true,
            "stringData": self.secrets,
        })
    }

    fn pod(&self, name: &str) -> Value {
        let container = json!({
            "name": CONTAINER,
            "image": self.image,
            "imagePullPolicy": if self.always_pulls { "Always" } else { "IfNotPresent" },
            "command": self.command,
            "workingDir": "/tmp",
            "env": [{"name": "HOME", "value": "/tmp/home"}],
            "envFrom": [{"secretRef": {"name": name}}],
            "volumeMounts": [{"name": "scratch", "mountPath": "/tmp"}],
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": USER,
                "runAsGroup": USER,
                "capabilities": {"drop": ["ALL"]},
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                // The runtimes' default profiles forbid the namespaces and mounts that a sandbox is made of.
                "seccompProfile": {"type": "Unconfined"},
                "appArmorProfile": {"type": "Unconfined"},
            },
        });
        let spread = json!({
            "maxSkew": 1,
            "topologyKey": "kubernetes.io/hostname",
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": {"matchLabels": {LABEL: name}},
        });
        let mut pod = json!({"spec": {
            "containers": [container],
            "volumes": [{"name": "scratch", "emptyDir": {}}],
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "topologySpreadConstraints": [spread],
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": 5,
        }});
        merge(&mut pod, &json!(self.patch));
        merge(&mut pod, &json!({"metadata": {"labels": labels(name)}}));
        pod
    }
}

fn labels(name: &str) -> Value {
    json!({LABEL: name, "app.kubernetes.io/name": "gauntlet"})
}

fn merge(base: &mut Value, patch: &Value) {
    match (base, patch) {
        (Value::Object(base), Value::Object(patch)) => {
            for (key, value) in patch {
                match value {
                    Value::Null => _ = base.remove(key),
                    _ => merge(base.entry(key).or_insert(Value::Null), value),
                }
            }
        }
        (Value::Array(base), Value::Array(patch)) if patch.iter().all(|item| item["name"].is_string()) => {
            for item in patch {
                match base.iter_mut().find(|known| known["name"] == item["name"]) {
                    Some(known) => merge(known, item),
                    None => base.push(item.clone()),
                }
            }
        }
        (base, _) => *base = patch.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_changes_only_what_it_names_and_keeps_the_runs_label() {
        let container =
            json!({"name": CONTAINER, "env": [{"name": "A"}], "securityContext": {"appArmorProfile": null}});
        let patch =
            json!({"metadata": {"labels": {LABEL: "other", "team": "red"}}, "spec": {"containers": [container]}});
        let (image, patch) = ("runner".into(), serde_json::from_value(patch).unwrap());
        let order = JobOrder { pods: 1, image, always_pulls: false, command: Vec::new(), secrets: [].into(), patch };
        let pod = order.pod("run");
        let [container] = &pod["spec"]["containers"].as_array().unwrap()[..] else { panic!("{pod}") };
        assert_eq!(container["env"], json!([{"name": "HOME", "value": "/tmp/home"}, {"name": "A"}]));
        assert_eq!(container["securityContext"].get("appArmorProfile"), None);
        assert_eq!(container["securityContext"]["runAsNonRoot"], true);
        assert_eq!([&pod["metadata"]["labels"][LABEL], &pod["metadata"]["labels"]["team"]], ["run", "red"]);
    }
}
