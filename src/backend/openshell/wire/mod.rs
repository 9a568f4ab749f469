//! The protobuf messages of `openshell.v1.OpenShell`, with only the fields that Gauntlet uses.
//!
//! Two incompatible generations share that service name. What differs is in [`v0`] and [`v1`], and the rest holds for
//! both. A test compares each `messages!` and `enums!` block with OpenShell's published descriptors, so messages and
//! fields keep the names that they have there.

/// Declares messages. A field is `TAG name: Type [what prost calls it]`.
macro_rules! messages {
    ($($name:ident { $($tag:tt $field:ident: $type:ty [$($kind:tt)+],)* })+) => {$(
        #[derive(Clone, PartialEq, prost::Message)]
        pub struct $name {
            $(#[prost($($kind)+, tag = $tag)] pub $field: $type,)*
        }
    )+};
}

/// Declares the values of enums as constants, since a gateway may send one that is not listed.
macro_rules! enums {
    ($($name:ident = $number:literal,)+) => {
        $(pub const $name: i32 = $number;)+
    };
}

mod common;
mod endpoint;
mod policy;
pub mod v0;
pub mod v1;
mod value;

pub use common::*;
pub use endpoint::PolicyEndpoint;
pub use policy::*;
pub use value::Struct;
