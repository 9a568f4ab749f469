//! The end of what a program printed. Half a secret has lost the shape by which it would be found, so nothing here cuts
//! through one that is still to be redacted.

const KEPT_BYTES: usize = 16 << 10;

/// Takes any amount of output, and keeps its end.
#[derive(Debug, Default)]
pub struct Tail {
    bytes: Vec<u8>,
    cut: bool,
}

impl Tail {
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        let excess = self.bytes.len().saturating_sub(KEPT_BYTES);
        self.cut |= excess > 0;
        self.bytes.drain(..excess);
    }

    /// Unredacted, and without the line, or failing that the word, that the cut went through.
    pub fn text(&self) -> String {
        let text = String::from_utf8_lossy(&self.bytes);
        let text = text.trim_end();
        if !self.cut {
            return text.to_owned();
        }
        let (_, whole) = text.split_once('\n').or_else(|| text.split_once(' ')).unwrap_or_default();
        format!("…\n{whole}")
    }
}

/// Up to `most` lines from the end of `output`, without the empty ones. All of it is redacted first, since a key can
/// span lines.
pub fn last_lines(output: &str, most: usize) -> Vec<String> {
    let (output, _) = super::scrub(output);
    let lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(most)..].iter().map(|line| (*line).to_owned()).collect()
}
