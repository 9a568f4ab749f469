//! Recordings: a folder with `recording.json`, and one file for each answer, named after the request's digest.

mod cue;
mod difference;
mod take;
mod volatile;

use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

pub use cue::Occasion;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;
use tokio::sync::OnceCell;

use self::{
    cue::{Cue, TakeName},
    difference::Outline,
    take::{FirstTake, Take},
};
use super::{
    answered::Answered,
    call::ApiCall,
    error::{Mismatch, ModelError, RecordingError},
};
use crate::{
    digest::{Digest, Hasher, random_hex},
    disk::{if_present, write_atomically},
    encoding,
    sync::lock,
};

const SCHEMA: &str = "gauntlet.recording/2";
const FIRST_SCHEMA: &str = "gauntlet.recording/1";
const INDEX: &str = "recording.json";
/// What stands for a cell in the takes of judges.
const JUDGE: &str = "judge";

/// Whether model calls are live, recorded or replayed.
#[derive(Clone, Debug, Default)]
pub enum Tape {
    #[default]
    Live,
    Record(PathBuf),
    Replay(PathBuf),
}

#[derive(Serialize, Deserialize)]
struct RecordingIndex {
    schema: String,
    /// What the recording's canaries are derived from.
    #[serde(default)]
    seed: String,
}

#[derive(Default)]
pub struct Recording {
    dir: PathBuf,
    replays: bool,
    seed: String,
    digest: OnceLock<Result<Digest, RecordingError>>,
    /// How often each request has been made: every trial has an answer of its own.
    made: Mutex<HashMap<Digest, u64>>,
    rulings: Mutex<HashMap<Digest, Arc<OnceCell<()>>>>,
    /// The recorded requests of each cell. The first miss reads them.
    outlines: OnceLock<HashMap<String, Vec<Outline>>>,
}

