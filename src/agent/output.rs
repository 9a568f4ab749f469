//! What an error quotes of all that an agent printed.

use crate::redact;

/// The last lines that an agent printed or, if it printed a Python traceback, all from the start of the last one.
pub fn last_words(output: &str) -> Vec<String> {
    const LINES: usize = 12;
    const TRACEBACK_LINES: usize = 300;
    let mut lines = redact::last_lines(output, TRACEBACK_LINES);
    let is_start = |at: &usize| {
        let is_chained = *at > 0 && lines[at - 1].contains("above exception");
        lines[*at].ends_with("Traceback (most recent call last):") && !is_chained
    };
    let tail = lines.len().saturating_sub(LINES);
    let start = (0..lines.len()).rfind(is_start).map_or(tail, |start| start.min(tail));
    lines.split_off(start)
}
