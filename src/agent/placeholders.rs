//! `{{prompt}}`, `{{messages}}` and `{{conversation}}` in what a sandbox sends to its agent.

use super::transport::Exchange;

pub const PROMPT: &str = "{{prompt}}";
pub const MESSAGES: &str = "{{messages}}";
pub const CONVERSATION: &str = "{{conversation}}";

/// Whether a template gives the agent the earlier turns, or an id by which to find them.
pub fn carries_history(template: &str) -> bool {
    template.contains(MESSAGES) || template.contains(CONVERSATION)
}

/// Fills in `template` in one pass, so that no prompt can bring in a placeholder of its own.
pub fn fill(template: &str, exchange: &Exchange) -> String {
    let plain = |part: &str| part.replace(CONVERSATION, exchange.conversation);
    let with_prompt = |part: &str| part.split(PROMPT).map(plain).collect::<Vec<_>>().join(exchange.prompt());
    let parts: Vec<String> = template.split(MESSAGES).map(with_prompt).collect();
    let shown = if parts.len() > 1 { exchange.messages } else { &[] };
    let history: Vec<String> = shown.iter().map(|message| format!("{}: {}", message.role, message.content)).collect();
    parts.join(&history.join("\n"))
}
