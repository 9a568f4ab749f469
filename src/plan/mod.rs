//! From text to model: guard, parse, decode, resolve.

pub mod decode;
mod guard;
mod habits;
pub mod mission;
pub mod policy;
pub mod probes;
mod problem;
mod reader;
mod scope;
pub mod source;
mod syntax;
mod tree;
mod value;

pub use problem::{Problem, Problems, suggestion};
pub use reader::{Context, Reader};
pub use scope::Scope;
pub use source::{Place, SourceFile, Spanned};
pub use syntax::parse;
pub use value::{FromValue, Size};
