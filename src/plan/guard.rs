//! Cuts a file into statements before the KDL parser sees it.
//!
//! That parser recurses on braces, on comments and on its own error recovery, so a long comment can overflow its stack
//! and nested `/-{` takes it exponential time. Here it is handed one flat statement at a time, without comments. That
//! also confines a syntax error to its statement, so the rest of the file is still checked.

use std::{ops::Range, sync::Arc};

use super::{Problem, Problems, SourceFile};

pub const MAX_DEPTH: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    V1,
    V2,
}

/// A node's name and entries, without its children.
#[derive(Debug, Default)]
pub struct Statement {
    pub range: Range<usize>,
    pub depth: usize,
    /// A mistake in it has been reported.
    pub broken: bool,
}

pub struct Scan {
    /// The file with comments and line continuations turned to spaces, so every offset still holds.
    pub masked: String,
    /// In the order written, so each one's parent is the last one before it that is less deep.
    pub statements: Vec<Statement>,
}

/// `None` when the nesting is not known, and with it the meaning of the rest.
pub fn scan(file: &Arc<SourceFile>, version: Version, problems: &Problems) -> Option<Scan> {
    let mut scanner = Scanner {
        file,
        text: &file.text,
        version,
        problems,
        at: 0,
        masked: file.text.clone().into_bytes(),
        statements: Vec::new(),
        line: Line::default(),
        open: Vec::new(),
        suspect: None,
        unclosed_string: false,
    };
    scanner.run()?;
    let masked = String::from_utf8(scanner.masked).expect("only whole characters were masked");
    Some(Scan { masked, statements: scanner.statements })
}

/// The statement being read.
#[derive(Default)]
struct Line {
    /// Its index in `statements`, once it has begun and unless it is commented out.
    index: Option<usize>,
    begun: bool,
    /// It follows `/-`, or lies in a block that does.
    dropped: bool,
    /// Where a `/-` is waiting for the thing that it comments out.
    slashdash: Option<usize>,
    has_block: bool,
    after_block: bool,
}

struct Block {
    at: usize,
    dropped: bool,
    owner: Line,
}

struct Scanner<'a> {
    file: &'a Arc<SourceFile>,
    text: &'a str,
    version: Version,
    problems: &'a Problems,
    at: usize,
    masked: Vec<u8>,
    statements: Vec<Statement>,
    line: Line,
    open: Vec<Block>,
    /// The first `{` whose `}` is indented less than it: the likely one, if one is never closed.
    suspect: Option<usize>,
    unclosed_string: bool,
}

