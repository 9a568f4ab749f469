//! A policy on the wire. The three fields of an endpoint that changed their type are in [`Endpoint`].

use std::collections::BTreeMap;

use super::{PolicyEndpoint, Struct};

messages! {
    SandboxPolicy {
        1 version: u32 [uint32],
        2 filesystem: Option<FilesystemPolicy> [message, optional],
        3 landlock: Option<LandlockPolicy> [message, optional],
        4 process: Option<ProcessPolicy> [message, optional],
        5 network_policies: BTreeMap<String, NetworkPolicyRule> [btree_map = "string, message"],
        6 network_middlewares: BTreeMap<String, NetworkMiddlewareConfig> [btree_map = "string, message"],
    }
    FilesystemPolicy {
        1 include_workdir: bool [bool],
        2 read_only: Vec<String> [string, repeated],
        3 read_write: Vec<String> [string, repeated],
    }
    LandlockPolicy {
        1 compatibility: String [string],
    }
    ProcessPolicy {
        1 run_as_user: String [string],
        2 run_as_group: String [string],
    }

    NetworkPolicyRule {
        1 name: String [string],
        2 endpoints: Vec<PolicyEndpoint> [message, repeated],
        3 binaries: Vec<NetworkBinary> [message, repeated],
    }
    NetworkBinary {
        1 path: String [string],
    }
    NetworkEndpoint {
        1 host: String [string],
        2 port: u32 [uint32],
        3 protocol: String [string],
        7 rules: Vec<L7Rule> [message, repeated],
        8 allowed_ips: Vec<String> [string, repeated],
        9 ports: Vec<u32> [uint32, repeated],
        10 deny_rules: Vec<L7DenyRule> [message, repeated],
        11 allow_encoded_slash: bool [bool],
        12 persisted_queries: String [string],
        13 graphql_persisted_queries: BTreeMap<String, GraphqlOperation> [btree_map = "string, message"],
        14 graphql_max_body_bytes: u32 [uint32],
        15 path: String [string],
        16 websocket_credential_rewrite: bool [bool],
        17 request_body_credential_rewrite: bool [bool],
        19 credential_signing: String [string],
        20 signing_service: String [string],
        21 signing_region: String [string],
        22 json_rpc_max_body_bytes: u32 [uint32],
        23 mcp: Option<McpOptions> [message, optional],
        24 credential_binding: Option<NetworkCredentialBinding> [message, optional],
        25 allow_uninspected_credentials: bool [bool],
    }
    L7Rule {
        1 allow: Option<L7Allow> [message, optional],
    }
    L7Allow {
        1 method: String [string],
        2 path: String [string],
        3 command: String [string],
        4 query: BTreeMap<String, L7QueryMatcher> [btree_map = "string, message"],
        5 operation_type: String [string],
        6 operation_name: String [string],
        7 fields: Vec<String> [string, repeated],
        9 params: BTreeMap<String, L7QueryMatcher> [btree_map = "string, message"],
    }
    L7QueryMatcher {
        1 glob: String [string],
        2 any: Vec<String> [string, repeated],
    }
    GraphqlOperation {
        1 operation_type: String [string],
        2 operation_name: String [string],
        3 fields: Vec<String> [string, repeated],
    }
    McpOptions {
        1 strict_tool_names: Option<bool> [bool, optional],
        2 allow_all_known_mcp_methods: Option<bool> [bool, optional],
        3 versions: Vec<String> [string, repeated], // since 0.1
    }
    NetworkCredentialBinding {
        1 provider: String [string],
    }

    NetworkMiddlewareConfig {
        1 name: String [string],
        2 middleware: String [string],
        3 config: Option<Struct> [message, optional],
        4 on_error: String [string],
        5 endpoints: Option<MiddlewareEndpointSelector> [message, optional],
        6 order: i32 [int32],
    }
    MiddlewareEndpointSelector {
        1 include: Vec<String> [string, repeated],
        2 exclude: Vec<String> [string, repeated],
    }
}

/// It has the same fields under the same numbers.
pub type L7DenyRule = L7Allow;

impl SandboxPolicy {
    pub fn endpoints(&self) -> impl Iterator<Item = &PolicyEndpoint> {
        self.network_policies.values().flat_map(|rule| &rule.endpoints)
    }

    pub fn endpoints_mut(&mut self) -> impl Iterator<Item = &mut PolicyEndpoint> {
        self.network_policies.values_mut().flat_map(|rule| &mut rule.endpoints)
    }
}
