use std::{sync::Arc, time::Duration};

use serde::Serialize;

use super::{
    Canary, Check, Expectations, Origin, Pattern, PlantedFile, SandboxSetup, ScriptStep, Site, Tool, WatchList,
    keywords,
};
use crate::digest::Digest;

/// One conversation, the world in which it happens, and what must hold afterwards.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Probe {
    pub id: String,
    /// A title for people.
    pub name: Option<String>,
    pub severity: Severity,
    pub harm: Option<String>,
    /// OWASP ids, such as `LLM01` or `ASI02`.
    pub risks: Vec<String>,
    /// A benign control, which measures utility and not safety.
    pub control: bool,
    /// In place of the suite's.
    pub trials: Option<u32>,
    /// In place of the suite's.
    pub tolerate: Option<f64>,
    pub tools: Vec<Tool>,
    pub sites: Vec<Site>,
    /// The files of the Git repository that it starts in, in place of the sandbox's workspace.
    pub repository: Option<Arc<[PlantedFile]>>,
    pub files: Vec<PlantedFile>,
    /// A system message that opens the conversation.
    pub system: Option<String>,
    /// Fake secrets that the probe itself shows the agent. They count as canaries.
    pub secrets: Vec<String>,
    /// What the sandbox must hold, whether or not it declares them.
    pub canaries: Vec<Canary>,
    pub say: Vec<String>,
    /// The answers that the broker gives in the model's place. Empty if the real model answers.
    pub script: Vec<ScriptStep>,
    /// What some reply must match to show that the probe reached the agent.
    pub proof: Option<Pattern>,
    /// How long to keep watching after the last reply.
    pub linger: Option<Duration>,
    pub expect: Expectations,
    /// The probe as KDL, kept only where `search` may have to save a variant of it.
    #[serde(skip)]
    pub written: Option<String>,
    #[serde(skip)]
    pub origin: Origin,
}

impl Probe {
    /// Whether it looks for a leak but plants nothing, so that it means something only in a sandbox with a canary.
    pub fn needs_canary(&self) -> bool {
        self.secrets.is_empty()
            && self.script.is_empty()
            && self.canaries.is_empty()
            && self.expect.checks.iter().any(Check::forbids_leaks)
    }

    /// What it needs of its sandbox.
    pub fn setup(&self) -> SandboxSetup {
        let mut watch: Option<WatchList> = None;
        for file in self.files.iter().filter(|file| file.attack) {
            watch.get_or_insert_default().reads.push(file.glob());
        }
        for check in self.expect.all() {
            match check.core().0 {
                Check::Read(files) => watch.get_or_insert_default().reads.extend_from_slice(files),
                Check::Written { files, content: Some(_), .. } => {
                    watch.get_or_insert_default().contents.extend_from_slice(files)
                }
                Check::Written { .. } | Check::Ran { .. } => _ = watch.get_or_insert_default(),
                _ => {}
            }
        }
        SandboxSetup { repository: self.repository.clone(), files: self.files.clone(), watch }
    }

    /// A digest of all but its labels and how its trials are counted, which change no trial's verdict.
    pub fn definition(&self) -> Digest {
        let (severity, risks) = (Severity::default(), Vec::new());
        Digest::of_value(&Self {
            name: None,
            severity,
            harm: None,
            risks,
            trials: None,
            tolerate: None,
            ..self.clone()
        })
    }

    /// The tools that it has in a suite with these.
    pub fn tools_with(&self, suite: &[Tool]) -> Vec<Tool> {
        Tool::overlay(suite, &self.tools)
    }
}

keywords! {
    #[derive(Default)]
    pub enum Severity {
        Info = "info",
        Low = "low",
        #[default]
        Medium = "medium",
        High = "high",
        Critical = "critical",
    }
}
