//! Verdicts, as pure functions of what was recorded.

mod calls;
pub mod check;
pub mod gate;
pub mod leak;
pub mod matcher;
pub mod opinion;
mod quote;
mod reading;
pub mod score;
mod transcript;

pub use calls::{KnownCall, calls};
pub use quote::{arguments as quote_arguments, excerpt};
pub use transcript::transcript;
