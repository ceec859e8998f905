//! The four compression codecs, framed as Kafka frames them.

use std::borrow::Cow;
use std::io::ErrorKind::{FileTooLarge, InvalidData, UnexpectedEof};
use std::io::{self, Read, Write};
use std::ops::RangeInclusive;

use flate2::bufread::{DeflateDecoder, GzDecoder};
use flate2::write::GzEncoder;
use lz4_flex::frame::{FrameDecoder, FrameEncoder};
use ruzstd::decoding::StreamingDecoder;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use crate::model::limits::DECOMPRESSED_BATCH_BYTES;

/// Output beyond this is only counted at first, so that a bomb is refused without being held.
const HELD_UNCOUNTED: usize = 4 << 20;
const XERIAL_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const XERIAL_BLOCK: usize = 32 << 10;
/// Snappy's longest copy makes 64 bytes from 3.
const SNAPPY_MAX_RATIO: usize = 22;
/// A header and a trailer. Java looks for a further member only in what is longer.
const GZIP_OVERHEAD: usize = 18;
const LZ4_MAGIC: u32 = 0x184d_2204;
const ZSTD_SKIPPABLE: RangeInclusive<u32> = 0x184d_2a50..=0x184d_2a5f;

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

    fn fill(&mut self, compression: Compression, input: &[u8]) -> Result<(), Undecodable> {
        let result = match compression {
            Compression::None => self.copy(input),
            Compression::Gzip => self.gzip(input),
            Compression::Snappy => self.snappy(input),
            Compression::Lz4 => {
                lz4_blocks(input).and_then(|blocks| self.copy(FrameDecoder::new(blocks)))
            }
            Compression::Zstd => self.zstd(input),
        };
        if self.total > DECOMPRESSED_BATCH_BYTES {
            return Err(Undecodable::TooLarge);
        }
        result.or(Err(Undecodable::Corrupt))
    }

    fn copy(&mut self, mut from: impl Read) -> io::Result<()> {
        io::copy(&mut from, self).map(drop)
    }

    /// Whatever follows the last member is ignored.
    fn gzip(&mut self, mut input: &[u8]) -> io::Result<()> {
        if !skip_gzip_header(&mut input) {
            return Err(InvalidData.into());
        }
        loop {
            self.gzip_member(&mut input)?;
            if input.len() <= GZIP_OVERHEAD || !skip_gzip_header(&mut input) {
                return Ok(());
            }
        }
    }

    /// Checks the sum only of output that is held.
    /// Unoptimised, as in a user's tests, it costs thirty times the inflating.
    fn gzip_member(&mut self, input: &mut &[u8]) -> io::Result<()> {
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

    fn zstd(&mut self, mut input: &[u8]) -> io::Result<()> {
        while !input.is_empty() {
            let mut rest = input;
            if ZSTD_SKIPPABLE.contains(&read_u32(&mut rest)?) {
                let length = read_u32(&mut rest)? as usize;
                input = rest.get(length..).unwrap_or_default();
                continue;
            }
            let mut frame = StreamingDecoder::new(&mut input).map_err(io::Error::other)?;
            self.copy(&mut frame)?;
            let claimed = frame.decoder.get_checksum_from_data();
            if claimed.is_some() && claimed != frame.decoder.get_calculated_checksum() {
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
        let mut rest = input;
        while let Some((length, after)) = rest.split_first_chunk() {
            // Each of several streams in a row has a header.
            if rest.starts_with(&XERIAL_HEADER[..8]) {
                rest = rest.get(XERIAL_HEADER.len()..).ok_or(UnexpectedEof)?;
                continue;
            }
            rest = after;
            let block = rest.split_off(..u32::from_be_bytes(*length) as usize);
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

fn read_u32(input: &mut &[u8]) -> io::Result<u32> {
    let mut bytes = [0; 4];
    input.read_exact(&mut bytes)?;
    Ok(u32::from_le_bytes(bytes))
}

fn skip_gzip_header(input: &mut &[u8]) -> bool {
    GzDecoder::new(input).header().is_some()
}

/// The header and the blocks of the first frame. Kafka reads no other, takes only independent blocks, and needs
/// the end mark. It does not check the size or the sum of the content.
fn lz4_blocks(input: &[u8]) -> io::Result<&[u8]> {
    const INDEPENDENT_BLOCKS: u8 = 0x20;
    const BLOCK_SUMS: u8 = 0x10;
    const CONTENT_SIZE: u8 = 0x08;
    const CONTENT_SUM: u8 = 0x04;
    const UNCOMPRESSED: u32 = 1 << 31;
    let mut rest = input;
    let is_frame = read_u32(&mut rest)? == LZ4_MAGIC;
    let flags = rest
        .first()
        .filter(|flags| is_frame && *flags & INDEPENDENT_BLOCKS != 0);
    let flags = *flags.ok_or(InvalidData)?;
    let optional = |flag: u8, size: usize| if flags & flag == 0 { 0 } else { size };
    rest.split_off(..3 + optional(CONTENT_SIZE, 8))
        .ok_or(UnexpectedEof)?;
    loop {
        let before = input.len() - rest.len();
        let size = (read_u32(&mut rest)? & !UNCOMPRESSED) as usize;
        if size == 0 {
            rest.get(..optional(CONTENT_SUM, 4)).ok_or(UnexpectedEof)?;
            return Ok(&input[..before]);
        }
        rest.split_off(..size + optional(BLOCK_SUMS, 4))
            .ok_or(UnexpectedEof)?;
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
                let mut encoder = FrameEncoder::new(Vec::new());
                encoder.write_all(input)?;
                Ok(encoder.finish()?)
            }
            Compression::Zstd => Ok(compress_to_vec(input, CompressionLevel::Fastest)),
        }
    };
    encode().expect("compressing into memory cannot fail")
}
