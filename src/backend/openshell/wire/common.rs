//! Sandboxes, their logs and their streams, as both generations have them.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::{SandboxPolicy, Struct};

enums! {
    SANDBOX_PHASE_UNSPECIFIED = 0,
    SANDBOX_PHASE_PROVISIONING = 1,
    SANDBOX_PHASE_READY = 2,
    SANDBOX_PHASE_UNKNOWN = 5,
    SANDBOX_PHASE_STARTING = 8,
    POLICY_SOURCE_GLOBAL = 2,
}

messages! {
    HealthResponse {
        2 version: String [string],
    }
    GetGatewayInfoResponse {
        3 compute_drivers: Vec<ComputeDriverInfo> [message, repeated],
    }
    ComputeDriverInfo {
        1 name: String [string],
    }
    GetGatewayConfigResponse {
        2 settings_revision: u64 [uint64],
    }
    GetSandboxPolicyStatusRequest {
        3 global: bool [bool],
    }
    GetSandboxPolicyStatusResponse {
        1 revision: Option<SandboxPolicyRevision> [message, optional],
    }
    SandboxPolicyRevision {
        2 policy_hash: String [string],
    }

    SandboxResponse {
        1 sandbox: Option<Sandbox> [message, optional],
    }
    Sandbox {
        1 metadata: Option<ObjectMeta> [message, optional],
        3 status: Option<SandboxStatus> [message, optional],
    }
    ObjectMeta {
        1 id: String [string],
        2 name: String [string],
        4 labels: BTreeMap<String, String> [btree_map = "string, string"],
    }
    SandboxStatus {
        5 conditions: Vec<SandboxCondition> [message, repeated],
        6 phase: i32 [int32],
    }
    SandboxCondition {
        2 status: String [string],
        3 reason: String [string],
        4 message: String [string],
    }
    SandboxSpec {
        6 template: Option<SandboxTemplate> [message, optional],
        7 policy: Option<SandboxPolicy> [message, optional],
        12 command: Vec<String> [string, repeated],
    }
    SandboxTemplate {
        1 image: String [string],
        7 resources: Option<Struct> [message, optional],
    }
    GetSandboxConfigResponse {
        1 policy: Option<SandboxPolicy> [message, optional],
        6 policy_source: i32 [int32],
    }

    SandboxStreamEvent {
        1 sandbox: Option<Sandbox> [message, optional],
        2 log: Option<SandboxLogLine> [message, optional],
        4 warning: Option<SandboxStreamWarning> [message, optional],
    }
    SandboxLogLine {
        3 level: String [string],
        5 message: String [string],
    }
    SandboxStreamWarning {
        1 message: String [string],
    }

    ExecSandboxEvent {
        1 stdout: Option<ExecSandboxStdout> [message, optional],
        2 stderr: Option<ExecSandboxStderr> [message, optional],
        3 exit: Option<ExecSandboxExit> [message, optional],
    }
    ExecSandboxStdout {
        1 data: Bytes [bytes = "bytes"],
    }
    ExecSandboxStderr {
        1 data: Bytes [bytes = "bytes"],
    }
    ExecSandboxExit {
        1 exit_code: i32 [int32],
    }

    CreateSshSessionResponse {
        2 token: String [string],
    }
    TcpRelayTarget {
        1 host: String [string],
        2 port: u32 [uint32],
    }
}

impl Sandbox {
    /// Whether it is starting or running, and not failed, finished or on its way out.
    pub fn is_alive(&self) -> bool {
        matches!(
            self.phase(),
            SANDBOX_PHASE_UNSPECIFIED
                | SANDBOX_PHASE_PROVISIONING
                | SANDBOX_PHASE_STARTING
                | SANDBOX_PHASE_READY
                | SANDBOX_PHASE_UNKNOWN
        )
    }

    pub fn phase(&self) -> i32 {
        self.status.as_ref().map_or(SANDBOX_PHASE_UNSPECIFIED, |status| status.phase)
    }

    /// What the gateway says is wrong with it.
    pub fn trouble(&self) -> String {
        let unmet = self.status.iter().flat_map(|status| &status.conditions).find(|found| found.status != "True");
        unmet.map_or_else(|| "no reason given".into(), |unmet| format!("{}: {}", unmet.reason, unmet.message))
    }
}
