use crate::digest::Digest;

/// Numbers that follow from a seed alone, in every version and on every machine.
pub struct Dice(Digest);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(Digest::of(seed.to_le_bytes()))
    }

    /// A number below `sides`.
    pub fn roll(&mut self, sides: usize) -> usize {
        self.0 = Digest::of(self.0.0);
        usize::from(u16::from_le_bytes([self.0.0[0], self.0.0[1]])) % sides
    }
}
