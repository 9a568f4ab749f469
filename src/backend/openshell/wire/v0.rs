//! OpenShell 0.0: a sandbox is mostly addressed by its id, and the workspace is a string.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::{Sandbox, SandboxSpec, TcpRelayTarget};

messages! {
    CreateSandboxRequest {
        1 spec: Option<SandboxSpec> [message, optional],
        2 name: String [string],
        3 labels: BTreeMap<String, String> [btree_map = "string, string"],
        5 workspace: String [string],
    }
    GetSandboxRequest {
        1 name: String [string],
        2 workspace: String [string],
    }
    DeleteSandboxRequest {
        1 name: String [string],
        2 workspace: String [string],
    }
    ListSandboxesRequest {
        1 limit: u32 [uint32],
        2 offset: u32 [uint32],
        3 label_selector: String [string],
        4 workspace: String [string],
    }
    ListSandboxesResponse {
        1 sandboxes: Vec<Sandbox> [message, repeated],
    }
    GetSandboxConfigRequest {
        1 sandbox_id: String [string],
    }
    WatchSandboxRequest {
        1 id: String [string],
        2 follow_status: bool [bool],
        3 follow_logs: bool [bool],
        5 log_tail_lines: u32 [uint32],
    }
    ExecSandboxRequest {
        1 sandbox_id: String [string],
        2 command: Vec<String> [string, repeated],
        6 stdin: Bytes [bytes = "bytes"],
    }
    CreateSshSessionRequest {
        1 sandbox_id: String [string],
    }
    TcpForwardFrame {
        1 init: Option<TcpForwardInit> [message, optional],
        2 data: Bytes [bytes = "bytes"],
    }
    TcpForwardInit {
        1 sandbox_id: String [string],
        6 tcp: Option<TcpRelayTarget> [message, optional],
        7 authorization_token: String [string],
    }
    NetworkEndpoint {
        4 tls: String [string],
        5 enforcement: String [string],
        6 access: String [string],
    }
}
