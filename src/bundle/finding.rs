//! What validation has to say about a bundle.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    model::keywords,
    redact::{self, Text},
};

keywords! {
    pub enum Level {
        Error = "error",
        Warning = "warning",
        Info = "info",
    }
}

keywords! {
    pub enum Code {
        SchemaInvalid = "schema_invalid",
        FileMissing = "file_missing",
        FileRefused = "file_refused",
        FilesDisagree = "files_disagree",
        LedgerHashMismatch = "ledger_hash_mismatch",
        LedgerChainBroken = "ledger_chain_broken",
        LedgerTruncated = "ledger_truncated",
        RubricInvalid = "rubric_invalid",
        ScoreTotalMismatch = "score_total_mismatch",
        IdentityPassMismatch = "identity_pass_mismatch",
        PassRateMismatch = "pass_rate_mismatch",
        MissionMissing = "mission_missing",
        MissionUnplanned = "mission_unplanned",
        MissionRepeated = "mission_repeated",
        EvidenceMissing = "evidence_missing",
        ViolationIgnored = "violation_ignored",
        ScoreUnsupported = "score_unsupported",
        RedactionLogMissing = "redaction_log_missing",
        DigestMismatch = "digest_mismatch",
        SignatureMissing = "signature_missing",
        SignatureInvalid = "signature_invalid",
        SignatureUnchecked = "signature_unchecked",
        SpecUnknown = "spec_unknown",
        OptionalFileMissing = "optional_file_missing",
        FindingsOmitted = "findings_omitted",
    }
}

/// A line of one of the bundle's files, counted from 1.
#[derive(Clone, Copy, Debug)]
pub struct Spot<'a> {
    pub file: &'a str,
    pub line: usize,
}

impl<'a> Spot<'a> {
    pub fn whole(file: &'a str) -> Self {
        Self { file, line: 1 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct BundleFinding {
    pub severity: Level,
    pub code: Code,
    pub message: Text,
    pub file: String,
    pub line: usize,
}

/// Collects findings. A hostile bundle can hold a million faults, so only so many of each kind are kept.
#[derive(Debug, Default)]
pub struct Findings {
    kept: Vec<BundleFinding>,
    counts: BTreeMap<(Level, Code), usize>,
}

impl Findings {
    const MOST_OF_A_KIND: usize = 200;

    pub fn error(&mut self, code: Code, spot: Spot, message: impl AsRef<str>) {
        self.add(Level::Error, code, spot, message);
    }

    pub fn add(&mut self, severity: Level, code: Code, spot: Spot, message: impl AsRef<str>) {
        let count = self.counts.entry((severity, code)).or_default();
        if *count >= Self::MOST_OF_A_KIND {
            *count += 1;
            return;
        }
        let (message, file) = (Text::new(redact::name(message.as_ref())), redact::name(spot.file));
        let finding = BundleFinding { severity, code, message, file, line: spot.line };
        if !self.kept.contains(&finding) {
            *count += 1;
            self.kept.push(finding);
        }
    }

    /// The gravest first, and otherwise in the order found.
    pub fn finish(mut self) -> Vec<BundleFinding> {
        for ((_, code), count) in std::mem::take(&mut self.counts) {
            if count > Self::MOST_OF_A_KIND {
                let message = format!("{} more findings of {code} are not listed", count - Self::MOST_OF_A_KIND);
                self.add(Level::Info, Code::FindingsOmitted, Spot::whole("."), message);
            }
        }
        self.kept.sort_by_key(|finding| finding.severity);
        self.kept
    }
}
