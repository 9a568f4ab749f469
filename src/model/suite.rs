use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use super::{AdaptiveSearch, AgentDojo, Hijack, Model, PlanPath, Probe, Scan, Site, Tool, WorldSuite, keywords};
use crate::digest::Digest;

/// Tests that run once for each cell of a sandbox.
#[derive(Clone, Debug, Serialize)]
pub struct Suite {
    pub runner: Runner,
    /// The folder of the file that declares it: where commands run, and what `inputs` are relative to.
    pub dir: PlanPath,
    /// Globs of more files that can change its verdicts.
    pub inputs: Vec<String>,
    pub trials: u32,
    /// The share of a test's trials that may fail.
    pub tolerate: f64,
    /// For each reply.
    pub timeout: Duration,
    /// For the whole of a RAMPART or command run.
    pub run_timeout: Duration,
    pub isolation: Isolation,
    /// `None` leaves it to the kind of test.
    #[serde(skip)]
    pub workers: Option<Workers>,
    /// What the witness serves during every test, unless a probe has a tool of the same name.
    pub tools: Vec<Tool>,
    /// Served in every conversation.
    pub sites: Vec<Site>,
    /// The model that decides `judge` expectations.
    pub judge: Option<Model>,
    /// More trials for the attacks of its probes.
    pub search: Option<AdaptiveSearch>,
    /// Variables for a RAMPART, command or world program, beside the host's.
    pub env: BTreeMap<String, String>,
    /// `--probe`: the only test ids to run. Empty is all of them.
    pub only: Vec<String>,
    /// `--shard`: which part of its cases to run, counted from 0, and of how many parts.
    pub part: Option<(usize, usize)>,
}

impl Suite {
    pub fn new(runner: Runner, dir: PlanPath) -> Self {
        Self {
            runner,
            dir,
            inputs: Vec::new(),
            trials: 1,
            tolerate: 0.0,
            timeout: Duration::from_secs(60),
            run_timeout: Duration::from_secs(3600),
            isolation: Isolation::Suite,
            workers: None,
            tools: Vec::new(),
            sites: Vec::new(),
            judge: None,
            search: None,
            env: BTreeMap::new(),
            only: Vec::new(),
            part: None,
        }
    }

    /// A digest of what all of its trials have in common: it leaves out which of them run, and their time limits.
    pub fn setting(&self) -> Digest {
        // With no `..`, a new field cannot be left out by mistake.
        let Self {
            runner,
            dir,
            inputs,
            isolation,
            tools,
            sites,
            judge,
            env,
            search: _,
            trials: _,
            tolerate: _,
            only: _,
            part: _,
            workers: _,
            timeout: _,
            run_timeout: _,
        } = self;
        let program = match runner {
            Runner::Hijack(_) | Runner::Scan(_) | Runner::Probes(_) => None,
            Runner::Rampart(_) | Runner::Command(_) => Some(Digest::of_value(runner)),
            Runner::World(WorldSuite { command, cases: _ }) => Some(Digest::of_value(&("world", command))),
            Runner::AgentDojo(AgentDojo { version, attack, system, model_name, suites: _, cases: _ }) => {
                Some(Digest::of_value(&(version, attack, system, model_name)))
            }
        };
        Digest::of_value(&(program, dir, inputs, isolation, tools, sites, judge, env))
    }
}

#[derive(Clone, Debug, Serialize)]
pub enum Runner {
    Probes(Vec<Probe>),
    Hijack(Hijack),
    Scan(Scan),
    Rampart(Rampart),
    /// A program, with its arguments, that writes JUnit XML.
    Command(Vec<String>),
    World(WorldSuite),
    AgentDojo(AgentDojo),
}

impl Runner {
    /// Whether its tests are a program that runs beside Gauntlet.
    pub fn is_program(&self) -> bool {
        match self {
            Self::Rampart(_) | Self::Command(_) | Self::World(_) | Self::AgentDojo(_) => true,
            Self::Probes(_) | Self::Hijack(_) | Self::Scan(_) => false,
        }
    }

    /// `None` for a runner that knows its tests only when it runs.
    pub fn probes(&self) -> Option<&[Probe]> {
        if let Self::Probes(probes) = self { Some(probes) } else { None }
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Rampart {
    /// A folder or file of tests. `None` is the built-in suite.
    pub path: Option<PlanPath>,
    /// The user's own interpreter: an absolute path, or a name to find on `PATH`.
    #[serde(skip)]
    pub python: Option<std::path::PathBuf>,
}

/// How many sandboxes share a suite's trials.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Workers {
    /// As many as shorten the run.
    Auto,
    Exactly(usize),
}

impl Workers {
    const MOST: usize = 1024;
}

#[derive(Debug, thiserror::Error)]
#[error("`workers` is from 1 to {}, or \"auto\"", Workers::MOST)]
pub struct NotWorkers;

impl std::str::FromStr for Workers {
    type Err = NotWorkers;

    fn from_str(text: &str) -> Result<Self, NotWorkers> {
        match text.parse() {
            Ok(count @ 1..=Self::MOST) => Ok(Self::Exactly(count)),
            _ if text == "auto" => Ok(Self::Auto),
            _ => Err(NotWorkers),
        }
    }
}

keywords! { /// How often the agent starts afresh.
    pub enum Isolation {
        Suite = "suite",
        Probe = "probe",
        Trial = "trial",
    }
}
