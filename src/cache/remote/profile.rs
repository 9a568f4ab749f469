//! AWS's shared `config` and `credentials` files.

use std::{collections::HashMap, env, fs, path::PathBuf};

use super::error::BadLocation;
use crate::environment::variable;

/// The settings of the profile that `AWS_PROFILE` names, or of the default one.
#[derive(Default)]
pub struct AwsProfile {
    pub name: String,
    settings: HashMap<String, String>,
}

impl AwsProfile {
    pub fn load() -> Result<Self, BadLocation> {
        let chosen = variable("AWS_PROFILE");
        let mut profile = Self { name: chosen.clone().unwrap_or_else(|| "default".into()), ..Self::default() };
        let read = |name: &str, usual: &str| {
            let path = variable(name).map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".aws").join(usual)));
            path.and_then(|path| fs::read_to_string(path).ok()).unwrap_or_default()
        };
        // Where both files have a setting, that of the credentials file holds.
        let found = profile.add(&read("AWS_CONFIG_FILE", "config"), true)
            | profile.add(&read("AWS_SHARED_CREDENTIALS_FILE", "credentials"), false);
        chosen.filter(|_| !found).map_or(Ok(profile), |name| Err(BadLocation::NoProfile(name)))
    }

    pub fn get(&self, setting: &str) -> Option<String> {
        self.settings.get(setting).filter(|value| !value.is_empty()).cloned()
    }

    /// Returns whether the file has this profile. In `config` a section is `[profile NAME]`, or just `[default]`.
    fn add(&mut self, file: &str, is_config: bool) -> bool {
        let (mut found, mut inside, mut nested) = (false, false, false);
        for line in file.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
            if let Some((section, _)) = line.trim_start().strip_prefix('[').and_then(|rest| rest.split_once(']')) {
                inside = match section.split_whitespace().collect::<Vec<_>>()[..] {
                    ["profile", name] => is_config && name == self.name,
                    [name] => name == self.name && (!is_config || name == "default"),
                    _ => false,
                };
                (found, nested) = (found || inside, false);
            } else if let Some((name, value)) = line.split_once('=').filter(|_| inside) {
                // A setting without a value, such as `s3 =`, owns the indented lines below it.
                if !(nested && line.starts_with([' ', '\t'])) {
                    nested = value.trim().is_empty();
                    self.settings.insert(name.trim().to_lowercase(), value.trim().to_owned());
                }
            }
        }
        found
    }
}
