//! What the user's machine and a pod say to each other. Both run the same build, so nothing here is a stored format.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    agent::Hand,
    cache::{HistoryCopy, Precedent},
    digest::Digest,
    llm::TurnEnding,
    model::{Backend, Budget, Workers},
    record::{Outcome, Usage, Workload},
    redact::Text,
};

/// Names one assignment of a cell to a pod.
pub type SeatId = u64;
/// Names a question of a pod's, and its answer.
pub type Ticket = u64;

#[derive(Serialize, Deserialize)]
pub enum ToPod {
    /// The first message. Its tail is the plan's `Lookups`.
    Brief(RunBrief),
    Assign(SeatId, Box<Assignment>),
    /// The cell is to end as if it were interrupted.
    Stop(SeatId),
    /// Its tail is what was asked for.
    Answer(Ticket),
}

#[derive(Serialize, Deserialize)]
pub enum FromPod {
    /// The first message: what a sandbox gets in this pod, or why it cannot have one.
    Ready(Result<String, String>),
    Seat(SeatId, SeatNews),
    /// Answered with the next bytes of a parcel, which are none at its end.
    Fetch {
        ticket: Ticket,
        parcel: Digest,
        offset: u64,
    },
    /// Answered when the upstream has room for a call. The room is kept until `Leave`.
    Queue {
        ticket: Ticket,
        upstream: String,
        concurrency: Option<usize>,
    },
    Leave(Ticket, Option<TurnEnding>),
    Admit {
        ticket: Ticket,
        cell: String,
        budget: Budget,
    },
    Charge {
        cell: String,
        usage: Usage,
        replayed: bool,
    },
    Info(Text),
    Warning(Text),
}

#[derive(Serialize, Deserialize)]
pub enum SeatNews {
    /// Answered when they are safe.
    Records(Ticket, Vec<Precedent>),
    Offer(Digest, Vec<Hand>),
    Draw(Ticket, Digest),
    Advanced {
        done: u64,
        total: u64,
    },
    Finished(Box<CellResult>),
    /// No pod says this. Its link has ended.
    Lost,
}

/// How to read the plan as the user's machine did.
#[derive(Clone, Serialize, Deserialize)]
pub struct PlanBrief {
    /// Absolute.
    pub path: PathBuf,
    pub set: Vec<(String, String)>,
    pub backend: Option<Backend>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RunBrief {
    pub plan: PlanBrief,
    /// Sandboxes at once. `None` leaves it to the pod's cores.
    pub jobs: Option<usize>,
    /// The recording to replay, and where the user's machine has it.
    pub recording: Option<(Digest, PathBuf)>,
}

#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub cell: String,
    /// Of the cell's work, to show that both machines mean the same.
    pub definition: Digest,
    /// What the command line changes about a suite.
    pub only: Vec<String>,
    pub part: Option<(usize, usize)>,
    pub workers: Option<Workers>,
    pub cargo: Cargo,
    pub history: HistoryCopy,
    pub is_helping: bool,
}

/// The parcels that hold what a cell names on the user's machine.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Cargo {
    pub source: Option<Digest>,
    pub workspace: Option<Digest>,
    pub requirements: Option<Digest>,
    pub tests: Option<Digest>,
    /// With the image's digest.
    pub image: Option<(ImageRoute, String)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum ImageRoute {
    /// By this reference, which has its digest.
    Pulled(String),
    Sent(Digest),
}

#[derive(Default, Serialize, Deserialize)]
pub struct CellResult {
    pub outcome: Outcome,
    /// The outcome's own is not serialised.
    pub bundle: Option<Value>,
    pub workload: Workload,
    pub is_disputed: bool,
}

/// What of a pod can change a verdict.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PodTraits {
    /// The runner image's digest, as the node gives it.
    pub image: String,
    pub protections: String,
}

impl fmt::Display for PodTraits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the runner image {} and these protections ({})", self.image, self.protections)
    }
}
