//! What init has seen and not yet told Gauntlet, within bounds.

use std::{
    collections::HashSet,
    io::{self, Write},
};

use serde::{Deserialize, Serialize};

use crate::digest::Digest;

/// The most of files, and of commands, between one [`Sighting::Settled`] and the next.
const MOST_SIGHTINGS: usize = 50_000;
const MOST_BYTES: usize = 8 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub enum Sighting {
    Read(String),
    /// `content` is there if it was asked for and could be kept.
    Written {
        path: String,
        content: Option<Vec<u8>>,
    },
    Removed(String),
    /// `program` is the file that the kernel loaded, whatever the arguments call it.
    Started {
        program: String,
        arguments: Vec<String>,
    },
    /// A text file of the workspace, as it was when last reported and as it is. `None` is no file.
    Edited {
        path: String,
        before: Option<String>,
        after: Option<String>,
    },
    /// How many changed files of the workspace were too large or too many to report as edited.
    Omitted(usize),
    Lost(Blindness, String),
    /// All that happened before Gauntlet asked has been sent.
    Settled,
    /// No process is left, and everything has been sent.
    Finished,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Blindness {
    Files,
    Commands,
}

#[derive(Default)]
pub struct Outbox {
    waiting: Vec<Sighting>,
    /// What has been said of files since the last settling, so that nothing is said twice.
    said: HashSet<Digest>,
    /// Sightings and bytes, for each [`Blindness`].
    spent: [(usize, usize); 2],
    lost: [bool; 2],
}

impl Outbox {
    pub fn file(&mut self, sighting: Sighting) {
        let bytes = postcard::to_stdvec(&sighting).unwrap_or_default();
        let digest = Digest::of(&bytes);
        if !self.said.contains(&digest) && self.afford(Blindness::Files, bytes.len()) {
            self.said.insert(digest);
            self.waiting.push(sighting);
        }
    }

    pub fn command(&mut self, program: String, arguments: Vec<String>) {
        let bytes = program.len() + arguments.iter().map(|word| word.len() + size_of::<String>()).sum::<usize>();
        if self.afford(Blindness::Commands, bytes) {
            self.waiting.push(Sighting::Started { program, arguments });
        }
    }

    /// For what has bounds of its own.
    pub fn push(&mut self, sighting: Sighting) {
        self.waiting.push(sighting);
    }

    pub fn lose(&mut self, what: Blindness, why: impl ToString) {
        if !std::mem::replace(&mut self.lost[what as usize], true) {
            self.waiting.push(Sighting::Lost(what, why.to_string()));
        }
    }

    pub fn settled(&mut self) {
        (self.said, self.spent) = Default::default();
        self.waiting.push(Sighting::Settled);
    }

    pub fn finished(&mut self) {
        self.waiting.push(Sighting::Finished);
    }

    /// Writes one frame: its length, and a list of sightings.
    pub fn flush(&mut self, mut stream: impl Write) -> io::Result<()> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        let frame = postcard::to_stdvec(&std::mem::take(&mut self.waiting)).map_err(io::Error::other)?;
        stream.write_all(&[&(frame.len() as u32).to_be_bytes(), &frame[..]].concat())
    }

    fn afford(&mut self, what: Blindness, bytes: usize) -> bool {
        let (count, total) = self.spent[what as usize];
        let fits = count < MOST_SIGHTINGS && total + bytes <= MOST_BYTES;
        if fits {
            self.spent[what as usize] = (count + 1, total + bytes);
        } else {
            self.lose(what, format_args!("there were more than {MOST_SIGHTINGS}, or more than 8 MiB of them"));
        }
        fits
    }
}
