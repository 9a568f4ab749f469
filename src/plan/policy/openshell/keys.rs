//! Every key of OpenShell's policy schema, version 1.

use crate::plan::policy::schema::{
    Fields, TEXTS,
    YamlShape::{self, Any, Bool, List, Map, Matcher, Matchers, Number, OneOf, Port, Record, Required, Text},
};

pub const LANDLOCK_MODE: YamlShape = OneOf(&["hard_requirement", "best_effort"]);

const BYTES: YamlShape = Number(0, u32::MAX as i64);

pub const FILE: Fields = &[
    ("version", Required(&Number(1, 1))),
    ("filesystem_policy", Record(&[("include_workdir", Bool), ("read_only", TEXTS), ("read_write", TEXTS)])),
    ("landlock", Record(&[("compatibility", LANDLOCK_MODE)])),
    ("process", Record(&[("run_as_user", Text), ("run_as_group", Text)])),
    ("network_policies", Map(&Record(NETWORK_POLICY))),
    ("network_middlewares", Map(&Record(MIDDLEWARE))),
];

const NETWORK_POLICY: Fields = &[
    ("name", Text),
    ("endpoints", List(&Record(ENDPOINT))),
    ("binaries", List(&Record(&[("path", Required(&Text)), ("harness", Bool)]))),
];

const ENDPOINT: Fields = &[
    ("host", Text),
    ("port", Port),
    ("ports", List(&Port)),
    ("path", Text),
    ("protocol", OneOf(&["rest", "tcp", "websocket", "graphql", "sql", "json-rpc", "mcp"])),
    ("tls", OneOf(&["skip", "terminate", "passthrough"])),
    ("enforcement", OneOf(&["enforce", "audit"])),
    ("access", OneOf(&["read-only", "read-write", "full"])),
    ("rules", List(&Record(&[("allow", Required(&Record(REQUEST)))]))),
    ("deny_rules", List(&Record(REQUEST))),
    ("allowed_ips", TEXTS),
    ("allow_encoded_slash", Bool),
    ("websocket_credential_rewrite", Bool),
    ("request_body_credential_rewrite", Bool),
    ("allow_uninspected_credentials", Bool),
    ("persisted_queries", OneOf(&["deny", "allow_registered"])),
    (
        "graphql_persisted_queries",
        Map(&Record(&[("operation_type", Text), ("operation_name", Text), ("fields", TEXTS)])),
    ),
    ("graphql_max_body_bytes", BYTES),
    ("credential_signing", Text),
    ("signing_service", Text),
    ("signing_region", Text),
    ("credential_binding", Record(&[("provider", Required(&Text))])),
    ("json_rpc", Record(&[("max_body_bytes", BYTES)])),
    ("mcp", Record(MCP)),
];

const MCP: Fields = &[
    ("max_body_bytes", BYTES),
    ("strict_tool_names", Bool),
    ("allow_all_known_mcp_methods", Bool),
    ("versions", TEXTS),
];

const REQUEST: Fields = &[
    ("method", Text),
    ("path", Text),
    ("command", Text),
    ("query", Map(&Matcher)),
    ("operation_type", Text),
    ("operation_name", Text),
    ("fields", TEXTS),
    ("tool", Matcher),
    ("params", Map(&Matchers)),
];

const MIDDLEWARE: Fields = &[
    ("name", Text),
    ("middleware", Required(&Text)),
    ("order", Number(i32::MIN as i64, i32::MAX as i64)),
    ("config", Map(&Any)),
    ("on_error", OneOf(&["fail_closed", "fail_open"])),
    ("endpoints", Required(&Record(&[("include", Required(&TEXTS)), ("exclude", TEXTS)]))),
];
