//! The four compression codecs, framed as Kafka frames them.

use std::borrow::Cow;
use std::io::ErrorKind::{FileTooLarge, InvalidData, UnexpectedEof};
use std::io::{self, Read, Write};

use flate2::bufread::{DeflateDecoder, GzDecoder};
use flate2::write::GzEncoder;
use ruzstd::decoding::StreamingDecoder;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use crate::model::limits::DECOMPRESSED_BATCH_BYTES;

/// Output beyond this is only counted at first, so that a bomb is refused without being held.
const HELD_UNCOUNTED: usize = 4 << 20;
const XERIAL_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const XERIAL_BLOCK: usize = 32 << 10;
/// Snappy's longest copy makes 64 bytes from 3.
const SNAPPY_MAX_RATIO: usize = 22;

/// A codec, numbered as in a batch's attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compression {
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Undecodable {
    Corrupt,
    TooLarge,
}

pub(crate) fn decompress(
    compression: Compression,
    input: &[u8],
) -> Result<Cow<'_, [u8]>, Undecodable> {
    if compression == Compression::None {
        return Ok(Cow::Borrowed(input));
    }
    let mut output = Decompressor::new(HELD_UNCOUNTED);
    output.fill(compression, input)?;
    if output.total > output.max_held {
        output = Decompressor::new(output.total);
        output.held.reserve_exact(output.max_held);
        output.fill(compression, input)?;
    }
    Ok(Cow::Owned(output.held))
}

/// Counts all its output, and holds it for as long as it fits in `max_held`.
struct Decompressor {
    held: Vec<u8>,
    max_held: usize,
    total: usize,
}

impl Decompressor {
    fn new(max_held: usize) -> Self {
        Self {
            held: Vec::new(),
            max_held,
            total: 0,
        }
    }

    fn fill(&mut self, compression: Compression, mut input: &[u8]) -> Result<(), Undecodable> {
        // The lz4 and zstd decoders stop after one frame, and Kafka's do not.
        while !input.is_empty() {
            let before = input.len();
            let result = match compression {
                Compression::None => self.copy(&mut input),
                Compression::Gzip => self.gzip(&mut input),
                Compression::Snappy => self.snappy(std::mem::take(&mut input)),
                Compression::Lz4 => self.copy(lz4_flex::frame::FrameDecoder::new(&mut input)),
                Compression::Zstd => StreamingDecoder::new(&mut input)
                    .map_err(io::Error::other)
                    .and_then(|frame| self.copy(frame)),
            };
            if self.total > DECOMPRESSED_BATCH_BYTES {
                return Err(Undecodable::TooLarge);
            }
            if result.is_err() || input.len() == before {
                return Err(Undecodable::Corrupt);
            }
        }
        Ok(())
    }

    fn copy(&mut self, mut from: impl Read) -> io::Result<()> {
        io::copy(&mut from, self).map(drop)
    }

    /// Checks the sum only of output that is held.
    /// Unoptimised, as in a user's tests, it costs thirty times the inflating.
    fn gzip(&mut self, input: &mut &[u8]) -> io::Result<()> {
        if GzDecoder::new(&mut *input).header().is_none() {
            return Err(InvalidData.into());
        }
        let start = self.total;
        self.copy(DeflateDecoder::new(&mut *input))?;
        let mut trailer = [0; 8];
        input.read_exact(&mut trailer)?;
        if self.total <= self.max_held {
            let mut crc = flate2::Crc::new();
            crc.update(&self.held[start..]);
            let expected = [crc.sum(), crc.amount()].map(u32::to_le_bytes);
            if trailer != expected.as_flattened() {
                return Err(InvalidData.into());
            }
        }
        Ok(())
    }

    /// Java frames snappy in xerial blocks; librdkafka sends one raw block.
    fn snappy(&mut self, input: &[u8]) -> io::Result<()> {
        if !input.starts_with(&XERIAL_HEADER[..8]) {
            return self.snappy_block(input);
        }
        let mut rest = input.get(XERIAL_HEADER.len()..).ok_or(UnexpectedEof)?;
        while !rest.is_empty() {
            let mut length = [0; 4];
            rest.read_exact(&mut length)?;
            let block = rest.split_off(..u32::from_be_bytes(length) as usize);
            self.snappy_block(block.ok_or(UnexpectedEof)?)?;
        }
        Ok(())
    }

    fn snappy_block(&mut self, block: &[u8]) -> io::Result<()> {
        // The decoder allocates whatever length the block claims.
        let claimed = snap::raw::decompress_len(block)?;
        if claimed > DECOMPRESSED_BATCH_BYTES {
            self.total = claimed;
        } else if claimed <= block.len() * SNAPPY_MAX_RATIO {
            return self.write_all(&snap::raw::Decoder::new().decompress_vec(block)?);
        }
        Err(InvalidData.into())
    }
}

impl Write for Decompressor {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.total += bytes.len();
        if self.total > DECOMPRESSED_BATCH_BYTES {
            return Err(FileTooLarge.into());
        }
        if self.total <= self.max_held {
            self.held.extend_from_slice(bytes);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// For topics whose `compression.type` differs from the producer's.
pub(crate) fn compress(compression: Compression, input: &[u8]) -> Vec<u8> {
    let encode = || -> io::Result<Vec<u8>> {
        match compression {
            Compression::None => Ok(input.to_vec()),
            Compression::Gzip => {
                let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
                encoder.write_all(input)?;
                encoder.finish()
            }
            Compression::Snappy => {
                let mut output = XERIAL_HEADER.to_vec();
                for block in input.chunks(XERIAL_BLOCK) {
                    let block = snap::raw::Encoder::new().compress_vec(block)?;
                    output.extend((block.len() as u32).to_be_bytes());
                    output.extend(block);
                }
                Ok(output)
            }
            Compression::Lz4 => {
                let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
                encoder.write_all(input)?;
                Ok(encoder.finish()?)
            }
            Compression::Zstd => Ok(compress_to_vec(input, CompressionLevel::Fastest)),
        }
    };
    encode().expect("compressing into memory cannot fail")
}
