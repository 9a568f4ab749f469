//! An agent's Python packages, installed once for each content of the file that lists them.
//!
//! No package's code runs here. Only wheels are installed, and the new environment's own interpreter is not started
//! once they are in it, since it would run their `.pth` files.

use std::{
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use tokio::process::Command;

use crate::{
    backend::{Host, ListingError, RequirementList, uv},
    digest::{Digest, Hasher},
    disk,
    jail::Spec,
    model::{DEFAULT_PATH, PlanPath},
    record::Notice,
    redact,
};

/// Holds the digest of what was resolved, and is written last.
const MARK: &str = ".complete";

#[derive(Debug, thiserror::Error)]
pub enum RequirementsError {
    #[error(transparent)]
    RequirementList(#[from] ListingError),
    #[error("`requirements` needs a python3 in the host's /usr, which a sandbox can see. Install the system's Python")]
    NoPython,
    #[error("`requirements` are installed with uv, which is not on PATH. Install it, as with `pip install uv`")]
    NoUv,
    #[error("`{0}` is not installed yet, and --offline forbids fetching it: run once without --offline")]
    Offline(PlanPath),
    #[error(
        "uv cannot install `{file}` for {}. Only wheels are installed, since building a package would run its code on \
         this machine; for a package that has none, use an image. uv said:\n{output}", python.display()
    )]
    Refused { file: PlanPath, python: PathBuf, output: String },
    #[error("cannot install the agent's requirements into the cache: {0}")]
    Io(#[from] io::Error),
}

pub struct Packages {
    pub folder: PathBuf,
    /// Of the name, version and file hashes of every package.
    pub resolved: String,
    /// Keeps the folder from being collected.
    _in_use: fs::File,
}

impl Packages {
    pub async fn ensure(host: &Host, file: &PlanPath) -> Result<Self, RequirementsError> {
        let (listing, python) = (RequirementList::read(&file.full, &host.files)?, python()?);
        let name = Digest::of_value(&(&listing, &python)).short();
        let folder = std::path::absolute(host.cache_dir.join("requirements").join(name))?;
        if let Some(installed) = Self::open(&folder) {
            return Ok(installed);
        } else if host.offline {
            return Err(RequirementsError::Offline(file.clone()));
        }
        let _lock = uv::lock(&folder, &file.written, &host.notify).await?;
        if Self::open(&folder).is_none() {
            (host.notify)(Notice::info(format!("installing {file} with uv (once)")));
            disk::remove(&folder)?;
            install(file, &listing, &python, &folder).await?;
        }
        Ok(Self::open(&folder).ok_or(io::Error::from(io::ErrorKind::NotFound))?)
    }

    fn open(folder: &Path) -> Option<Self> {
        let mark = fs::File::open(folder.join(MARK)).ok()?;
        mark.try_lock_shared().ok()?;
        disk::touch(&folder.join(MARK));
        Some(Self { folder: folder.into(), resolved: fs::read_to_string(folder.join(MARK)).ok()?, _in_use: mark })
    }
}

/// Removes the environments that no run has used for this long, and gives the bytes freed.
pub fn remove_unused(cache_dir: &Path, older_than: Duration) -> io::Result<u64> {
    let mut freed = 0;
    for entry in disk::if_present(fs::read_dir(cache_dir.join("requirements")))?.into_iter().flatten() {
        let folder = entry?.path();
        let Ok(mark) = fs::File::open(folder.join(MARK)) else { continue };
        if mark.metadata()?.modified()?.elapsed().unwrap_or_default() >= older_than && mark.try_lock().is_ok() {
            let files = walkdir::WalkDir::new(&folder).into_iter().flatten().flat_map(|entry| entry.metadata());
            freed += files.map(|file| file.len()).sum::<u64>();
            disk::remove(&folder.join(MARK))?;
            disk::remove(&folder)?;
        }
    }
    Ok(freed)
}

/// The interpreter that `python3` means in a `source` sandbox.
fn python() -> Result<PathBuf, RequirementsError> {
    let mut found = DEFAULT_PATH.split(':').flat_map(|folder| fs::canonicalize(Path::new(folder).join("python3")));
    found.find(|real| real.starts_with("/usr")).ok_or(RequirementsError::NoPython)
}

async fn install(
    file: &PlanPath,
    listing: &RequirementList,
    python: &Path,
    folder: &Path,
) -> Result<(), RequirementsError> {
    let run = async |mut command: Command| {
        tracing::debug!(command = ?command.as_std().get_args(), "installing requirements");
        match command.stdin(Stdio::null()).kill_on_drop(true).output().await {
            Ok(output) if output.status.success() => Ok(()),
            Ok(output) => {
                let output = redact::last_lines(&String::from_utf8_lossy(&output.stderr), 20).join("\n");
                Err(RequirementsError::Refused { file: file.clone(), python: python.into(), output })
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(RequirementsError::NoUv),
            Err(error) => Err(error.into()),
        }
    };
    let mut create = uv::command();
    create.args(["venv", "--quiet", "--no-project", "--python"]).arg(python).arg(folder);
    run(create).await?;

    // They may hold an index's password, so they stay out of the folder that the agent sees.
    let lists = tempfile::tempdir()?;
    let mut fill = uv::command();
    fill.args(["pip", "install", "--quiet", "--no-build", "--no-compile-bytecode", "--python"]);
    fill.arg(folder.join("bin/python")).env_remove("UV_LINK_MODE").env_remove("UV_COMPILE_BYTECODE");
    for (flag, lines) in [("--requirements", &listing.wanted), ("--constraints", &listing.constraints)] {
        let list = lists.path().join(format!("{}.txt", &flag[2..]));
        fs::write(&list, lines.join("\n"))?;
        fill.arg(flag).arg(list);
    }
    run(fill).await?;

    // The agent cannot write these, and would compile each module anew at every start. A package may hold files that
    // are not valid Python, so the exit code says nothing.
    let mut compile = Command::new(python);
    compile.args(["-I", "-S", "-m", "compileall", "-qq", "-j0", "-d"]).arg(format!("{}/lib", Spec::PACKAGES));
    compile.arg(folder.join("lib")).current_dir("/").stdin(Stdio::null()).kill_on_drop(true).output().await?;

    let folder = folder.to_owned();
    let finish = move || disk::write_atomically(&folder.join(MARK), hand_over(&folder)?.to_string().as_bytes());
    Ok(tokio::task::spawn_blocking(finish).await.map_err(io::Error::other)??)
}

/// Makes the environment work at its place in a sandbox, for any user, and gives the digest of what is in it.
fn hand_over(folder: &Path) -> io::Result<Digest> {
    let mut resolved = Hasher::default();
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
        let entry = entry?;
        let (path, metadata) = (entry.path(), entry.path().symlink_metadata()?);
        let mode = metadata.permissions().mode();
        let public = mode | 0o444 | if mode & 0o100 == 0 { 0 } else { 0o111 };
        if !metadata.is_symlink() && public != mode {
            fs::set_permissions(path, fs::Permissions::from_mode(public))?;
        }
        if !metadata.is_file() {
            continue;
        }
        if path.parent() == Some(&folder.join("bin"))
            && let Ok(script) = fs::read_to_string(path)
            && let Some(here) = folder.to_str().filter(|here| script.contains(here))
        {
            fs::write(path, script.replace(here, Spec::PACKAGES))?;
        }
        if path.ends_with("RECORD") {
            // The hashes of scripts depend on where the cache is, and uv's own notes on when it ran.
            let record = fs::read(path)?;
            let lines = record.split(|byte| *byte == b'\n').map(String::from_utf8_lossy);
            let own =
                |line: &str| line.starts_with("../") || line.contains("/uv_") || line.contains("/direct_url.json");
            lines.filter(|line| !own(line)).for_each(|line| resolved.update(&*line));
        }
    }
    Ok(resolved.finish())
}
