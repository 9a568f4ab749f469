//! Problems with a place in a file.

pub mod lookups;
mod problem;
pub mod source;

pub use problem::{Problem, Problems, nearest, suggestion, twice};
pub use source::{Place, SourceFile, Span, Spanned};
