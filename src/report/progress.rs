//! News of a run on stderr: live on a terminal, plain lines elsewhere.

use std::{
    fmt,
    io::{self, IsTerminal, Write},
    sync::{Arc, Mutex, OnceLock},
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressState, ProgressStyle};
use unicode_width::UnicodeWidthChar;

use super::{
    grid,
    page::{self, CYAN, DIM, PLAIN, TextPage, YELLOW},
    standing::is_trouble,
    words,
};
use crate::{
    model::Kind,
    record::{NodeReport, Notice, Notify, Status},
    redact::{self, Text},
    sync::lock,
};

/// In a larger plan, a log gets a line for a node only if it went wrong, and a count now and then.
const CHATTY: usize = 200;
const HEARTBEAT: Duration = Duration::from_secs(5);
/// The most running nodes that a terminal lists.
const LISTED: usize = 8;

/// Progress on stderr: live on a terminal, plain lines elsewhere. Dropping the last clone clears it.
pub fn progress() -> Notify {
    let progress = ProgressDisplay {
        live: io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb"),
        coloured: anstream::AutoStream::choice(&io::stderr()) != anstream::ColorChoice::Never,
        state: Arc::new(Mutex::new(RunProgress { total: 0, finished: 0, running: Vec::new(), logged: Instant::now() })),
        bar: OnceLock::new(),
    };
    Arc::new(move |notice| progress.hear(notice))
}

struct ProgressDisplay {
    live: bool,
    coloured: bool,
    /// The bar locks this as it draws, so it is never held across a call to the bar.
    state: Arc<Mutex<RunProgress>>,
    /// Made when there is first something to wait for, so that a cached run draws nothing.
    bar: OnceLock<ProgressBar>,
}

struct RunProgress {
    total: usize,
    finished: usize,
    /// Oldest first.
    running: Vec<Activity>,
    logged: Instant,
}

struct Activity {
    name: String,
    since: Instant,
    done: u64,
    total: u64,
    download: bool,
}

impl ProgressDisplay {
    fn hear(&self, notice: Notice<'_>) {
        match notice {
            Notice::Planned(total) => lock(&self.state).total = total,
            Notice::Started { id } => self.start(id, false),
            Notice::Advanced { id, done, total } => {
                self.advance(id, done, total);
                self.heartbeat(id, done, total);
            }
            Notice::Finished(node) => self.finish(node),
            Notice::Transfer { what, done, total } if done >= total => lock(&self.state).end(what),
            Notice::Transfer { what, done, total } => {
                if !self.advance(what, done, total) {
                    self.start(what, true);
                }
            }
            Notice::Info(text) => self.tell((CYAN, "note:"), &text),
            Notice::Warning(text) => self.tell((YELLOW.bold(), "warning:"), &text),
        }
    }

    fn start(&self, name: &str, download: bool) {
        let mut state = lock(&self.state);
        state.running.push(Activity { name: name.into(), since: Instant::now(), done: 0, total: 0, download });
        let chatty = state.total <= CHATTY;
        drop(state);
        if self.live {
            self.bar.get_or_init(|| self.new_bar());
        } else if chatty {
            self.print(|page| page.line(0, &[(DIM, if download { "fetch" } else { "start" }), (PLAIN, name)]));
        }
    }

    /// Returns whether `name` is under way.
    fn advance(&self, name: &str, done: u64, total: u64) -> bool {
        let mut state = lock(&self.state);
        let activity = state.running.iter_mut().find(|activity| activity.name == name);
        activity.map(|activity| (activity.done, activity.total) = (done, total)).is_some()
    }

    /// A log cannot redraw a line, so it gets one now and then while nothing else is said.
    fn heartbeat(&self, id: &str, done: u64, total: u64) {
        let mut state = lock(&self.state);
        let is_due = !self.live && done < total && state.logged.elapsed() >= HEARTBEAT;
        let Some(facts) = state.running.iter().find(|activity| is_due && activity.name == id).map(|it| it.facts())
        else {
            return;
        };
        state.logged = Instant::now();
        drop(state);
        self.print(|page| page.line(0, &[(DIM, "going"), (PLAIN, id), (DIM, &facts)]));
    }

