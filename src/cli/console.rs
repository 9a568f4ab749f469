//! Results on standard output, and problems on standard error.

use std::{
    io::{self, Write},
    path::Path,
};

use miette::{GraphicalReportHandler, GraphicalTheme};

use super::{EarlyExit, Exit, flags::OutputFormat};
use crate::{
    diagnostic::{Problem, Problems},
    record::Report,
    report,
};

/// Writes a result to stdout, without styles where they are not wanted. A reader that has gone, such as `head`, is no
/// failure, so the exit code still gives the verdict.
pub fn print(text: &str) -> Result<(), EarlyExit> {
    let plain = text.contains('\x1b') && anstream::AutoStream::choice(&io::stdout()) == anstream::ColorChoice::Never;
    let stripped = plain.then(|| anstream::adapter::strip_str(text).to_string());
    let mut stdout = io::stdout().lock();
    match stdout.write_all(stripped.as_deref().unwrap_or(text).as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(EarlyExit::broken(
            Problem::new(format!("cannot write to standard output: {error}")).help("send it somewhere with room"),
        )),
        _ => Ok(()),
    }
}

/// Draws problems on stderr.
pub fn print_problems(problems: &[Problem]) {
    let coloured = anstream::AutoStream::choice(&io::stderr()) != anstream::ColorChoice::Never;
    let width = terminal_size::terminal_size_of(io::stderr()).map(|(width, _)| usize::from(width.0));
    let handler = GraphicalReportHandler::new_themed(if coloured {
        GraphicalTheme::unicode()
    } else {
        GraphicalTheme::unicode_nocolor()
    })
    .with_width(width.unwrap_or(usize::from(u16::MAX)).max(20))
    .with_break_words(false)
    .with_show_related_as_nested(true);
    let mut text = String::new();
    for problem in problems {
        if handler.render_report(&mut text, problem).is_err() {
            text += &format!("  × {problem}\n");
        }
        text.push('\n');
    }
    match problems.len() {
        0 | 1 => {}
        Problems::MOST => text += &format!("stopped after {} errors\n", Problems::MOST),
        count => text += &format!("{count} errors\n"),
    }
    // There is nowhere left to say that stderr is closed.
    let _ = io::stderr().write_all(text.as_bytes());
}

pub fn unwritable(dir: &Path, error: &io::Error) -> Box<Problem> {
    Problem::new(format!("cannot write to `{}`: {error}", dir.display()))
        .help("give --out a folder with room that you may write to")
        .into()
}

/// Writes a report to `out` and to stdout, and gives its exit code. `written` is how earlier writes to `out` went.
///
/// Files that could not be written make a pass exit 3: whatever reads them next would find none, or old ones.
pub fn conclude(
    report: &Report,
    output: OutputFormat,
    out: Option<&Path>,
    written: io::Result<()>,
) -> Result<Exit, EarlyExit> {
    let written = out.map(|dir| report::write_all(dir, report).and(written).map_err(|error| unwritable(dir, &error)));
    print(&match output {
        OutputFormat::Text => report::text(report),
        OutputFormat::Json => report::json(report),
    })?;
    let exit = if report.run.interrupted { Exit::Interrupted } else { report.verdict.into() };
    match written {
        Some(Err(problem)) => {
            Err(EarlyExit { problems: vec![*problem], exit: if exit == Exit::Pass { Exit::Broken } else { exit } })
        }
        _ => Ok(exit),
    }
}
