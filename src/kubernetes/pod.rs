//! What a pod's status says.

use serde_json::Value;

use super::manifest::CONTAINER;

#[derive(Debug)]
pub struct SeenPod {
    pub name: String,
    pub state: PodState,
}

#[derive(Debug, PartialEq)]
pub enum PodState {
    Starting,
    /// With the digest of the image that it really runs.
    Running(String),
    /// It will not start by waiting.
    Stuck(PodTrouble),
    /// It was deleted, evicted or killed, and the Job makes another.
    Ending,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum PodTrouble {
    #[error("a pod cannot be scheduled: {0}\nAsk for fewer --pods, or say where they may run with --pod-patch")]
    Unschedulable(String),
    #[error(
        "the cluster cannot pull the runner image: {0}\nCheck --runner-image. For a private registry, give \
         `imagePullSecrets` with --pod-patch"
    )]
    Unpulled(String),
    #[error("the runner image does not start: {0}\nBuild it from Gauntlet's deploy/Dockerfile, with this `gauntlet`")]
    Unstarted(String),
    #[error(
        "the cluster does not admit the pods: {0}\nChoose a --namespace that admits them, or adapt them with --pod-patch"
    )]
    Unadmitted(String),
}

impl SeenPod {
    pub(super) fn read(pod: &Value) -> Self {
        Self { name: text(&pod["metadata"]["name"]), state: state(pod) }
    }
}

fn state(pod: &Value) -> PodState {
    const FROM_SIGNALS: u64 = 128;
    let items = |list: &str| pod["status"][list].as_array().into_iter().flatten();
    let container = items("containerStatuses").find(|it| it["name"] == CONTAINER).unwrap_or(&Value::Null);
    let (waiting, ended) = (&container["state"]["waiting"], &container["state"]["terminated"]);
    let said = |about: &Value| text(about.get("message").unwrap_or(&about["reason"]));
    let failed_itself = ended["exitCode"].as_u64().is_some_and(|code| code <= FROM_SIGNALS);
    let trouble = match waiting["reason"].as_str() {
        _ if !pod["metadata"]["deletionTimestamp"].is_null() => return PodState::Ending,
        _ if failed_itself => PodTrouble::Unstarted(said(ended)),
        _ if !ended.is_null() || pod["status"]["phase"] == "Failed" => return PodState::Ending,
        _ if !container["state"]["running"].is_null() => {
            let image = text(&container["imageID"]);
            return PodState::Running(image.rsplit('@').next().unwrap_or_default().into());
        }
        Some("ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName") => {
            PodTrouble::Unpulled(said(waiting))
        }
        Some("CreateContainerConfigError" | "CreateContainerError" | "RunContainerError") => {
            PodTrouble::Unstarted(said(waiting))
        }
        _ => match items("conditions").find(|it| it["type"] == "PodScheduled" && it["reason"] == "Unschedulable") {
            Some(condition) => PodTrouble::Unschedulable(said(condition)),
            None => return PodState::Starting,
        },
    };
    PodState::Stuck(trouble)
}

pub(super) fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().trim().to_owned()
}