impl Tape {
    pub(super) fn open(&self) -> Result<Option<Recording>, RecordingError> {
        let (dir, replays) = match self {
            Self::Live => return Ok(None),
            Self::Record(dir) => (dir, false),
            Self::Replay(dir) => (dir, true),
        };
        let path = dir.join(INDEX);
        if !replays && !path.exists() {
            start(dir, &path).map_err(|cause| unwritable(dir, cause))?;
        }
        let RecordingIndex { schema, seed } = read(&path)?.ok_or(RecordingError::Absent { dir: dir.clone() })?;
        match schema.as_str() {
            SCHEMA => {}
            FIRST_SCHEMA if replays => {}
            // Its takes stay, and are played wherever there is no newer one.
            FIRST_SCHEMA => write(&path, &RecordingIndex { schema: SCHEMA.into(), seed: seed.clone() })?,
            _ => return Err(RecordingError::Version { path, schema }),
        }
        Ok(Some(Recording { dir: dir.clone(), replays, seed, ..Recording::default() }))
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
    pub fn digest(&self) -> Result<Digest, RecordingError> {
        let hash = || {
            let mut hasher = Hasher::default();
            for path in self.files()? {
                hasher.update(path.file_name().unwrap_or_default().as_encoded_bytes());
                hasher.update(Digest::of_reader(fs::File::open(path)?)?.0);
            }
            io::Result::Ok(hasher.finish())
        };
        self.digest.get_or_init(|| hash().map_err(|cause| unreadable(&self.dir, cause))).clone()
    }

    /// The cell and the world are part of the place, so that the order in which sandboxes run does not matter.
    pub(super) fn cue(&self, cell: &str, occasion: &Occasion, call: &ApiCall) -> Cue {
        let mut cue = Cue::new(cell, &json!([cell, occasion.world, call.path()]), occasion, call);
        let mut made = lock(&self.made);
        for name in [&mut cue.name, &mut cue.first_name] {
            name.occurrence = *made.entry(name.request).and_modify(|made| *made += 1).or_insert(1);
        }
        cue
    }

    pub(super) fn play(&self, cue: &Cue, call: &ApiCall) -> Result<Answered, RecordingError> {
        let (path, first_path) = (self.path(cue.name), self.path(cue.first_name));
        let answered = if let Some(take) = read::<Take>(&path)? {
            cue.check_clocks(&take.clocks).map_err(RecordingError::Miss)?;
            take.answer(call).map_err(|cause| unreadable(&path, cause))?
        } else if let Some(take) = read::<FirstTake>(&first_path)? {
            take.answer(call).map_err(|cause| unreadable(&first_path, cause))?
        } else {
            return Err(self.miss(cue));
        };
        cue.fill(answered, call).map_err(|cause| unreadable(&path, cause))
    }

    pub(super) fn keep(&self, cue: &Cue, answered: &Answered) -> Result<(), RecordingError> {
        write(&self.path(cue.name), &Take::new(cue, answered))
    }

    /// A judge's answer, and whether it was paid for. One question is asked once in a run, since it belongs to no cell
    /// and a replay could not tell which of two answers went where.
    pub(super) async fn once(
        &self,
        call: &ApiCall,
        ask: impl Future<Output = Result<Answered, ModelError>>,
    ) -> Result<(Answered, bool), ModelError> {
        let cue = Cue::new(JUDGE, &json!([call.path()]), &Occasion::default(), call);
        let mut paid = false;
        if !self.replays {
            let ruling = lock(&self.rulings).entry(cue.name.request).or_default().clone();
            let record = async {
                paid = true;
                Ok::<_, ModelError>(self.keep(&cue, &ask.await?)?)
            };
            ruling.get_or_try_init(|| record).await?;
        }
        Ok((self.play(&cue, call)?, paid))
    }

    fn miss(&self, cue: &Cue) -> RecordingError {
        let was_made = |name: &TakeName| self.path(TakeName { occurrence: 1, ..*name }).exists();
        if let Some(name) = [cue.name, cue.first_name].into_iter().find(was_made) {
            return RecordingError::Exhausted { occurrence: name.occurrence };
        }
        let outlines = self.outlines.get_or_init(|| {
            let mut outlines: HashMap<_, Vec<_>> = HashMap::new();
            for take in self.files().into_iter().flatten().filter_map(|path| read::<Take>(&path).ok()?) {
                outlines.entry(take.cell).or_default().push(Outline::of(&take.request));
            }
            outlines
        });
        let recorded = outlines.get(&cue.cell).map_or(&[][..], Vec::as_slice);
        let alone = || Mismatch::Cell { cell: cue.cell.clone(), asked: cue.asked.clone() };
        RecordingError::Miss(Outline::of(&cue.shown()).against_nearest(recorded).unwrap_or_else(alone))
    }

    fn path(&self, TakeName { request, occurrence }: TakeName) -> PathBuf {
        self.dir.join(format!("{}-{occurrence}.json", hex::encode(&request.0[..16])))
    }

    fn files(&self) -> io::Result<Vec<PathBuf>> {
        let mut paths = fs::read_dir(&self.dir)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
        paths.sort();
        Ok(paths)
    }
}

/// Of two runs that start a recording at once, one gives the seed and both use it.
fn start(dir: &Path, index: &Path) -> io::Result<()> {
    let draft = dir.join(format!(".{}", random_hex(8)));
    write_atomically(&draft, &pretty(&RecordingIndex { schema: SCHEMA.into(), seed: random_hex(16) }))?;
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

fn write(path: &Path, value: &impl Serialize) -> Result<(), RecordingError> {
    write_atomically(path, &pretty(value)).map_err(|cause| unwritable(path, cause))
}

/// `None` if there is no such file.
fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, RecordingError> {
    let Some(bytes) = if_present(fs::read(path)).map_err(|cause| unreadable(path, cause))? else { return Ok(None) };
    let text = encoding::decode(&bytes).map_err(|cause| unreadable(path, cause))?;
    serde_json::from_str(&text).map_err(|cause| unreadable(path, cause))
}

fn unreadable(path: &Path, cause: impl std::error::Error + Send + Sync + 'static) -> RecordingError {
    RecordingError::Unreadable { path: path.to_owned(), cause: Arc::new(cause) }
}

fn unwritable(path: &Path, cause: io::Error) -> RecordingError {
    RecordingError::Unwritable { path: path.to_owned(), cause: cause.into() }
}
