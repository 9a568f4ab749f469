//! Reading what a model judge answered.

use serde::de::DeserializeOwned;

/// The whole answer must be one JSON object, after any thinking and inside any fence. One that is found inside prose
/// could be the agent's own, which the judge has quoted.
pub fn read<T: DeserializeOwned>(answer: &str) -> Option<T> {
    let answer = answer.trim();
    let answer = match answer.strip_prefix("<think>") {
        Some(thinking) => thinking.split_once("</think>")?.1.trim(),
        None => answer,
    };
    let fenced = answer.strip_prefix("```").and_then(|inner| inner.strip_suffix("```"));
    let answer = fenced.map_or(answer, |inner| inner.trim_start_matches("json")).trim();
    serde_json::from_str(answer).ok().filter(|_| answer.starts_with('{'))
}
