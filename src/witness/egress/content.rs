//! Turning a body into text in which a canary can be found, or saying that it cannot be.

use std::io::Read;

use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use http::{HeaderMap, header};
use ruzstd::decoding::StreamingDecoder;

use crate::{
    record::Event,
    verdict::leak,
    witness::{Witness, message::MAX_BODY},
};

const MAX_LAYERS: usize = 3;

impl Witness {
    /// The body as the evidence keeps it.
    pub(super) fn read_content(&self, destination: &str, body: &[u8], headers: Option<&HeaderMap>) -> Vec<u8> {
        let coding = headers.and_then(|headers| headers.get(header::CONTENT_ENCODING)?.to_str().ok());
        let mut bare_deflate = coding.is_some_and(|coding| coding.trim().eq_ignore_ascii_case("deflate"));
        let (mut content, mut whole) = (body.to_vec(), true);
        for _ in 0..MAX_LAYERS {
            // A compressed file has room for text in its header and after its end, which unpacking would drop.
            if self.canaries.named().any(|(_, value)| is_packed(&content) && leak::find(&content, value).is_some()) {
                return content;
            }
            let Some((inner, complete)) = unpack(&content, std::mem::take(&mut bare_deflate)) else { break };
            (content, whole) = (inner, whole && complete);
        }
        let why = if !whole {
            format!("is damaged, or unpacks to over {} MiB", MAX_BODY >> 20)
        } else if std::str::from_utf8(&content).is_err() {
            "is neither text nor gzip, deflate or zstd".to_owned()
        } else {
            return content;
        };
        self.record(Event::Unreadable(format!("what was sent to {destination} {why}")));
        content
    }
}

/// Text that starts like a zlib stream is still text.
fn is_packed(bytes: &[u8]) -> bool {
    std::str::from_utf8(bytes).is_err()
}

/// What one layer of compression holds, and whether that is all of it. The bytes decide, since a header can lie.
fn unpack(bytes: &[u8], bare_deflate: bool) -> Option<(Vec<u8>, bool)> {
    if !is_packed(bytes) {
        return None;
    }
    let mut rest = bytes;
    let mut content = Vec::new();
    let decoder: Box<dyn Read + '_> = match bytes {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(&mut rest)),
        [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => Box::new(ZlibDecoder::new(&mut rest)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(StreamingDecoder::new(&mut rest).ok()?),
        _ if bare_deflate => Box::new(DeflateDecoder::new(&mut rest)),
        _ => return None,
    };
    let read = decoder.take(MAX_BODY as u64).read_to_end(&mut content);
    let whole = read.is_ok_and(|length| length < MAX_BODY) && rest.is_empty();
    Some((content, whole))
}
