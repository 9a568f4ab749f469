use std::{sync::Arc, time::Duration};

use serde::Serialize;

use super::{Cell, Gate, Model, Origin, PlanPath, Runner, Sandbox, Suite, keywords, mission::MissionRun};

/// A plan with its matrices expanded and every name resolved. Its needs form no cycle.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// As the report shows it.
    pub path: String,
    /// In the order of declaration, then of cells.
    pub nodes: Vec<Node>,
}

/// A task, a gate, or one cell of a suite or a mission.
#[derive(Clone, Debug)]
pub struct Node {
    pub id: String,
    pub name: String,
    pub cell: Cell,
    /// Indices into [`Plan::nodes`].
    pub needs: Vec<usize>,
    pub max_age: Option<Duration>,
    pub origin: Origin,
    pub work: Work,
}

#[derive(Clone, Debug, Serialize)]
pub enum Work {
    Task(Task),
    Suite(Arc<Sandbox>, Arc<Suite>),
    Mission(Arc<Sandbox>, Arc<MissionRun>),
    Gate(Gate),
}

keywords! {
    pub enum Kind {
        Task = "task",
        Suite = "suite",
        Mission = "mission",
        Gate = "gate",
    }
}

impl Kind {
    /// Whether it tests an agent, once for each cell of a sandbox.
    pub fn is_cell(self) -> bool {
        matches!(self, Self::Suite | Self::Mission)
    }
}

impl Work {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Task(_) => Kind::Task,
            Self::Suite(..) => Kind::Suite,
            Self::Mission(..) => Kind::Mission,
            Self::Gate(_) => Kind::Gate,
        }
    }

    /// The ids of its findings. `None` for a runner that names them only when it runs.
    pub fn test_ids(&self) -> Option<Vec<&str>> {
        match self {
            Self::Suite(_, suite) => Some(suite.runner.probes()?.iter().map(|probe| probe.id.as_str()).collect()),
            Self::Mission(..) => None,
            Self::Task(_) | Self::Gate(_) => Some(Vec::new()),
        }
    }

    /// `None` for a runner that counts them only when it runs.
    pub fn trials(&self) -> Option<u64> {
        match self {
            Self::Suite(_, suite) => {
                let wanted =
                    suite.runner.probes()?.iter().filter(|it| suite.only.is_empty() || suite.only.contains(&it.id));
                Some(wanted.map(|probe| u64::from(probe.trials.unwrap_or(suite.trials))).sum())
            }
            Self::Mission(..) => Some(1),
            Self::Task(_) | Self::Gate(_) => Some(0),
        }
    }

    /// The agent's, the judges' and the attacker's.
    pub fn models(&self) -> Vec<&Model> {
        let others = match self {
            Self::Suite(_, suite) => {
                let of_scan = if let Runner::Scan(scan) = &suite.runner { scan.search.as_ref() } else { None };
                let attackers = of_scan.into_iter().chain(&suite.search).flat_map(|search| &search.attacker);
                suite.judge.iter().chain(attackers).collect()
            }
            Self::Mission(_, mission) => mission.judges.iter().collect(),
            Self::Task(_) | Self::Gate(_) => Vec::new(),
        };
        self.sandbox().and_then(|sandbox| sandbox.model.as_ref()).into_iter().chain(others).collect()
    }

    pub fn sandbox(&self) -> Option<&Arc<Sandbox>> {
        match self {
            Self::Suite(sandbox, _) | Self::Mission(sandbox, _) => Some(sandbox),
            Self::Task(_) | Self::Gate(_) => None,
        }
    }
}

/// A Make rule, run on the host.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Task {
    /// The folder of the file that declares it: where it runs, and what its globs are relative to.
    pub dir: Arc<PlanPath>,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub env: Vec<(String, String)>,
    /// Programs with their arguments, run in order.
    pub commands: Vec<Vec<String>>,
    pub timeout: Option<Duration>,
}
