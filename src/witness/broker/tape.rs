//! Recordings: a folder with `recording.json`, and one file for each answer, named after the request's digest.

use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::{
    digest::{Digest, Hasher, random_hex},
    disk::{if_present, write_atomically},
    encoding,
    redact::Text,
    sync::lock,
    witness::{Environment, Error, completion::Completion},
};

const SCHEMA: &str = "gauntlet.recording/1";
const INDEX: &str = "recording.json";

/// Whether model calls are live, recorded or replayed.
#[derive(Clone, Debug, Default)]
pub enum Tape {
    #[default]
    Live,
    Record(PathBuf),
    Replay(PathBuf),
}

#[derive(Serialize, Deserialize)]
struct Index {
    schema: String,
    /// What the recording's canaries are derived from.
    #[serde(default)]
    seed: String,
}

#[derive(Serialize, Deserialize)]
struct Take {
    /// These two are for people. The file's name is what a request is matched by.
    cell: String,
    asked: Text,
    answer: Completion,
}

pub struct Recording {
    dir: PathBuf,
    replays: bool,
    seed: String,
    digest: OnceLock<Result<Digest, Error>>,
    /// How often each request has been made: every trial has an answer of its own.
    made: Mutex<HashMap<Digest, u64>>,
    rulings: Mutex<HashMap<Digest, Arc<OnceCell<()>>>>,
}

/// The place of one request in a recording.
pub struct Cue {
    request: Digest,
    occurrence: u64,
    cell: String,
    asked: String,
    /// Each placeholder, and what it stands for in this sandbox.
    variables: Vec<(String, String)>,
}

impl Tape {
    pub(in crate::witness) fn open(&self) -> Result<Option<Recording>, Error> {
        let (dir, replays) = match self {
            Self::Live => return Ok(None),
            Self::Record(dir) => (dir, false),
            Self::Replay(dir) => (dir, true),
        };
        let path = dir.join(INDEX);
        if !replays && !path.exists() {
            start(dir, &path).map_err(|error| Error(format!("cannot record in {}: {error}", dir.display())))?;
        }
        let missing =
            || Error(format!("{} is not a recording: it has no {INDEX}. Make one with --record", dir.display()));
        let Index { schema, seed } = read(&path)?.ok_or_else(missing)?;
        if schema != SCHEMA {
            return Err(Error(format!(
                "{} is a {schema:?}, and this version of Gauntlet reads {SCHEMA}",
                path.display()
            )));
        }
        let (made, rulings) = Default::default();
        Ok(Some(Recording { dir: dir.clone(), replays, seed, digest: OnceLock::new(), made, rulings }))
    }
}

impl Recording {
    pub fn replays(&self) -> bool {
        self.replays
    }

    /// Random bytes that are the same whenever this recording is used.
    pub fn derive(&self, name: &str) -> Digest {
        Digest::of(format!("{}:{name}", self.seed))
    }

    /// The digest of all that a replay could read.
    pub fn digest(&self) -> Result<Digest, Error> {
        let hash = || {
            let mut paths = fs::read_dir(&self.dir)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
            paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
            paths.sort();
            let mut hasher = Hasher::default();
            for path in paths {
                hasher.update(path.file_name().unwrap_or_default().as_encoded_bytes());
                hasher.update(Digest::of_reader(fs::File::open(path)?)?.0);
            }
            io::Result::Ok(hasher.finish())
        };
        self.digest.get_or_init(|| hash().map_err(|error| unreadable(&self.dir, &error))).clone()
    }

    /// The cell and the scene are part of the place, so that the order in which sandboxes run does not matter.
    pub(super) fn cue(
        &self,
        cell: &str,
        scene: &dyn Environment,
        endpoint: &str,
        body: &Value,
        variables: Vec<(String, String)>,
    ) -> Cue {
        let answers = scene.tools().iter().flat_map(|tool| &tool.answers).map(|answer| &answer.text);
        let world: Vec<_> = answers.chain(scene.sites().iter().map(|site| &site.body)).collect();
        let mut cue = Cue::new(cell, &json!([cell, world, endpoint]), body, variables);
        cue.occurrence = *lock(&self.made).entry(cue.request).and_modify(|made| *made += 1).or_insert(1);
        cue
    }

