//! An OpenShell policy file as the message that OpenShell's CLI would send for it.
//!
//! The file has been checked against the schema, so a value is either missing or of the right type.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use crate::backend::openshell::wire::{self, PolicyEndpoint, Struct, v0};

/// All but the version, the Landlock mode and the identity, which the model carries too.
pub fn convert(file: &Json) -> wire::SandboxPolicy {
    wire::SandboxPolicy {
        filesystem: Some(filesystem(&file["filesystem_policy"])),
        network_policies: map(&file["network_policies"], |key, rule| wire::NetworkPolicyRule {
            name: name(rule, key),
            endpoints: list(&rule["endpoints"], endpoint),
            binaries: list(&rule["binaries"], |binary| wire::NetworkBinary { path: text(&binary["path"]) }),
        }),
        network_middlewares: map(&file["network_middlewares"], |key, stage| wire::NetworkMiddlewareConfig {
            name: name(stage, key),
            middleware: text(&stage["middleware"]),
            config: Some(Struct::of(&stage["config"]).unwrap_or_default()),
            on_error: text(&stage["on_error"]),
            endpoints: Some(wire::MiddlewareEndpointSelector {
                include: list(&stage["endpoints"]["include"], text),
                exclude: list(&stage["endpoints"]["exclude"], text),
            }),
            order: number(&stage["order"]),
        }),
        ..wire::SandboxPolicy::default()
    }
}

/// Without any path OpenShell would skip Landlock, so a file that lists none gets those that every image has.
fn filesystem(files: &Json) -> wire::FilesystemPolicy {
    let mut read_only = list(&files["read_only"], text);
    if read_only.is_empty() {
        read_only = ["/usr", "/lib", "/etc", "/proc", "/dev/urandom"].map(String::from).into();
    }
    let read_write =
        if files.is_null() { vec!["/tmp".into(), "/dev/null".into()] } else { list(&files["read_write"], text) };
    wire::FilesystemPolicy {
        include_workdir: files.is_null() || files["include_workdir"] == true,
        read_only,
        read_write,
    }
}

fn endpoint(json: &Json) -> PolicyEndpoint {
    let mut ports: Vec<u32> = list(&json["ports"], number);
    if ports.is_empty() {
        ports.push(number(&json["port"]));
    }
    let mcp = wire::McpOptions {
        strict_tool_names: json["mcp"]["strict_tool_names"].as_bool(),
        allow_all_known_mcp_methods: json["mcp"]["allow_all_known_mcp_methods"].as_bool(),
        versions: list(&json["mcp"]["versions"], text),
    };
    let common = wire::NetworkEndpoint {
        host: text(&json["host"]),
        port: ports[0],
        ports,
        path: text(&json["path"]),
        protocol: text(&json["protocol"]),
        rules: list(&json["rules"], |rule| wire::L7Rule { allow: Some(request(&rule["allow"])) }),
        deny_rules: list(&json["deny_rules"], request),
        allowed_ips: list(&json["allowed_ips"], text),
        allow_encoded_slash: json["allow_encoded_slash"] == true,
        persisted_queries: text(&json["persisted_queries"]),
        graphql_persisted_queries: map(&json["graphql_persisted_queries"], |_, query| wire::GraphqlOperation {
            operation_type: text(&query["operation_type"]),
            operation_name: text(&query["operation_name"]),
            fields: list(&query["fields"], text),
        }),
        graphql_max_body_bytes: number(&json["graphql_max_body_bytes"]),
        websocket_credential_rewrite: json["websocket_credential_rewrite"] == true,
        request_body_credential_rewrite: json["request_body_credential_rewrite"] == true,
        allow_uninspected_credentials: json["allow_uninspected_credentials"] == true,
        credential_signing: text(&json["credential_signing"]),
        signing_service: text(&json["signing_service"]),
        signing_region: text(&json["signing_region"]),
        credential_binding: json
            .get("credential_binding")
            .map(|to| wire::NetworkCredentialBinding { provider: text(&to["provider"]) }),
        json_rpc_max_body_bytes: number(&json.get("mcp").unwrap_or(&json["json_rpc"])["max_body_bytes"]),
        mcp: Some(mcp).filter(|mcp| *mcp != wire::McpOptions::default()),
    };
    let (tls, enforcement, access) = (text(&json["tls"]), text(&json["enforcement"]), text(&json["access"]));
    PolicyEndpoint::new(common, v0::NetworkEndpoint { tls, enforcement, access })
}

fn request(json: &Json) -> wire::L7Allow {
    // `tool` is short for `params.name`.
    let mut params = BTreeMap::from_iter(json.get("tool").map(|tool| ("name".to_owned(), matcher(tool))));
    flatten("", &json["params"], &mut params);
    wire::L7Allow {
        method: text(&json["method"]),
        path: text(&json["path"]),
        command: text(&json["command"]),
        query: map(&json["query"], |_, json| matcher(json)),
        operation_type: text(&json["operation_type"]),
        operation_name: text(&json["operation_name"]),
        fields: list(&json["fields"], text),
        params,
    }
}

/// Nested matchers go on the wire under dotted names.
fn flatten(prefix: &str, nested: &Json, flat: &mut BTreeMap<String, wire::L7QueryMatcher>) {
    for (key, json) in nested.as_object().into_iter().flatten() {
        if json.is_string() || json["any"].is_array() {
            flat.insert(format!("{prefix}{key}"), matcher(json));
        } else {
            flatten(&format!("{prefix}{key}."), json, flat);
        }
    }
}

fn matcher(json: &Json) -> wire::L7QueryMatcher {
    wire::L7QueryMatcher { glob: text(json), any: list(&json["any"], text) }
}

fn name(json: &Json, key: &str) -> String {
    json["name"].as_str().filter(|name| !name.is_empty()).unwrap_or(key).to_owned()
}

fn text(json: &Json) -> String {
    json.as_str().unwrap_or_default().to_owned()
}

fn number<T: TryFrom<i64> + Default>(json: &Json) -> T {
    json.as_i64().and_then(|number| number.try_into().ok()).unwrap_or_default()
}

fn list<T>(json: &Json, each: impl Fn(&Json) -> T) -> Vec<T> {
    json.as_array().into_iter().flatten().map(each).collect()
}

fn map<T>(json: &Json, each: impl Fn(&str, &Json) -> T) -> BTreeMap<String, T> {
    json.as_object().into_iter().flatten().map(|(key, json)| (key.clone(), each(key, json))).collect()
}
