use std::collections::BTreeMap;

/// All that can change a node's result, by name. The same list gives the key and explains a rerun.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ingredients(BTreeMap<String, String>);

impl Ingredients {
    /// `name` completes "… changed", as in "the image's digest".
    pub fn add(&mut self, name: impl Into<String>, value: impl AsRef<[u8]>) {
        self.0.insert(name.into(), hex::encode(value));
    }
}
