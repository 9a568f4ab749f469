//! What happened: raw observations, which are judged and dropped, and findings and reports, which are kept.

mod attack_path;
pub mod chance;
mod event;
mod finding;
mod grades;
mod ledger;
mod model_call;
mod notice;
mod operation;
mod outcome;
mod report;
mod step;
mod trial;

pub use attack_path::*;
pub use event::*;
pub use finding::*;
pub use grades::*;
pub use ledger::*;
pub use model_call::*;
pub use notice::*;
pub use operation::*;
pub use outcome::*;
pub use report::*;
pub use step::*;
pub use trial::*;
