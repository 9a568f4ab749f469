//! Cuts a file into statements before the KDL parser sees it.
//!
//! That parser recurses on braces, on comments and on its own error recovery, so a long comment can overflow its stack
//! and nested `/-{` takes it exponential time. Here it is handed one flat statement at a time, without comments, and
//! only if its words and strings are well formed. That also confines a syntax error to its statement, so the rest of
//! the file is still checked.

mod strings;
mod words;

use std::{ops::Range, sync::Arc};

use crate::diagnostic::{Problem, Problems, SourceFile};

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

pub struct Scanned {
    /// The file with comments and line continuations turned to spaces, so every offset still holds.
    pub masked: String,
    /// In the order written, so each one's parent is the last one before it that is less deep.
    pub statements: Vec<Statement>,
}

/// `None` when the nesting is not known, and with it the meaning of the rest.
pub fn scan(file: &Arc<SourceFile>, version: Version, problems: &Problems) -> Option<Scanned> {
    let mut scanner = Scanner {
        file,
        text: &file.text,
        version,
        problems,
        at: 0,
        masked: file.text.clone().into_bytes(),
        statements: Vec::new(),
        line: OpenStatement::default(),
        open: Vec::new(),
        suspect: None,
        unclosed_string: false,
    };
    scanner.run()?;
    let masked = String::from_utf8(scanner.masked).expect("only whole characters were masked");
    Some(Scanned { masked, statements: scanner.statements })
}

/// The statement being read.
#[derive(Default)]
struct OpenStatement {
    /// Its index in `statements`, once it has begun and unless it is commented out.
    index: Option<usize>,
    last: Token,
    last_end: usize,
    /// The last token is a string or a name, and not a number or a keyword.
    may_name: bool,
    /// It follows `/-`, or lies in a block that does.
    dropped: bool,
    /// Where a `/-` is waiting for the thing that it comments out.
    slashdash: Option<usize>,
    has_block: bool,
    after_block: bool,
}

/// What the last token of a statement was, which decides what may follow.
#[derive(Clone, Copy, Default, PartialEq)]
enum Token {
    #[default]
    None,
    /// The node's name, or a property's value.
    Complete,
    /// An argument, unless `=` follows.
    Argument,
    Equals,
}

/// What is wrong with a token, and where in it.
struct Mistake {
    range: Range<usize>,
    cause: String,
    remedy: String,
}

impl Mistake {
    fn new(range: Range<usize>, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { range, cause: cause.into(), remedy: remedy.into() }
    }
}

struct Block {
    at: usize,
    dropped: bool,
    owner: OpenStatement,
}

struct Scanner<'a> {
    file: &'a Arc<SourceFile>,
    text: &'a str,
    version: Version,
    problems: &'a Problems,
    at: usize,
    masked: Vec<u8>,
    statements: Vec<Statement>,
    line: OpenStatement,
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
                    self.check_slashdash();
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
        self.check_slashdash();
        self.line = OpenStatement::default();
    }

    fn check_slashdash(&mut self) {
        if let Some(at) = self.line.slashdash {
            self.mistake(at..at + 2, "this `/-` comments out nothing", "remove it, or use `//`");
        }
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
        if self.line.last == Token::None || (self.line.has_block && !commented) {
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

    /// A string, a word or an `=`.
    fn token(&mut self) {
        let (start, commented) = (self.at, self.line.slashdash.take().is_some());
        let first = self.line.last == Token::None;
        if first {
            self.line.dropped = commented || self.open.last().is_some_and(|block| block.dropped);
            if !self.line.dropped {
                self.line.index = Some(self.statements.len());
                self.statements.push(Statement { range: start..start, depth: self.open.len(), broken: false });
            }
        }
        let (length, mistake) =
            strings::read(self.rest(), self.version).unwrap_or_else(|| words::read(self.rest(), first, self.version));
        self.at += length;
        if let Some(Mistake { range, cause, remedy }) = mistake {
            self.unclosed_string |= cause == strings::UNCLOSED;
            self.mistake(start + range.start..start + range.end, &cause, &remedy);
        }
        self.check_order(start, commented);
        if let Some(index) = self.line.index.filter(|_| !self.line.after_block) {
            self.statements[index].range.end = self.at;
        }
        let token = &self.text[start..self.at];
        let is_literal = token.trim_start_matches(['+', '-']).starts_with(|c: char| c.is_ascii_digit() || c == '#');
        (self.line.last_end, self.line.may_name) = (self.at, token.contains('"') || !is_literal);
    }

    /// Checks that the token from `start` may follow the one before it.
    fn check_order(&mut self, start: usize, commented: bool) {
        let (last, is_equals) = (self.line.last, &self.text[start..self.at] == "=");
        self.line.last = match last {
            _ if is_equals => Token::Equals,
            Token::None | Token::Equals => Token::Complete,
            Token::Complete | Token::Argument => Token::Argument,
        };
        let (cause, remedy) = if self.line.after_block {
            ("this follows a `}` on the same line", "start a new line, or put `;` between")
        } else if is_equals && (last != Token::Argument || !self.line.may_name || commented)
            || last == Token::Equals && commented
        {
            ("this is not a name=value pair", "a node's values follow its name without `=`: trials 3")
        } else if !is_equals && matches!(last, Token::Complete | Token::Argument) && self.line.last_end == start {
            ("a space is missing before this", "separate values with spaces; a quote inside a string is written \\\"")
        } else {
            return;
        };
        self.mistake(start..self.at, cause, remedy);
    }
}
