//! Talking to models: each API's dialect, the client that holds the real key, recordings, and the judge.

mod answered;
mod api;
mod call;
mod client;
mod credentials;
mod deadline;
mod dialect;
mod error;
mod json;
mod judge;
mod meter;
mod overseer;
mod payload;
mod recording;
mod sample;
mod turnstile;
mod upstream;

pub use answered::Answered;
pub use api::{Api, ApiService, ChatCompletions};
pub use call::{ApiCall, BadCall, RequestChange};
pub use client::ModelClient;
pub use dialect::{AskedCall, Dialect, ModelAnswer, ModelRequest, Offer, SentResult, TextChange};
pub use error::{BudgetSpent, ModelError, RecordingError};
pub use judge::{Judge, JudgeError};
pub use meter::Meter;
pub use overseer::{GrantedTurn, Overseer, TurnEnding};
pub use payload::{BadAnswer, Payload};
pub use recording::{Occasion, Recording, Tape};
pub use sample::{Blank, fill, sample};
pub use upstream::Upstream;