fn is_newline(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{b}' | '\u{c}' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

impl<'a> Scanner<'a> {
    fn run(&mut self) -> Option<()> {
        while let Some(c) = self.rest().chars().next() {
            let start = self.at;
            match c {
                _ if self.problems.is_full() => return None,
                '/' if self.rest().starts_with("//") => self.mask_to(self.line_end()),
                '/' if self.rest().starts_with("/*") => self.block_comment()?,
                '/' if self.rest().starts_with("/-") => {
                    self.line.slashdash = Some(start);
                    self.at += 2;
                }
                '\\' => self.continuation(),
                '{' => self.open_block()?,
                '}' => self.close_block()?,
                _ if is_newline(c) && self.line.slashdash.is_some() => self.mask_to(start + c.len_utf8()),
                _ if c == ';' || is_newline(c) => {
                    self.end_statement();
                    self.at += c.len_utf8();
                }
                _ if c.is_whitespace() => self.at += c.len_utf8(),
                _ => self.token(),
            }
        }
        self.end_statement();
        match self.open.last() {
            None => Some(()),
            Some(block) => {
                let at = self.suspect.unwrap_or(block.at);
                self.unbalanced(at, "this `{` is never closed", "add a `}` after its last line")
            }
        }
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn line_end(&self) -> usize {
        self.rest().find(is_newline).map_or(self.text.len(), |length| self.at + length)
    }

    fn mask_to(&mut self, end: usize) {
        self.masked[self.at..end].fill(b' ');
        self.at = end;
    }

    fn report(&self, range: Range<usize>, message: &str, help: &str) {
        self.problems.add(Problem::new(message).at(&self.file.place(range), "").help(help));
    }

    /// Reports the first mistake of the current statement. Later ones tend to follow from it.
    fn mistake(&mut self, range: Range<usize>, message: &str, help: &str) {
        let was_broken =
            self.line.index.is_some_and(|index| std::mem::replace(&mut self.statements[index].broken, true));
        if !was_broken {
            self.report(range, message, help);
        }
    }

    fn unbalanced(&self, at: usize, message: &str, help: &str) -> Option<()> {
        // A string that is never closed may have swallowed the brace.
        if !self.unclosed_string {
            self.report(at..at + 1, message, help);
        }
        None
    }

    fn end_statement(&mut self) {
        if let Some(at) = self.line.slashdash {
            self.mistake(at..at + 2, "this `/-` comments out nothing", "remove it, or use `//`");
        }
        self.line = Line::default();
    }

    fn block_comment(&mut self) -> Option<()> {
        let (bytes, mut end, mut depth) = (self.text.as_bytes(), self.at + 2, 1_usize);
        while depth > 0 {
            match bytes.get(end..end + 2) {
                Some(b"/*") => (depth, end) = (depth + 1, end + 2),
                Some(b"*/") => (depth, end) = (depth - 1, end + 2),
                Some(_) => end += 1,
                None => {
                    let help = "end it with `*/`; comments nest, and a glob needs double quotes";
                    self.report(self.at..self.at + 2, "this comment is never closed", help);
                    return None;
                }
            }
        }
        self.mask_to(end);
        Some(())
    }

    fn continuation(&mut self) {
        let after = self.rest()[1..].trim_start_matches(|c: char| c.is_whitespace() && !is_newline(c));
        if after.is_empty() || after.starts_with(is_newline) || after.starts_with("//") {
            let end = self.line_end();
            self.mask_to(end + self.text[end..].chars().next().map_or(0, char::len_utf8));
        } else {
            self.token();
        }
    }

    fn open_block(&mut self) -> Option<()> {
        let brace = self.at..self.at + 1;
        if self.open.len() == MAX_DEPTH {
            self.report(brace, &format!("braces are nested more than {MAX_DEPTH} deep"), "close the ones before this");
            return None;
        }
        let commented = self.line.slashdash.take().is_some();
        if !self.line.begun || (self.line.has_block && !commented) {
            self.report(brace, "this `{` belongs to no node", "put it at the end of its node's line");
            return None;
        }
        self.line.has_block |= !commented;
        self.line.after_block = true;
        let owner = std::mem::take(&mut self.line);
        self.open.push(Block { at: self.at, dropped: commented || owner.dropped, owner });
        self.at += 1;
        Some(())
    }

    fn close_block(&mut self) -> Option<()> {
        self.end_statement();
        let Some(block) = self.open.pop() else {
            return self.unbalanced(self.at, "this `}` closes nothing", "remove it, or add the `{` that is missing");
        };
        if self.suspect.is_none() && self.indent(self.at) < self.indent(block.at) {
            self.suspect = Some(block.at);
        }
        self.line = block.owner;
        self.at += 1;
        Some(())
    }

    fn indent(&self, at: usize) -> usize {
        let line = &self.text.as_bytes()[self.file.line_start(at)..at];
        line.iter().take(200).take_while(|byte| byte.is_ascii_whitespace()).count()
    }

    /// A string, or a run of anything else.
    fn token(&mut self) {
        let start = self.at;
        let commented = self.line.slashdash.take().is_some();
        if !std::mem::replace(&mut self.line.begun, true) {
            self.line.dropped = commented || self.open.last().is_some_and(|block| block.dropped);
            if !self.line.dropped {
                self.line.index = Some(self.statements.len());
                self.statements.push(Statement { range: start..start, depth: self.open.len(), broken: false });
            }
        }
        if !self.string() {
            self.word();
        }
        if self.line.after_block {
            self.mistake(start..self.at, "this follows a `}` on the same line", "start a new line, or put `;` between");
        } else if let Some(index) = self.line.index {
            self.statements[index].range.end = self.at;
        }
    }

    fn string(&mut self) -> bool {
        let start = self.at;
        let v1_raw = self.version == Version::V1 && self.rest().starts_with('r');
        let marked = &self.rest()[usize::from(v1_raw)..];
        let quoted = marked.trim_start_matches('#');
        if !quoted.starts_with('"') {
            return false;
        }
        let hashes = &marked[..marked.len() - quoted.len()];
        let quotes = if self.version == Version::V2 && quoted.starts_with("\"\"\"") { "\"\"\"" } else { "\"" };
        let one_line = self.version == Version::V2 && quotes.len() == 1;
        let escapes = !v1_raw && hashes.is_empty();
        self.at = self.text.len() - quoted.len() + quotes.len();
        while let Some(c) = self.rest().chars().next().filter(|c| !(one_line && is_newline(*c))) {
            if self.rest().strip_prefix(quotes).is_some_and(|after| after.starts_with(hashes)) {
                self.at += quotes.len() + hashes.len();
                return true;
            }
            self.at += c.len_utf8();
            if escapes && c == '\\' {
                self.escape();
            }
        }
        self.unclosed_string = true;
        let help = format!("end it with {quotes}{hashes}; text of several lines goes between two lines of \"\"\"");
        self.mistake(start..start + 1, "this string is never closed", &help);
        true
    }

    fn escape(&mut self) {
        let start = self.at - 1;
        match self.rest().chars().next() {
            Some(c) if c.is_whitespace() => self.at = self.text.len() - self.rest().trim_start().len(),
            Some(c) => {
                self.at += c.len_utf8();
                if !"nrt\\\"bfu".contains(c) && c != if self.version == Version::V1 { '/' } else { 's' } {
                    let help = "double the backslash, or use a raw string: #\"…\"#";
                    self.mistake(start..self.at, &format!("`\\{c}` is not an escape"), help);
                }
            }
            None => {}
        }
    }

    /// Reads a bare word, and catches the habits that people bring from other formats.
    fn word(&mut self) {
        let (start, rest) = (self.at, self.rest());
        let ends = |(at, c): &(usize, char)| {
            c.is_whitespace() || "{};\"=".contains(*c) || ["/*", "/-"].iter().any(|mark| rest[*at..].starts_with(mark))
        };
        let comment = |at: usize| rest[at..].starts_with("//") && !rest[..at].ends_with(':');
        let end = rest.char_indices().skip(1).find(|next| ends(next) || comment(next.0));
        let word = if rest.starts_with('=') { "=" } else { &rest[..end.map_or(rest.len(), |(at, _)| at)] };
        self.at += word.len();
        let first = self.line.index.is_some_and(|index| self.statements[index].range.start == start);
        if let Some((message, help)) = super::habits::diagnose(word, first, self.version) {
            self.mistake(start..self.at, &message, &help);
        }
    }
}
