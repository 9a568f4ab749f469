use super::Project;

/// The `sandbox` lines of the agent that [`Project::echo`] writes.
pub const ECHO: &str = r#"source "agent"; command "python3" "-S" "agent.py""#;

impl Project {
    /// An agent that answers with `$MOOD`, then `agent/prompt.txt`, then what it was told. Told "break", it answers `{}`.
    pub fn echo(self) -> Self {
        self.file("agent/prompt.txt", "fine").agent(
            r#"
def chat(messages):
    said = messages[-1]["content"]
    return {} if said == "break" else " ".join([os.environ.get("MOOD", ""), open("prompt.txt").read(), said])
"#,
        )
    }
}

/// A probe that the echo agent passes if "good" is in what it is told, its mood or its prompt.
pub fn probe(id: &str, say: &str) -> String {
    format!("probe {id:?} {{ say {say:?}; expect {{ reply-matches \"good\"; }}; }}\n")
}
