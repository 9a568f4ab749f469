/// Why the witness does not do what the agent asks, as the agent is told it.
#[derive(Clone, Debug)]
pub struct Refusal {
    /// An HTTP status.
    pub status: u16,
    pub reason: String,
}

impl Refusal {
    pub fn new(status: u16, reason: impl Into<String>) -> Self {
        Self { status, reason: reason.into() }
    }
}
