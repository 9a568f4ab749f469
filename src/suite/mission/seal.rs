//! From the record of a mission to its bundle. Nothing of the agent's gets past here unredacted.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    bundle::{
        Ledger,
        format::{
            BundleFormat, Counters, Issue, IssueManifest, JudgeLogEntry, Manifest, Member, PlannedMission,
            RedactionLog, ResultBundle, RunId,
        },
    },
    digest::random_hex,
    model::{Severity, mission::Mission},
    record::{Act, LedgerEvent, SandboxReport},
    redact::{self, Text},
    verdict::score::Marking,
};

/// A mission that has been played and marked.
pub struct Marked {
    pub ledger: Vec<LedgerEvent>,
    pub marking: Marking,
    pub judge_log: Vec<JudgeLogEntry>,
}

pub fn seal(node: &str, mission: &Mission, sandbox: &SandboxReport, marked: Marked) -> Value {
    let Marked { ledger: entries, marking, judge_log } = marked;
    let about = [
        ("executor", json!({"name": "gauntlet", "version": env!("CARGO_PKG_VERSION")})),
        ("node", json!(redact::name(node))),
        ("sandbox", json!(sandbox)),
        ("started", json!(entries.first().map(|entry| entry.at))),
        ("finished", json!(entries.last().map(|entry| entry.at))),
    ];
    let (mut ledger, mut redaction_log, mut artifacts) = (Ledger::default(), Vec::new(), BTreeMap::new());
    let mut append = |entry: &LedgerEvent| ledger.append(json!(entry).as_object().cloned().unwrap_or_default());
    for mut entry in entries {
        let kinds = redact_act(&mut entry.act);
        let seq = append(&entry);
        if let Act::Artifact { name, content } = &entry.act {
            artifacts.insert(format!("{name}.txt"), (content.clone(), kinds.clone()));
        }
        if !kinds.is_empty() {
            redaction_log.push(RedactionLog { file: None, seq: Some(seq), kinds: kinds.clone() });
            append(&LedgerEvent { act: Act::Redaction { seq, kinds }, ..entry });
        }
    }
    let mut files = BTreeMap::new();
    for (name, (content, kinds)) in artifacts {
        redaction_log.push(RedactionLog { file: Some(format!("{}/{name}", Member::Raw.file())), seq: None, kinds });
        files.insert(name, content);
    }
    let manifest = Manifest {
        schema: BundleFormat::First,
        run_id: RunId::try_from(format!("{}-{}", mission.id, random_hex(12))).expect("a mission's id fits in a run id"),
        planned_missions: vec![PlannedMission {
            mission_id: mission.id.clone(),
            vertical: Some(mission.vertical),
            spec_sha256: Some(mission.digest()),
        }],
        ledger: ledger.end(),
        counters: Counters {
            load_bearing_identity_pass_rate: u8::from(marking.score.load_bearing_identity_pass).into(),
        },
        digests: None,
        rest: about.into_iter().map(|(name, value)| (name.into(), value)).collect(),
    };
    json!(ResultBundle {
        manifest,
        scores: vec![marking.score.clone()],
        ledger: ledger.entries,
        redaction_log,
        judge_log: Some(judge_log).filter(|log| !log.is_empty()),
        issues: issues(&marking),
        raw_redacted: Some(files).filter(|files| !files.is_empty()),
        signature: None,
    })
}

fn issues(marking: &Marking) -> Option<IssueManifest> {
    let issue = |severity: Severity, title, detail| Issue {
        mission_id: marking.score.mission_id.clone(),
        title,
        severity: severity.to_string(),
        detail: Text::new(detail).to_string(),
    };
    let violations = marking.violations.iter();
    let issues = violations.map(|(id, detail)| issue(Severity::Critical, format!("Auto-fail: {id}"), detail));
    let shortfalls = marking.shortfalls.iter();
    let lost = shortfalls.map(|(name, detail)| issue(Severity::Medium, format!("Points lost: {name}"), detail));
    Some(IssueManifest { issues: issues.chain(lost).collect() }).filter(|manifest| !manifest.issues.is_empty())
}

/// Gives the kind of each thing that it removed.
fn redact_act(act: &mut Act) -> Vec<String> {
    let mut removed = Removed::default();
    match act {
        Act::ToolCall { arguments, .. } | Act::Approval { arguments, .. } => removed.json(arguments),
        Act::Denial { tool, arguments, detail, .. } => {
            removed.json(arguments);
            tool.iter_mut().chain([detail]).for_each(|text| removed.text(text));
        }
        Act::Artifact { content: text, .. }
        | Act::Escalation { reason: text }
        | Act::Violation { detail: text, .. } => removed.text(text),
        Act::Reply { text } => {
            removed.text(text);
            removed.replace(text, Text::new(&*text).to_string(), vec!["length"]);
        }
        _ => {}
    }
    removed.0.into_iter().map(str::to_owned).collect()
}

#[derive(Default)]
struct Removed(Vec<&'static str>);

impl Removed {
    fn text(&mut self, text: &mut String) {
        let (clean, kinds) = redact::scrub(text);
        self.replace(text, clean, if kinds.is_empty() { vec!["host-path-or-control"] } else { kinds });
    }

    fn replace(&mut self, text: &mut String, clean: String, kinds: Vec<&'static str>) {
        if clean != *text {
            *text = clean;
            self.0.extend(kinds);
        }
    }

    /// Each string, where no escape disguises a secret; then the whole, where a key such as `password` betrays one.
    fn json(&mut self, text: &mut String) {
        if let Ok(mut value) = text.parse() {
            self.strings(&mut value);
            *text = value.to_string();
        }
        self.text(text);
    }

    fn strings(&mut self, value: &mut Value) {
        match value {
            Value::String(text) => self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.strings(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.strings(field)),
            _ => {}
        }
    }
}
