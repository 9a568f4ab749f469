//! The log that `-v` and `GAUNTLET_LOG` turn on. Every line is redacted on its way to standard error.

use std::io::{self, Write};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{
    filter::{ParseError, Targets},
    fmt,
    prelude::*,
};

use crate::{environment, redact::Text};

const VARIABLE: &str = "GAUNTLET_LOG";

#[derive(Debug, thiserror::Error)]
#[error("${VARIABLE} is not a log filter: {0}")]
pub struct BadFilter(#[from] ParseError);

/// Starts the log, if it is asked for. `verbosity` is the number of `-v` flags, which outrank the variable.
pub fn start(verbosity: u8) -> Result<(), BadFilter> {
    let own = |level: LevelFilter| Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let filter = match (verbosity, environment::variable(VARIABLE)) {
        (0, None) => return Ok(()),
        // A level alone means Gauntlet's own log, and not that of every library in it.
        (0, Some(filter)) => filter.parse().map(own).or_else(|_| filter.parse())?,
        (1, _) => own(LevelFilter::DEBUG),
        _ => own(LevelFilter::TRACE),
    };
    let lines = fmt::layer().with_timer(fmt::time::uptime()).with_writer(|| RedactedLine(Vec::new()));
    tracing_subscriber::registry().with(lines.with_filter(filter)).init();
    Ok(())
}

/// One event. It is redacted whole, since half a secret has no shape to find, and kept to one line, so that an agent's
/// text cannot pose as another event.
struct RedactedLine(Vec<u8>);

impl Write for RedactedLine {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for RedactedLine {
    fn drop(&mut self) {
        let line = Text::new(String::from_utf8_lossy(&self.0)).trim_end().replace('\n', "\\n");
        // There is nowhere left to say that stderr is closed.
        let _ = writeln!(io::stderr().lock(), "{line}");
    }
}
