//! `--pods`: running a plan's cells in the pods of a Kubernetes Job.
//!
//! The user's own process stays in charge. It runs tasks and gates, holds the cache, the budgets and each upstream's
//! turnstile, and writes the report. A pod runs the cells that it is assigned, witness and broker included, and keeps
//! nothing: each verdict comes back as it is reached. So a pod can go at any moment.
//!
//! | on the user's machine | between them | in a pod |
//! | --- | --- | --- |
//! | `fleet`, `muster`, `roster`, `link` | `message`, `wire` | `uplink` |
//! | `launcher`, `remote_cell`, `pass`, `deck` | `parcel` | `runner`, `depot` |

mod deck;
mod depot;
mod error;
mod fleet;
mod launcher;
mod link;
mod message;
mod muster;
mod parcel;
mod pass;
mod remote_cell;
mod roster;
mod runner;
mod uplink;
mod wire;

pub use error::PodsError;
pub use fleet::{Fleet, PodOptions};
pub use launcher::PodLauncher;
pub use message::PlanBrief;
pub use remote_cell::RemoteCell;
pub use runner::work_in_pod;
