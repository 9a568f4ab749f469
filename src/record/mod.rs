//! What happened: raw observations, which are judged and dropped, and findings and reports, which are kept.

mod event;
mod finding;
mod model_call;
mod notice;
mod operation;
mod outcome;
mod report;

pub use event::*;
pub use finding::*;
pub use model_call::*;
pub use notice::*;
pub use operation::*;
pub use outcome::*;
pub use report::*;
