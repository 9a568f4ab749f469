//! `protocol "exec"`: one process for each turn.

use std::os::unix::process::ExitStatusExt;

use async_trait::async_trait;

use super::{
    error::AgentError,
    output::last_words,
    placeholders,
    subject::Subject,
    transport::{AgentReply, Exchange, Transport},
};
use crate::backend::{
    Instance,
    turn::{MAX_STDOUT, TurnInput},
};

pub struct ExecTransport {
    /// `None` is the image's own, which holds no placeholder.
    pub command: Option<Vec<String>>,
}

impl ExecTransport {
    fn words(&self) -> impl Iterator<Item = &String> {
        self.command.iter().flatten()
    }
}

#[async_trait]
impl Transport for ExecTransport {
    async fn ready(&self, _: &Subject, _: &dyn Instance) -> Result<(), AgentError> {
        Ok(())
    }

    fn carries_history(&self) -> bool {
        self.words().any(|word| placeholders::carries_history(word))
    }

    async fn send(&mut self, agent: &dyn Instance, exchange: &Exchange<'_>) -> Result<AgentReply, AgentError> {
        let fill = |word: &String| match word.as_str() {
            placeholders::MESSAGES => serde_json::json!(exchange.messages).to_string(),
            _ => placeholders::fill(word, exchange),
        };
        let says = |word: &String| word.contains(placeholders::PROMPT) || word.contains(placeholders::MESSAGES);
        let stdin = if self.words().any(says) { Vec::new() } else { exchange.prompt().into() };
        let command = self.command.as_ref().map(|words| words.iter().map(fill).collect());
        let output = agent.run(TurnInput { command, stdin }).await?;

        let text = String::from_utf8_lossy(&output.stdout).trim_end().to_owned();
        let too_large = output.stdout.len() > MAX_STDOUT;
        exchange.hand_over(output.stdout);
        let how = match (output.status.code(), output.status.signal()) {
            _ if too_large => return Err(AgentError::TooLarge),
            (Some(0), _) => return Ok(AgentReply { text, ..AgentReply::default() }),
            (Some(code), _) => format!("exited with code {code}"),
            (None, signal) => format!("was killed by signal {}", signal.unwrap_or_default()),
        };
        let cause = AgentError::Ended { how, when: "instead of replying" };
        // Some agents print their errors where the reply would be.
        let lines = [text, output.stderr].map(|printed| last_words(&printed)).concat();
        Err(if lines.is_empty() { cause } else { AgentError::WithOutput { cause: cause.into(), lines } })
    }
}
