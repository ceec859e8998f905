//! The less usual ways to frame compressed records, right and wrong.

use std::io::Write;

use lz4_flex::frame::{BlockMode, FrameEncoder, FrameInfo};

use crate::support::batch::{self, Batch, CODEC_MASK, XERIAL_HEADER};

const SNAPPY: i16 = 2;
/// In both lz4 and zstd, a frame with two bytes that are not content.
const SKIPPABLE: &[u8] = b"\x50\x2a\x4d\x18\x02\0\0\0ab";

pub fn compress(batch: &Batch, framing: &str) -> Vec<u8> {
    let codec = batch.attributes & CODEC_MASK;
    let uncompressed = Batch {
        attributes: 0,
        ..batch.clone()
    };
    let plain = &uncompressed.encode()[61..];
    let frame = |plain: &[u8]| {
        let packed = batch::compress(codec, plain.to_vec());
        match codec {
            SNAPPY => [XERIAL_HEADER, &(packed.len() as u32).to_be_bytes(), &packed].concat(),
            _ => packed,
        }
    };
    let lz4 = |info: FrameInfo| {
        let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
        encoder.write_all(plain).unwrap();
        encoder.finish().unwrap()
    };
    let spoil = |mut bytes: Vec<u8>, from_end: usize| {
        *bytes.iter_mut().nth_back(from_end).unwrap() ^= 1;
        bytes
    };
    let usual = frame(plain);
    let info = FrameInfo::new();
    match framing {
        "usual" => usual,
        "empty" => Vec::new(),
        "split" => plain
            .chunks(plain.len().div_ceil(2))
            .flat_map(frame)
            .collect(),
        "twice" => usual.repeat(2),
        "then-empty" => [usual, frame(&[])].concat(),
        "then-half" => [&usual, &usual[..usual.len() / 2]].concat(),
        "padded" => [&usual[..], &[0; 40]].concat(),
        "one-more" => [&usual[..], &[7]].concat(),
        "four-short" => usual[..usual.len() - 4].to_vec(),
        "last-spoilt" => spoil(usual, 0),
        "skippable-first" => [SKIPPABLE, &usual].concat(),
        "skippable-last" => [&usual, SKIPPABLE].concat(),
        "skippable-cut" => [&usual, &SKIPPABLE[..9]].concat(),
        "linked" => lz4(info.block_mode(BlockMode::Linked)),
        "sized" => lz4(info.content_size(Some(plain.len() as u64))),
        "block-sums" => lz4(info.block_checksums(true)),
        "bad-block-sum" => spoil(lz4(info.block_checksums(true)), 4),
        "content-sum" => lz4(info.content_checksum(true)),
        "bad-content-sum" => spoil(lz4(info.content_checksum(true)), 0),
        "bad-header-sum" => spoil(usual.clone(), usual.len() - 7),
        other => panic!("no framing={other}"),
    }
}
