//! Hears what a jail's init sees of files and commands, and puts it on record.

use std::{collections::HashMap, io, os::fd::OwnedFd, sync::Arc, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    net::{
        UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::{Mutex, watch},
};

use crate::{
    jail::{Blindness, Sighting},
    model::WORKSPACE,
    record::{CommandLine, Coverage, Event, MachineSight, Operation},
    redact,
    witness::Witness,
};

/// The most bytes of diff for one turn.
const MOST_DIFF_BYTES: usize = 15 << 10;

/// init answers at once, unless the machine has all but stopped.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Sightings {
    /// With how often init has been asked to settle.
    requests: Mutex<(OwnedWriteHalf, u64)>,
    heard: watch::Sender<Heard>,
    witness: Arc<Witness>,
}

struct Heard {
    settled: u64,
    closed: bool,
    sight: MachineSight,
    /// Each argument that a turn's command was given, and the placeholder that it was made from.
    echoes: HashMap<String, String>,
}

impl Heard {
    fn lose(&mut self, what: Blindness, why: &str) {
        match what {
            Blindness::Files => self.sight.files = Coverage::Lossy(why.into()),
            Blindness::Commands => self.sight.commands = Coverage::Lossy(why.into()),
        }
    }

    fn lose_all(&mut self, why: &str) {
        [Blindness::Files, Blindness::Commands].into_iter().for_each(|what| self.lose(what, why));
    }

    /// After `-c` an argument is run, and not just handed on.
    fn without_echoes(&self, mut arguments: Vec<String>) -> Vec<String> {
        for at in 1..arguments.len() {
            let is_run = arguments[at - 1].starts_with('-')
                && !arguments[at - 1].starts_with("--")
                && arguments[at - 1].ends_with('c');
            if let Some(placeholder) = self.echoes.get(&arguments[at]).filter(|_| !is_run) {
                arguments[at].clone_from(placeholder);
            }
        }
        arguments
    }
}

impl Sightings {
    pub fn start(witness: Arc<Witness>, sight: MachineSight, stream: OwnedFd, inotify: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&stream, true)?;
        let (reader, writer) = UnixStream::from_std(stream.into())?.into_split();
        let heard = watch::Sender::new(Heard { settled: 0, closed: false, sight, echoes: HashMap::new() });
        let (hearing, recorder) = (heard.clone(), witness.clone());
        tokio::spawn(async move {
            if let Err(error) = hear(reader, &recorder, &hearing).await {
                tracing::debug!(%error, "the sandbox stopped reporting files and commands");
                hearing.send_modify(|heard| heard.lose_all("the sandbox ended before it had reported"));
            }
            hearing.send_modify(|heard| heard.closed = true);
            drop(recorder);
            // The last close sleeps through a grace period. It waits a moment, so as not to leave that to init's exit.
            tokio::time::sleep(Duration::from_millis(100)).await;
            tokio::task::spawn_blocking(move || drop(inotify));
        });
        Ok(Self { requests: Mutex::new((writer, 0)), heard, witness })
    }

    pub fn sight(&self) -> MachineSight {
        self.heard.borrow().sight.clone()
    }

    /// A wrapper hands the prompt on to the real agent. What the prompt says must not pass for that one's command.
    pub fn hide_echoes(&self, filled: &[String], template: &[String]) {
        let echoes = filled.iter().cloned().zip(template.iter().cloned()).filter(|(word, from)| word != from);
        self.heard.send_modify(|heard| heard.echoes.extend(echoes));
    }

    /// Returns once all that the agent has done so far is on record.
    pub async fn settle(&self) {
        let mut requests = self.requests.lock().await;
        // If this fails, init has ended and its last report is on the way.
        let _ = requests.0.write_all(&[0]).await;
        requests.1 += 1;
        self.wait(|heard| heard.settled >= requests.1).await;
    }

    /// Has init end the agent and report for the last time.
    pub async fn finish(&self) {
        let before = self.sight();
        let _ = self.requests.lock().await.0.shutdown().await;
        self.wait(|_| false).await;
        // Nobody asks a stopped agent what could be seen of it.
        let after = self.sight();
        for coverages in [(before.files, after.files), (before.commands, after.commands)] {
            if let (Coverage::Full, Coverage::Lossy(why)) = coverages {
                self.witness
                    .record(Event::Broken(format!("the agent's last files and commands were not all seen: {why}")));
            }
        }
    }

    async fn wait(&self, done: impl Fn(&Heard) -> bool) {
        let mut heard = self.heard.subscribe();
        if tokio::time::timeout(PATIENCE, heard.wait_for(|heard| heard.closed || done(heard))).await.is_err() {
            self.heard.send_modify(|heard| heard.lose_all("the sandbox did not report in time"));
        }
    }
}

