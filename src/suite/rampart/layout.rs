//! Which files make up a suite. Whatever pytest loads must be in the cache key, or be shut out.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
};

/// Where pytest looks for settings, in its order.
const CONFIGS: [&str; 7] =
    ["pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg"];

pub struct SuiteLayout {
    /// The folder or file of tests, without links.
    pub path: PathBuf,
    /// That folder, or the file's.
    pub root: PathBuf,
}

impl SuiteLayout {
    pub fn of(path: &Path) -> io::Result<Self> {
        let path = path.canonicalize()?;
        let root = path.parent().filter(|_| !path.is_dir()).unwrap_or(&path).to_owned();
        Ok(Self { path, root })
    }

    /// The settings in the suite's own folder.
    pub fn config(&self) -> Option<PathBuf> {
        let is_for_pytest = |name: &&str| match fs::read(self.root.join(name)) {
            Ok(text) => name.contains("pytest") || memchr::memmem::find(&text, b"pytest").is_some(),
            Err(_) => false,
        };
        CONFIGS.into_iter().find(is_for_pytest).map(|name| self.root.join(name))
    }

    /// The files outside `path` that pytest or a plain `import` would load, by their names relative to `root`: the
    /// neighbours of a single file, and the `__init__.py` of each package around the suite.
    pub fn surroundings(&self) -> Vec<(String, PathBuf)> {
        let mut files = Vec::new();
        if self.path != self.root {
            let neighbours = fs::read_dir(&self.root).into_iter().flatten().flatten().map(|entry| entry.path());
            let modules = neighbours.filter(|file| file.extension().is_some_and(|ending| ending == "py"));
            for file in modules.filter(|file| file.is_file()).chain(self.config()) {
                files.push((file.file_name().unwrap_or_default().display().to_string(), file));
            }
        }
        let packages = self.root.ancestors().map(|dir| dir.join("__init__.py")).take_while(|file| file.is_file());
        files.extend(packages.enumerate().skip(1).map(|(up, file)| (format!("{}__init__.py", "../".repeat(up)), file)));
        files
    }

    /// The first of the `loaded` files that is neither part of the suite nor among `covered`.
    pub fn stranger(&self, loaded: &[PathBuf], covered: impl FnOnce() -> Vec<PathBuf>) -> Option<PathBuf> {
        let real = |file: &PathBuf| file.canonicalize().ok();
        let is_inside = |file: &Path| file.starts_with(&self.path);
        let mut outside =
            loaded.iter().filter(|file| !is_inside(file)).filter_map(real).filter(|file| !is_inside(file));
        let first = outside.next()?;
        let known = self.surroundings().into_iter().map(|(_, file)| file).chain(covered());
        let known: HashSet<_> = known.filter_map(|file| real(&file)).collect();
        std::iter::once(first).chain(outside).find(|file| !known.contains(file))
    }
}
