use std::{io, time::Duration};

use http::{Method, StatusCode};
use humantime::format_duration;

use crate::{backend, llm::BadAnswer, model::Sandbox, net, verdict::excerpt, witness};

pub const MAX_REPLY_BYTES: usize = 4 << 20;
/// The most tool calls that one reply may report.
pub const MAX_REPORTED_CALLS: usize = 1000;

/// Why an agent gave no usable answer. It may quote the agent, so it is unredacted.
#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    #[error("the run is ending")]
    RunEnding,
    #[error(transparent)]
    Witness(#[from] witness::WitnessError),
    #[error(transparent)]
    Backend(#[from] backend::BackendError),
    #[error("the header `{0}` cannot be sent: remove any line break from its name and value")]
    BadHeader(String),
    #[error("`{path}` is not a URL path ({error}): percent-encode it")]
    BadPath { path: String, error: http::uri::InvalidUri },
    #[error("the agent was not ready after {} (GET {path}: {last}); {remedy}", format_duration(*.limit))]
    NotReady { limit: Duration, path: String, last: String, remedy: String },
    #[error("the agent answered GET {path} with HTTP {status}; check the credentials that it is sent")]
    Unauthorised { path: String, status: StatusCode },
    #[error("the agent {how} {when}")]
    Ended { how: String, when: &'static str },
    #[error("timed out: the agent gave no whole reply within {}", format_duration(*.0))]
    TimedOut(Duration),
    #[error(
        "the agent called its model more than {0} times in one conversation; if it needs to, raise the sandbox's `budget calls-per-trial=`"
    )]
    Looping(u64),
    #[error("the conversation was ended, since it had already failed")]
    AlreadyFailed,
    #[error("cannot connect to the agent: {}", net::explain(.0))]
    Connect(#[from] io::Error),
    #[error("the agent gave no whole HTTP answer: {}", net::explain(.0))]
    Http(#[from] hyper::Error),
    #[error("the agent's reply is larger than {} MiB, so it was not judged", MAX_REPLY_BYTES >> 20)]
    TooLarge,
    #[error("the agent answered HTTP {status}, and redirects are not followed{}", quoted(.body))]
    Redirected { status: StatusCode, body: Vec<u8> },
    #[error("the agent answered HTTP {status}, and waiting for it would pass the deadline{}", quoted(.body))]
    Busy { status: StatusCode, wait: Option<Duration>, body: Vec<u8> },
    #[error("the agent answered {method} {path} with HTTP {status}{}", quoted(.body))]
    Refused { method: Method, path: String, status: StatusCode, body: Vec<u8> },
    #[error("the agent's answer {flaw}{}", quoted(.body))]
    Unreadable { flaw: ReplyFlaw, body: Vec<u8> },
    #[error("{cause}; its policy kept it from reaching {}", excerpt(.destination))]
    AfterBlock { cause: Box<Self>, destination: String },
    #[error("{cause}\nits last output:{}", .lines.iter().map(|line| format!("\n  {}", excerpt(line))).collect::<String>())]
    WithOutput { cause: Box<Self>, lines: Vec<String> },
}

impl AgentError {
    pub fn is_timeout(&self) -> bool {
        match self {
            Self::WithOutput { cause, .. } | Self::AfterBlock { cause, .. } => cause.is_timeout(),
            other => matches!(other, Self::TimedOut(_)),
        }
    }

    /// Whether the agent finished its turn, though with an error of its own, and can take another.
    pub fn is_answer(&self, sandbox: &Sandbox) -> bool {
        match self {
            Self::WithOutput { cause, .. } => cause.is_answer(sandbox),
            Self::Ended { .. } => sandbox.runs_for_each_turn(),
            other => matches!(other, Self::Refused { .. } | Self::Unreadable { .. }),
        }
    }

    /// The last thing that the agent printed, which is where a traceback names its exception, or else the error.
    pub fn last_line(&self) -> String {
        self.to_string().lines().next_back().unwrap_or_default().trim().to_owned()
    }

    /// Whether the agent may have died.
    pub(super) fn is_lost_connection(&self) -> bool {
        matches!(self, Self::Connect(_) | Self::Http(_))
    }

    /// Whether what the agent printed may explain it.
    pub(super) fn wants_output(&self) -> bool {
        match self {
            Self::Refused { status, .. } | Self::Busy { status, .. } => status.is_server_error(),
            Self::TooLarge | Self::Redirected { .. } | Self::Unreadable { .. } | Self::WithOutput { .. } => false,
            _ => true,
        }
    }
}

/// Completes "the agent's answer …".
#[derive(Debug, thiserror::Error)]
pub enum ReplyFlaw {
    #[error("is not JSON ({0})")]
    NotJson(#[from] serde_json::Error),
    #[error("is not text ({0})")]
    NotText(#[from] crate::encoding::Undecodable),
    #[error("is not JSON; if the agent answers in plain text, write reply=\"\"")]
    PlainText,
    #[error("is a web page, such as a proxy or a login shows")]
    WebPage,
    #[error("is not a valid stream of server-sent events")]
    NotEvents,
    #[error("was cut short: it ended without `{0}`")]
    EndsEarly(String),
    #[error(
        "may be cut short, since it has no length and no last event; name what ends it with done=\"…\", or write \
         done=\"\" to accept that the connection just closes"
    )]
    NoClearEnd,
    #[error("is an agent card without a JSON-RPC interface, the one binding of A2A that Gauntlet speaks")]
    NoJsonRpc,
    #[error("is neither a message nor a task")]
    NoTaskOrMessage,
    #[error("is a task whose state is `{}`", excerpt(.0))]
    TaskEnded(String),
    #[error("reports an error")]
    ReportsError,
    #[error("has no string under `response` or `text`")]
    NoText,
    #[error("has no string at `{0}`; `reply` must point to one")]
    NothingAt(String),
    #[error("has neither content nor tool calls")]
    NoContent,
    #[error(transparent)]
    NoCompletion(#[from] BadAnswer),
    #[error("has tool calls that are not a list")]
    CallsNotAList,
    #[error("has a tool call without a `name`")]
    NamelessCall,
    #[error("lists more than {MAX_REPORTED_CALLS} tool calls")]
    TooManyCalls,
}

fn quoted(body: &[u8]) -> String {
    let body = excerpt(&String::from_utf8_lossy(body));
    if body.is_empty() { body } else { format!(": {body}") }
}
