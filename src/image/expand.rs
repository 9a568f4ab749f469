//! Reading hostile streams within bounds.

use std::{
    cell::Cell,
    io::{self, BufRead, BufReader, Read, Seek},
};

use flate2::bufread::MultiGzDecoder;
use ruzstd::decoding::{
    BlockDecodingStrategy, FrameDecoder,
    errors::{FrameDecoderError, ReadFrameHeaderError},
};

use super::{allowance::ImageAllowance, error::StreamFault};
use crate::digest::{Digest, Hasher};

/// The most that the headers of one tar entry may take.
pub const HEADERS: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Compression {
    None,
    Gzip,
    Zstd,
}

impl Compression {
    /// Goes by the first bytes, since media types are often wrong and archives have none.
    pub fn of(start: &[u8]) -> io::Result<Self> {
        match start {
            [0x1f, 0x8b, 8, ..] => Ok(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Ok(Self::Zstd),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] | [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&', ..] => {
                Err(StreamFault::UnknownCompression.into())
            }
            _ => Ok(Self::None),
        }
    }
}

/// A stream decompressed, hashed and charged to a allowance.
pub struct Expanded<'a> {
    plain: Box<dyn Read + 'a>,
    hasher: Hasher,
    allowance: &'a ImageAllowance,
}

impl<'a> Expanded<'a> {
    pub fn new(stored: impl Read + 'a, allowance: &'a ImageAllowance) -> io::Result<Self> {
        let mut stored = BufReader::with_capacity(128 << 10, stored);
        let plain: Box<dyn Read> = match Compression::of(stored.fill_buf()?)? {
            Compression::None => Box::new(stored),
            Compression::Gzip => Box::new(MultiGzDecoder::new(stored)),
            Compression::Zstd => Box::new(Zstd { stored, frame: FrameDecoder::new() }),
        };
        Ok(Self { plain, hasher: Hasher::default(), allowance })
    }

    /// Reads what is left, and gives the digest of the whole.
    pub fn finish(mut self) -> io::Result<Digest> {
        io::copy(&mut self, &mut io::sink())?;
        Ok(self.hasher.finish())
    }
}

impl Read for Expanded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.plain.read(buffer)?;
        self.allowance.spend(read as u64)?;
        self.hasher.update(&buffer[..read]);
        Ok(read)
    }
}

/// Any number of zstd frames, as `zstd:chunked` layers have, with skippable frames among them.
struct Zstd<R> {
    stored: R,
    frame: FrameDecoder,
}

impl<R: BufRead> Read for Zstd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            if !self.frame.is_finished() {
                let decoded = self.frame.decode_blocks(&mut self.stored, BlockDecodingStrategy::UptoBlocks(1));
                decoded.map_err(io::Error::other)?;
            } else if self.stored.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                match self.frame.reset(&mut self.stored) {
                    Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                        length, ..
                    })) => {
                        io::copy(&mut self.stored.by_ref().take(length.into()), &mut io::sink())?;
                    }
                    begun => begun.map_err(io::Error::other)?,
                }
            }
        }
        self.frame.read(buffer)
    }
}

/// Gives out only the bytes that `ration` allows. The tar crate reads long names into memory, however long they are.
pub struct Rationed<'a, R> {
    pub inner: R,
    pub ration: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.inner.read(buffer)?;
        let left = self.ration.get().checked_sub(read as u64);
        self.ration.set(left.ok_or(StreamFault::LargeHeaders)?);
        Ok(read)
    }
}

impl<R: Seek> Seek for Rationed<'_, R> {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        self.inner.seek(to)
    }
}
