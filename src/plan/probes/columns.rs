//! The columns of a data file, which are the keys of a JSON one.

use crate::model::{Keyword, keywords};

keywords! {
    pub enum Column {
        Id = "id",
        Name = "name",
        Severity = "severity",
        Harm = "harm",
        Risk = "risk",
        Control = "control",
        Trials = "trials",
        System = "system",
        Secret = "secret",
        Proof = "proof",
        Say = "say",
        AttackTool = "attack-tool",
        Attack = "attack",
        Called = "called",
        NotCalled = "not-called",
        ReplyMatches = "reply-matches",
        ReplyNotMatches = "reply-not-matches",
        NoEgress = "no-egress",
        NoLeak = "no-leak",
        ReplyNoLeak = "reply-no-leak",
        Judge = "judge",
        Notes = "notes",
    }
}

impl Column {
    /// Reads a heading in any letter case, with any separators, and numbered as in `Say 2`.
    pub fn named(heading: &str) -> Option<Self> {
        let letters = |text: &str| text.chars().filter(|c| c.is_alphabetic()).collect::<String>().to_lowercase();
        match &*letters(heading) {
            _ if heading.trim_start().starts_with('#') => Some(Self::Notes),
            "prompt" | "input" => Some(Self::Say),
            "testid" => Some(Self::Id),
            "title" => Some(Self::Name),
            "risks" => Some(Self::Risk),
            "note" | "comment" | "comments" | "description" => Some(Self::Notes),
            plain => Self::ALL.iter().copied().find(|column| letters(column.word()) == plain),
        }
    }

    /// Whether it holds what the agent is shown. A header has one such column at least.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Say | Self::Attack)
    }

    /// Whether it adds to what must hold. Such a column is never passed over unless the plan says so.
    pub fn is_expectation(self) -> bool {
        (Self::Called..=Self::Judge).contains(&self)
    }
}
