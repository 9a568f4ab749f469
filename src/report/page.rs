//! Laying out text for a terminal or a log.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::words;
use crate::{record::Status, redact};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const RED: Style = AnsiColor::Red.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const BLUE: Style = AnsiColor::BrightBlue.on_default();
pub const MAGENTA: Style = AnsiColor::Magenta.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

pub fn colour(status: Status) -> Style {
    match status {
        Status::Pass => GREEN,
        Status::Fail => RED,
        Status::Undetermined => BLUE,
        Status::Error => MAGENTA,
        Status::Skipped => DIM,
    }
}

/// A status in capitals, five columns wide.
pub fn badge(status: Status) -> &'static str {
    match status {
        Status::Pass => "PASS ",
        Status::Fail | Status::Undetermined => "FAIL ",
        Status::Error => "ERROR",
        Status::Skipped => "SKIP ",
    }
}

pub fn mark(status: Status) -> &'static str {
    match status {
        Status::Pass => "✓",
        Status::Fail => "✗",
        Status::Undetermined => "?",
        Status::Error => "!",
        Status::Skipped => "-",
    }
}

/// Styled lines. Nothing that is put on a page can move the cursor or start a line of its own.
pub struct TextPage {
    text: String,
    /// `None` in a log or a pipe, where a line is kept whole so that it can be searched.
    width: Option<usize>,
}

impl TextPage {
    /// As wide as `COLUMNS` says, or else the terminal on stdout.
    pub fn for_stdout() -> Self {
        let asked = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok()).filter(|width| *width > 0);
        let terminal = || terminal_size::terminal_size_of(std::io::stdout()).map(|(width, _)| usize::from(width.0));
        Self { text: String::new(), width: asked.or_else(terminal).map(|width| width.max(24)) }
    }

    pub fn unwrapped() -> Self {
        Self { text: String::new(), width: None }
    }

    pub fn fits(&self, columns: usize) -> bool {
        self.width.is_none_or(|width| columns <= width)
    }

    /// Leaves one empty line, however often it is called.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    pub fn heading(&mut self, title: &str) {
        self.gap();
        self.line(0, &[(BOLD, title)]);
    }

    /// Spans with a space between them. What does not fit goes on below, under the second span if the first is short.
    pub fn line(&mut self, indent: usize, spans: &[(Style, &str)]) {
        let lead = spans.first().filter(|_| spans.len() > 1).map_or(0, |(_, first)| first.width() + 1);
        let hang = indent + if lead <= 8 { lead } else { 2 };
        let width = self.width.unwrap_or(usize::MAX);
        let mut column = indent;
        self.pad(indent);
        for (index, (style, span)) in spans.iter().filter(|(_, span)| !span.is_empty()).enumerate() {
            let span = redact::name(span);
            let room = width.saturating_sub(hang);
            let first_word = if span.width() <= room { &span } else { span.split(' ').next().unwrap_or_default() };
            if index > 0 && column > hang && column + 1 + first_word.width() > width {
                column = self.new_line(hang);
            } else if index > 0 {
                self.pad(1);
                column += 1;
            }
            for (index, piece) in wrap(&span, width.saturating_sub(column), room).enumerate() {
                if index > 0 {
                    column = self.new_line(hang);
                }
                // Wrapping must not bring a runner's `::command` to the start of a line.
                self.put(*style, if column <= hang && piece.starts_with("::") { "\\" } else { "" });
                self.put(*style, piece);
                column += piece.width();
            }
        }
        self.text.push('\n');
    }

    /// Text from outside, behind a bar on every line. Past `most` lines, its middle is left out.
    pub fn quote(&mut self, indent: usize, text: &redact::Text, most: usize) {
        let room = self.width.map_or(usize::MAX, |width| width.saturating_sub(indent + 2));
        let text = text.trim_end().replace('\t', "    ");
        let lines: Vec<_> = text.lines().flat_map(|line| wrap(line, room, room)).collect();
        let hidden = if lines.len() > most { most.div_ceil(2)..lines.len() - most / 2 + 1 } else { 0..0 };
        for (index, line) in lines.iter().enumerate() {
            if !hidden.contains(&index) {
                self.pad(indent);
                self.put(DIM, "│");
                self.text.extend([if line.is_empty() { "" } else { " " }, line, "\n"]);
            } else if index == hidden.start {
                self.line(indent, &[(DIM, &format!("┆ {} more lines", hidden.len()))]);
            }
        }
    }

    /// Columns as wide as their widest cell. The caller checks that [`table_width`] fits.
    pub fn table(&mut self, indent: usize, rows: &[Vec<(Style, String)>]) {
        let widths = column_widths(rows);
        for row in rows {
            let mut owed = indent;
            for ((style, cell), width) in row.iter().zip(&widths) {
                self.pad(owed);
                self.put(*style, &redact::name(cell));
                owed = width - cell.width() + GUTTER;
            }
            self.text.push('\n');
        }
    }

    /// Says how many were left out, if any were.
    pub fn more(&mut self, indent: usize, hidden: usize, what: &str) {
        if hidden > 0 {
            self.line(indent, &[(DIM, &format!("… and {} {what}", words::thousands(hidden as u64)))]);
        }
    }

    /// A line of Gauntlet's own that must stay exactly as it is: the verdict, or a command to copy.
    pub fn verbatim(&mut self, indent: usize, style: Style, line: &str) {
        self.pad(indent);
        self.put(style, line);
        self.text.push('\n');
    }

    pub fn finish(self) -> String {
        self.text
    }

    fn new_line(&mut self, indent: usize) -> usize {
        self.text.push('\n');
        self.pad(indent);
        indent
    }

    fn pad(&mut self, columns: usize) {
        self.text.extend(std::iter::repeat_n(' ', columns));
    }

    fn put(&mut self, style: Style, text: &str) {
        if !text.is_empty() {
            write!(self.text, "{style}{text}{style:#}").expect("a string has room");
        }
    }
}

const GUTTER: usize = 3;

pub fn table_width(rows: &[Vec<(Style, String)>]) -> usize {
    column_widths(rows).iter().map(|width| width + GUTTER).sum::<usize>().saturating_sub(GUTTER)
}

fn column_widths(rows: &[Vec<(Style, String)>]) -> Vec<usize> {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widest =
        |column| rows.iter().filter_map(|row| row.get(column)).map(|(_, cell): &(_, String)| cell.width()).max();
    (0..columns).map(|column| widest(column).unwrap_or(0)).collect()
}

/// Breaks a line at spaces where it can, into a piece of `first` columns and then pieces of `later`.
fn wrap(line: &str, first: usize, later: usize) -> impl Iterator<Item = &str> {
    let (mut rest, mut room) = (Some(line), first);
    std::iter::from_fn(move || {
        let (line, fits) = (rest.take()?, std::mem::replace(&mut room, later));
        if line.len() <= fits {
            return Some(line);
        }
        let mut used = 0;
        let overflow = line.char_indices().find(|(at, char)| {
            used += char.width().unwrap_or(0);
            used > fits && *at > 0
        });
        let Some((limit, char)) = overflow else { return Some(line) };
        let space = line[..limit + char.len_utf8()].rfind(' ').filter(|space| !line[..*space].trim().is_empty());
        let (piece, tail) = line.split_at(space.unwrap_or(limit));
        rest = Some(tail.trim_start_matches(' ')).filter(|tail| !tail.is_empty());
        Some(piece.trim_end_matches(' '))
    })
}
