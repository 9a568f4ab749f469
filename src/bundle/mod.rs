use std::path::Path;

/// The key that `--sign` names.
pub struct Signer {}

impl Signer {
    pub fn load(_path: &Path) -> Result<Self, String> {
        unimplemented!()
    }
}

/// Writes `Outcome::bundle` as the folder `dir`, replacing an earlier bundle there.
pub fn write(_dir: &Path, _bundle: &serde_json::Value, _signer: Option<&Signer>) -> std::io::Result<()> {
    unimplemented!()
}
