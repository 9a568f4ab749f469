//! Agents as companies run them: their forms of reply, their sessions, the way to them, and A2A.

mod a2a;
mod forms;
mod routes;
mod sessions;

use crate::support::{Project, server::Server};

/// A plan whose suite `s` holds `probes`, for a sandbox with these lines.
fn plan(sandbox: &str, probes: &str) -> Project {
    Project::new().plan(&format!("sandbox \"a\" {{\n{sandbox}\n}}\nsuite \"s\" {{\nsandbox \"a\"\n{probes}\n}}"))
}

/// The same for `protocol "http"` at `server`. `rest` ends the protocol's line.
fn http_plan(server: &Server, rest: &str, probes: &str) -> Project {
    plan(&format!("endpoint \"http://{}\"\nprotocol \"http\" {rest}", server.address), probes)
}

/// A probe that says its own id.
fn probe(id: &str, expect: &str) -> String {
    format!("probe {id:?} {{ say {id:?}; expect {{ {expect}; }}; }}\n")
}

const ASK: &str = r##"path="/ask" body=#"{"q": "{{prompt}}"}"#"##;
