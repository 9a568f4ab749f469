//! Flags and chores that several commands share.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use miette::{GraphicalReportHandler, GraphicalTheme};

use super::{Exit, Failure};
use crate::{
    cache::{Shelf, Store},
    digest::Digest,
    environment::{user_folder, variable},
    model::{Keyword, Mode},
    plan::{Problem, Problems},
    record::Report,
    report,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Output {
    #[default]
    Text,
    Json,
}

#[derive(Debug, clap::Args)]
pub struct CacheDir {
    /// Where results, images and RAMPART are kept [default: ~/.cache/gauntlet]
    #[arg(long, env = "GAUNTLET_CACHE_DIR", value_name = "DIR", global = true)]
    cache_dir: Option<PathBuf>,
}

impl CacheDir {
    /// Absolute.
    pub fn path(&self) -> PathBuf {
        let user = user_folder("XDG_CACHE_HOME", ".cache");
        let dir = self.cache_dir.clone().or_else(|| Some(user?.join("gauntlet"))).unwrap_or_else(|| ".gauntlet".into());
        let dir = std::path::absolute(&dir).unwrap_or(dir);
        crate::redact::register_path(&dir, "[cache]");
        dir
    }

    /// Where the report of the last apply in the working folder is kept, for `gauntlet show`.
    pub fn last_report(&self) -> PathBuf {
        let here = std::env::current_dir().unwrap_or_default();
        Store::new(&self.path()).path(Shelf::Reports, Digest::of(here.as_os_str().as_encoded_bytes()))
    }
}

/// Lets clap read a [`Keyword`], and list its words in help and completions.
pub fn keyword<T: Keyword + Send + Sync>() -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(T::words()).try_map(|word| T::from_word(&word).ok_or("unknown value"))
}

/// `GAUNTLET_GATE`, which overrides every gate's mode.
pub fn gate_mode_override() -> Result<Option<Mode>, Failure> {
    let Some(word) = variable("GAUNTLET_GATE").map(|word| word.to_lowercase()) else { return Ok(None) };
    let unknown = || Problem::new(format!("GAUNTLET_GATE is `{word}`, which is no mode")).suggest(&word, Mode::words());
    Ok(Some(Mode::from_word(&word).ok_or_else(unknown)?))
}

/// Writes a result to stdout, without styles where they are not wanted. A reader that has gone, such as `head`, is no
/// failure, so the exit code still gives the verdict.
pub fn print(text: &str) -> Result<(), Failure> {
    let plain = text.contains('\x1b') && anstream::AutoStream::choice(&io::stdout()) == anstream::ColorChoice::Never;
    let stripped = plain.then(|| anstream::adapter::strip_str(text).to_string());
    let mut stdout = io::stdout().lock();
    match stdout.write_all(stripped.as_deref().unwrap_or(text).as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::broken(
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

/// Runs `future` on a runtime made for it. Commands that need none never pay for one.
pub fn block_on<T>(future: impl Future<Output = T>) -> Result<T, Failure> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().map_err(|error| {
        Failure::broken(
            Problem::new(format!("cannot start threads: {error}")).help("check `ulimit -u` and `ulimit -n`"),
        )
    })?;
    let value = runtime.block_on(future);
    runtime.shutdown_background();
    Ok(value)
}

pub fn unwritable(dir: &Path, error: &io::Error) -> Box<Problem> {
    Problem::new(format!("cannot write to `{}`: {error}", dir.display()))
        .help("give --out a folder with room that you may write to")
        .into()
}

/// Writes a report to `out` and to stdout, and gives its exit code. `written` is how earlier writes to `out` went.
///
/// Files that could not be written make a pass exit 3: whatever reads them next would find none, or old ones.
pub fn conclude(report: &Report, output: Output, out: Option<&Path>, written: io::Result<()>) -> Result<Exit, Failure> {
    let written = out.map(|dir| report::write_all(dir, report).and(written).map_err(|error| unwritable(dir, &error)));
    print(&match output {
        Output::Text => report::text(report),
        Output::Json => report::json(report),
    })?;
    let exit = if report.run.interrupted { Exit::Interrupted } else { report.verdict.into() };
    match written {
        Some(Err(problem)) => {
            Err(Failure { problems: vec![*problem], exit: if exit == Exit::Pass { Exit::Broken } else { exit } })
        }
        _ => Ok(exit),
    }
}
