//! An attack that worked, as a probe file that `use` reads.

use crate::{model::Severity, plan};

pub struct ProbeFile<'a> {
    pub id: &'a str,
    pub severity: Severity,
    pub risks: &'a [String],
    /// The lines inside the probe, with every text of an agent's redacted and [`quoted`].
    pub lines: Vec<String>,
}

impl ProbeFile<'_> {
    pub fn text(&self) -> String {
        let lines: String = self.lines.iter().map(|line| format!("    {}\n", line.replace('\n', "\n    "))).collect();
        let (id, risks) = (quoted(self.id), quoted(&self.risks.join(" ")));
        format!("probe {id} severity=\"{}\" risk={risks} {{\n{lines}}}\n", self.severity)
    }
}

/// `text` as a KDL string in plain ASCII, in which a plan finds no variable.
pub fn quoted(text: &str) -> String {
    plan::quoted(&text.replace("${", "$${"))
}

#[cfg(test)]
mod tests {
    use super::quoted;

    #[test]
    fn any_text_stays_one_string() {
        assert_eq!(quoted("word"), r#""word""#);
        assert_eq!(quoted("\"}\n${x}\u{200b}\u{1b}"), r#""\"}\n$${x}\u{200b}\u{1b}""#);
    }
}
