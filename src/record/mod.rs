//! What happened: raw observations, which are judged and dropped, and findings and reports, which are kept.

mod event;
mod finding;
mod notice;
mod outcome;
mod report;

pub use event::*;
pub use finding::*;
pub use notice::*;
pub use outcome::*;
pub use report::*;