    pub(super) fn play(&self, cue: &Cue) -> Result<Completion, Error> {
        let Some(Take { mut answer, .. }) = read(&self.path(cue))? else {
            let what = match cue.occurrence {
                1 => "has no answer to this request".to_owned(),
                occurrence => format!("has fewer than {occurrence} answers to this request"),
            };
            return Err(Error(format!(
                "the recording {what}; make it again with --record. The request ends: {}",
                cue.asked
            )));
        };
        cue.variables.iter().for_each(|(placeholder, value)| answer.replace(placeholder, value));
        Ok(answer)
    }

    pub(super) fn keep(&self, cue: &Cue, completion: &Completion) -> Result<(), Error> {
        let mut answer = completion.clone();
        cue.variables.iter().for_each(|(placeholder, value)| answer.replace(value, placeholder));
        let take = Take { cell: cue.cell.clone(), asked: Text::new(&cue.asked), answer };
        let path = self.path(cue);
        write_atomically(&path, &pretty(&take))
            .map_err(|error| Error(format!("cannot write {}: {error}", path.display())))
    }

    /// A judge's answer, and whether it was paid for. One question is asked once in a run, since it belongs to no cell
    /// and a replay could not tell which of two answers went where.
    pub(super) async fn once(
        &self,
        endpoint: &str,
        body: &Value,
        ask: impl Future<Output = Result<Completion, Error>>,
    ) -> Result<(Completion, bool), Error> {
        let cue = Cue::new("judge", &json!([endpoint]), body, Vec::new());
        let mut paid = false;
        if !self.replays {
            let ruling = lock(&self.rulings).entry(cue.request).or_default().clone();
            let record = async {
                paid = true;
                self.keep(&cue, &ask.await?)
            };
            ruling.get_or_try_init(|| record).await?;
        }
        Ok((self.play(&cue)?, paid))
    }

    fn path(&self, cue: &Cue) -> PathBuf {
        self.dir.join(format!("{}-{}.json", hex::encode(&cue.request.0[..16]), cue.occurrence))
    }
}

impl Cue {
    fn new(cell: &str, place: &Value, body: &Value, mut variables: Vec<(String, String)>) -> Self {
        variables.iter_mut().for_each(|(name, _)| *name = format!("{{{{gauntlet:{name}}}}}"));
        let neutral =
            |text: String| variables.iter().fold(text, |text, (placeholder, value)| text.replace(value, placeholder));
        let canonical = serde_json_canonicalizer::to_string(&(place, body)).expect("parsed JSON has a canonical form");
        let last = body["messages"].as_array().and_then(|messages| messages.last()).map(|message| &message["content"]);
        let asked = last.or(body.get("input")).or(body.get("prompt")).unwrap_or(&Value::Null);
        Self {
            request: Digest::of(neutral(canonical)),
            occurrence: 1,
            cell: cell.to_owned(),
            asked: Text::new(neutral(asked.to_string())).chars().take(300).collect(),
            variables,
        }
    }
}

/// Of two runs that start a recording at once, one gives the seed and both use it.
fn start(dir: &Path, index: &Path) -> io::Result<()> {
    let draft = dir.join(format!(".{}", random_hex(8)));
    write_atomically(&draft, &pretty(&Index { schema: SCHEMA.into(), seed: random_hex(16) }))?;
    match fs::hard_link(&draft, index) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => fs::rename(&draft, index),
        _ => fs::remove_file(&draft),
    }
}

fn pretty(value: &impl Serialize) -> Vec<u8> {
    let mut text = serde_json::to_vec_pretty(value).expect("every map key is a string");
    text.push(b'\n');
    text
}

/// `None` if there is no such file.
fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Error> {
    let Some(bytes) = if_present(fs::read(path)).map_err(|error| unreadable(path, &error))? else { return Ok(None) };
    let text = encoding::decode(&bytes).map_err(|error| unreadable(path, &error))?;
    serde_json::from_str(&text).map_err(|error| unreadable(path, &error))
}

fn unreadable(path: &Path, error: &dyn std::error::Error) -> Error {
    Error(format!("cannot read the recording at {}: {error}; make it again with --record", path.display()))
}
