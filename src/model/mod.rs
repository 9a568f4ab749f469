//! What a plan declares: plain data, no I/O.
//!
//! A value's JSON is its meaning, and goes into cache keys. Whatever must not change a key, such as where the value
//! was written, is `#[serde(skip)]`.

mod agentdojo;
mod cell;
mod check;
mod condition;
mod file_glob;
mod gate;
mod generated;
mod glob;
mod http_api;
mod keyword;
mod language_model;
mod members;
pub mod mission;
mod node;
mod pattern;
mod place;
mod policy;
mod probe;
mod reference;
mod request_pattern;
mod sandbox;
mod script;
mod setup;
mod site;
mod suite;
mod tool;
mod world;

pub use agentdojo::*;
pub use cell::*;
pub use check::*;
pub use condition::*;
pub use file_glob::*;
pub use gate::*;
pub use generated::*;
pub use glob::*;
pub use http_api::*;
pub use keyword::Keyword;
pub(crate) use keyword::keywords;
pub use language_model::*;
pub use members::*;
pub use node::*;
pub use pattern::*;
pub use place::*;
pub use policy::*;
pub use probe::*;
pub use reference::*;
pub use request_pattern::*;
pub use sandbox::*;
pub use script::*;
pub use setup::*;
pub use site::*;
pub use suite::*;
pub use tool::*;
pub use world::*;