    fn finish(&self, node: &NodeReport) {
        let mut state = lock(&self.state);
        state.finished += 1;
        state.end(&node.id);
        if self.live || node.cached || node.kind == Kind::Gate || node.status == Status::Skipped {
            return;
        }
        if state.total > CHATTY && !is_trouble(node.status) && state.logged.elapsed() < HEARTBEAT {
            return;
        }
        state.logged = Instant::now();
        let result = if node.outcome.findings.is_empty() { String::new() } else { grid::result(node) };
        let facts = words::list([result, words::timing(node), format!("{} of {} done", state.finished, state.total)]);
        drop(state);
        let status = page::badge(node.status).to_lowercase();
        self.print(|page| page.line(0, &[(page::colour(node.status), &status), (PLAIN, &node.id), (DIM, &facts)]));
    }

    fn tell(&self, label: (anstyle::Style, &str), text: &Text) {
        let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
        self.print(|page| {
            page.line(0, &[label, (PLAIN, first)]);
            page.quote(2, &Text::new(rest), usize::MAX);
        });
    }

    fn print(&self, write: impl FnOnce(&mut TextPage)) {
        let mut page = TextPage::unwrapped();
        write(&mut page);
        let lines = styled(page.finish(), self.coloured);
        // A run goes on when nobody is reading its progress.
        let emit = || drop(io::stderr().write_all(lines.as_bytes()));
        self.bar.get().map_or_else(emit, |bar| bar.suspend(emit));
    }

    fn new_bar(&self) -> ProgressBar {
        let (state, coloured) = (self.state.clone(), self.coloured);
        let draw = move |bar: &ProgressState, out: &mut dyn fmt::Write| {
            let _ = out.write_str(&styled(lock(&state).draw(bar.elapsed()), coloured));
        };
        let style = ProgressStyle::with_template("{run}").expect("the template is valid").with_key("run", draw);
        let bar = ProgressBar::no_length().with_style(style);
        bar.enable_steady_tick(Duration::from_millis(100));
        bar
    }
}

impl Drop for ProgressDisplay {
    fn drop(&mut self) {
        self.bar.get().inspect(|bar| bar.finish_and_clear());
    }
}

impl RunProgress {
    fn end(&mut self, name: &str) {
        self.running.retain(|activity| activity.name != name);
    }

    fn draw(&self, elapsed: Duration) -> String {
        let size = terminal_size::terminal_size_of(io::stderr());
        let (width, height) = size.map_or((80, 24), |(width, height)| (usize::from(width.0), usize::from(height.0)));
        let length = width.saturating_sub(36).min(30);
        let filled = (length * self.finished / self.total.max(1)).min(length);
        let counts =
            format!("{}/{} done · {} running · {} s", self.finished, self.total, self.running.len(), elapsed.as_secs());
        let (full, empty) = ("━".repeat(filled), "─".repeat(length - filled));
        let mut lines =
            format!("{CYAN}{full}{CYAN:#}{DIM}{empty}{DIM:#} {}", clip(&counts, width.saturating_sub(length + 2)));
        let spinner = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'][(elapsed.as_millis() / 100 % 10) as usize];
        for activity in self.running.iter().take(LISTED.min(height.saturating_sub(2))) {
            let facts = activity.facts();
            let name = clip(&redact::name(&activity.name), width.saturating_sub(facts.chars().count() + 4));
            lines += &format!("\n{CYAN}{spinner}{CYAN:#} {name} {DIM}{facts}{DIM:#}");
        }
        lines
    }
}

impl Activity {
    fn facts(&self) -> String {
        let amount = match self.total {
            0 => String::new(),
            total if self.download => format!("{} of {}", bytesize::ByteSize(self.done), bytesize::ByteSize(total)),
            total => format!("{}/{total}", self.done),
        };
        words::list([amount, format!("{} s", self.since.elapsed().as_secs())])
    }
}

fn styled(text: String, coloured: bool) -> String {
    if coloured { text } else { anstream::adapter::strip_str(&text).to_string() }
}

fn clip(text: &str, columns: usize) -> String {
    let mut used = 0;
    let overflow = text.char_indices().find(|(_, char)| {
        used += char.width().unwrap_or(0);
        used >= columns
    });
    overflow.map_or_else(|| text.to_owned(), |(at, _)| format!("{}…", &text[..at]))
}
