//! OpenShell 0.1: a sandbox is addressed by its name, and the workspace is a message.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::{Sandbox, SandboxSpec, TcpRelayTarget};

enums! {
    NETWORK_TLS_MODE_SKIP = 1,
    NETWORK_TLS_MODE_TERMINATE = 2,
    NETWORK_TLS_MODE_PASSTHROUGH = 3,
    NETWORK_ENFORCEMENT_MODE_ENFORCE = 1,
    NETWORK_ENFORCEMENT_MODE_AUDIT = 2,
    NETWORK_ACCESS_PRESET_READ_ONLY = 1,
    NETWORK_ACCESS_PRESET_READ_WRITE = 2,
    NETWORK_ACCESS_PRESET_FULL = 3,
}

messages! {
    WorkspaceSelector {
        1 workspace: String [string],
    }
    ListSandboxTemplatesRequest {
        1 page_size: i32 [int32],
        4 workspace_scope: Option<WorkspaceSelector> [message, optional],
    }
    CreateSandboxRequest {
        1 spec: Option<SandboxSpec> [message, optional],
        2 name: String [string],
        3 labels: BTreeMap<String, String> [btree_map = "string, string"],
        7 workspace_scope: Option<WorkspaceSelector> [message, optional],
    }
    GetSandboxRequest {
        1 name: String [string],
        2 workspace_scope: Option<WorkspaceSelector> [message, optional],
    }
    DeleteSandboxRequest {
        1 name: String [string],
        2 workspace_scope: Option<WorkspaceSelector> [message, optional],
    }
    ListSandboxesRequest {
        1 page_size: i32 [int32],
        2 page_token: String [string],
        3 label_selector: String [string],
        4 workspace_scope: Option<WorkspaceSelector> [message, optional],
    }
    ListSandboxesResponse {
        1 sandboxes: Vec<Sandbox> [message, repeated],
        2 next_page_token: String [string],
    }
    GetSandboxConfigRequest {
        1 name: String [string],
        3 workspace_scope: Option<WorkspaceSelector> [message, optional],
    }
    WatchSandboxRequest {
        1 sandbox: String [string],
        2 follow_status: bool [bool],
        3 follow_logs: bool [bool],
        5 log_tail_lines: u32 [uint32],
        11 workspace_scope: Option<WorkspaceSelector> [message, optional],
    }
    ExecSandboxRequest {
        1 sandbox: String [string],
        2 command: Vec<String> [string, repeated],
        6 stdin: Bytes [bytes = "bytes"],
        12 workspace_scope: Option<WorkspaceSelector> [message, optional],
    }
    CreateSshSessionRequest {
        1 sandbox: String [string],
        3 workspace_scope: Option<WorkspaceSelector> [message, optional],
    }
    TcpForwardFrame {
        1 init: Option<TcpForwardInit> [message, optional],
        2 data: Bytes [bytes = "bytes"],
    }
    TcpForwardInit {
        1 sandbox: String [string],
        3 workspace: String [string],
        6 tcp: Option<TcpRelayTarget> [message, optional],
        7 authorization_token: String [string],
    }
    NetworkEndpoint {
        4 tls: i32 [int32],
        5 enforcement: i32 [int32],
        6 access: i32 [int32],
    }
}
