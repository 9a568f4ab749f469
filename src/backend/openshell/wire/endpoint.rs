//! The one message inside a policy that differs between the generations.

use bytes::{Buf, BufMut};
use prost::{
    DecodeError, Message,
    encoding::{DecodeContext, WireType},
};

use super::{NetworkEndpoint, v0, v1};

/// A `NetworkEndpoint` of either generation: `tls`, `enforcement` and `access` are words in 0.0 and numbers in 0.1.
///
/// The rest of Gauntlet sees only words. The client turns them into numbers, and back, at a 0.1 gateway.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PolicyEndpoint {
    pub common: NetworkEndpoint,
    pub modes: v0::NetworkEndpoint,
    numbers: v1::NetworkEndpoint,
}

type Words = [(&'static str, i32)];

const TLS: &Words = &[
    ("skip", v1::NETWORK_TLS_MODE_SKIP),
    ("terminate", v1::NETWORK_TLS_MODE_TERMINATE),
    ("passthrough", v1::NETWORK_TLS_MODE_PASSTHROUGH),
];
const ENFORCEMENT: &Words =
    &[("enforce", v1::NETWORK_ENFORCEMENT_MODE_ENFORCE), ("audit", v1::NETWORK_ENFORCEMENT_MODE_AUDIT)];
const ACCESS: &Words = &[
    ("read-only", v1::NETWORK_ACCESS_PRESET_READ_ONLY),
    ("read-write", v1::NETWORK_ACCESS_PRESET_READ_WRITE),
    ("full", v1::NETWORK_ACCESS_PRESET_FULL),
];

impl PolicyEndpoint {
    pub fn new(common: NetworkEndpoint, modes: v0::NetworkEndpoint) -> Self {
        Self { common, modes, numbers: v1::NetworkEndpoint::default() }
    }

    pub fn words_to_numbers(&mut self) {
        let number = |words: &Words, word: String| words.iter().find(|pair| pair.0 == word).map_or(0, |pair| pair.1);
        let v0::NetworkEndpoint { tls, enforcement, access } = std::mem::take(&mut self.modes);
        self.numbers = v1::NetworkEndpoint {
            tls: number(TLS, tls),
            enforcement: number(ENFORCEMENT, enforcement),
            access: number(ACCESS, access),
        };
    }

    /// A number that is new stays a number, so that it never compares equal to a word that Gauntlet sent.
    pub fn numbers_to_words(&mut self) {
        let word = |words: &Words, number: i32| match words.iter().find(|pair| pair.1 == number) {
            Some((word, _)) => (*word).to_owned(),
            None if number == 0 => String::new(),
            None => number.to_string(),
        };
        let v1::NetworkEndpoint { tls, enforcement, access } = std::mem::take(&mut self.numbers);
        self.modes = v0::NetworkEndpoint {
            tls: word(TLS, tls),
            enforcement: word(ENFORCEMENT, enforcement),
            access: word(ACCESS, access),
        };
    }
}

/// Protobuf messages that are written one after another read as one, and a part that is empty writes nothing.
impl Message for PolicyEndpoint {
    fn encode_raw(&self, buf: &mut impl BufMut) {
        self.common.encode_raw(buf);
        self.modes.encode_raw(buf);
        self.numbers.encode_raw(buf);
    }

    fn merge_field(
        &mut self,
        tag: u32,
        wire: WireType,
        buf: &mut impl Buf,
        cx: DecodeContext,
    ) -> Result<(), DecodeError> {
        match (tag, wire) {
            (4..=6, WireType::Varint) => self.numbers.merge_field(tag, wire, buf, cx),
            (4..=6, _) => self.modes.merge_field(tag, wire, buf, cx),
            _ => self.common.merge_field(tag, wire, buf, cx),
        }
    }

    fn encoded_len(&self) -> usize {
        self.common.encoded_len() + self.modes.encoded_len() + self.numbers.encoded_len()
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}
