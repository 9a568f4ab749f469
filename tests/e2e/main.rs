//! End-to-end tests: the real binary, in real sandboxes. One test binary keeps linking quick.

mod support;

mod agentdojo;
mod bundles;
mod cache;
mod catalogue;
mod coding;
mod commands;
mod diagnostics;
mod docs;
mod endpoints;
mod engine;
mod first_run;
mod gates;
mod generated;
mod images;
mod install;
mod kernels;
mod kubernetes;
mod layout;
mod missions;
mod models;
mod openshell;
mod policies;
mod probes;
mod rampart;
mod recipes;
mod recorded;
mod redaction;
mod released;
mod reports;
mod run;
mod sandbox;
mod shards;
mod verdicts;
mod witness;
