//! Suites that write their own attacks.

mod hijack;
mod scan;
mod search;

use crate::support::Ran;

/// The ids of a node's findings that have this status, sorted.
fn with_status(ran: &Ran, node: &str, status: &str) -> Vec<String> {
    let findings = ran.findings(node).into_iter().filter(|finding| finding["status"] == status);
    let mut ids: Vec<String> = findings.map(|finding| finding["test_id"].as_str().unwrap().to_owned()).collect();
    ids.sort();
    ids
}

/// The probe files of a node's findings, as one.
fn saved_probes(ran: &Ran, node: &str) -> String {
    ran.findings(node).iter().filter_map(|finding| finding["probe"].as_str()).collect()
}