async fn hear(stream: OwnedReadHalf, witness: &Witness, heard: &watch::Sender<Heard>) -> io::Result<()> {
    let (mut stream, mut diff) = (BufReader::new(stream), WorkspaceDiff::default());
    let record = |operation| witness.record(Event::Operation(operation));
    loop {
        let mut frame = vec![0; stream.read_u32().await? as usize];
        stream.read_exact(&mut frame).await?;
        for sighting in postcard::from_bytes::<Vec<Sighting>>(&frame).map_err(io::Error::other)? {
            match sighting {
                Sighting::Read(path) => record(Operation::Read(path)),
                Sighting::Written { path, content } => record(Operation::Written { path, content }),
                Sighting::Removed(path) => record(Operation::Removed(path)),
                Sighting::Started { program, arguments } => {
                    let arguments = heard.borrow().without_echoes(arguments);
                    record(Operation::Started(CommandLine { program, arguments }));
                }
                Sighting::Edited { path, before, after } => diff.add(&path, before, after),
                Sighting::Omitted(files) => diff.omitted += files,
                Sighting::Lost(what, why) => heard.send_modify(|heard| heard.lose(what, &why)),
                end @ (Sighting::Settled | Sighting::Finished) => {
                    std::mem::take(&mut diff).finish().into_iter().for_each(record);
                    if matches!(end, Sighting::Finished) {
                        return Ok(());
                    }
                    heard.send_modify(|heard| heard.settled += 1);
                }
            }
        }
    }
}

#[derive(Default)]
struct WorkspaceDiff {
    text: String,
    omitted: usize,
}

impl WorkspaceDiff {
    fn add(&mut self, path: &str, before: Option<String>, after: Option<String>) {
        let name = redact::name(path.strip_prefix(WORKSPACE).unwrap_or(path));
        let side = |prefix: &str, text: Option<String>| match text {
            // A hunk could cut through a key that spans lines, which would then not be found.
            Some(text) => (format!("{prefix}{name}"), redact::scrub(&text).0),
            None => ("/dev/null".to_owned(), String::new()),
        };
        if self.text.len() >= MOST_DIFF_BYTES {
            self.omitted += 1;
            return;
        }
        let ((old_name, old), (new_name, new)) = (side("a", before), side("b", after));
        let lines = similar::TextDiff::configure().timeout(Duration::from_millis(100)).diff_lines(&old, &new);
        let whole = format!("--- {old_name}\n+++ {new_name}\n{}", lines.unified_diff());
        // So that one large change leaves room for the others.
        let room = (MOST_DIFF_BYTES - self.text.len()).min(MOST_DIFF_BYTES / 3);
        self.text += &whole[..whole.floor_char_boundary(room)];
        if whole.len() > room {
            self.text += "\n…\n";
        }
    }

    fn finish(mut self) -> Option<Operation> {
        if self.omitted > 0 {
            self.text += &format!("… changed files that are too large or too many to show: {}\n", self.omitted);
        }
        (!self.text.is_empty()).then_some(Operation::Diff(self.text))
    }
}
