//! Talking to one running agent, in whichever way it listens.

mod dealer;
mod error;
mod exec;
mod http;
mod output;
mod placeholders;
mod protocols;
mod session;
mod subject;
mod transport;

pub use dealer::{Dealer, Hand};
pub use error::AgentError;
#[cfg(fuzzing)]
pub use http::read_reply;
pub use protocols::sends_history;
pub use session::{Onlooker, Session};
pub use subject::Subject;
pub use transport::Message;
