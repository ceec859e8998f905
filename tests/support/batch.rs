//! Record batches (magic 2), written and read independently of klamm. Every header field is open,
//! so a test can also build batches that no client would.

use std::io::{Read, Write};

use bytes::{Buf, BufMut, Bytes};

pub const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];
pub const CODEC_MASK: i16 = 0x07;
pub const LOG_APPEND_TIME: i16 = 0x08;
pub const TRANSACTIONAL: i16 = 0x10;
pub const CONTROL: i16 = 0x20;

pub const XERIAL_HEADER: &[u8] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub offset_delta: i32,
    pub timestamp_delta: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    pub base_offset: i64,
    pub leader_epoch: i32,
    pub attributes: i16,
    pub last_offset_delta: i32,
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub count: i32,
    pub records: Vec<Record>,
}

impl Batch {
    /// A plain batch of these values, with no keys and no timestamps.
    pub fn of<V: AsRef<[u8]>>(values: impl IntoIterator<Item = V>) -> Self {
        let record = |(value, offset_delta): (V, i32)| Record {
            offset_delta,
            value: Some(value.as_ref().to_vec()),
            ..Record::default()
        };
        let records: Vec<_> = values.into_iter().zip(0..).map(record).collect();
        let count = records.len() as i32;
        Self {
            base_offset: 0,
            leader_epoch: -1,
            attributes: 0,
            last_offset_delta: count - 1,
            base_timestamp: -1,
            max_timestamp: -1,
            producer_id: -1,
            producer_epoch: -1,
            base_sequence: -1,
            count,
            records,
        }
    }

    pub fn at(self, timestamp: i64) -> Self {
        Self {
            base_timestamp: timestamp,
            max_timestamp: timestamp,
            ..self
        }
    }

    pub fn idempotent(self, producer_id: i64, producer_epoch: i16, base_sequence: i32) -> Self {
        Self {
            producer_id,
            producer_epoch,
            base_sequence,
            ..self
        }
    }

    pub fn transactional(self) -> Self {
        Self {
            attributes: self.attributes | TRANSACTIONAL,
            ..self
        }
    }

    /// `codec` is one of [`CODECS`].
    pub fn compressed(self, codec: &str) -> Self {
        let id = CODECS
            .iter()
            .position(|name| *name == codec)
            .expect("a codec's name");
        Self {
            attributes: self.attributes | id as i16,
            ..self
        }
    }

    /// For a transaction marker, whether it commits.
    pub fn marker(&self) -> Option<bool> {
        (self.attributes & CONTROL != 0).then(|| self.records[0].key == Some(vec![0, 0, 0, 1]))
    }

    pub fn encode(&self) -> Bytes {
        let mut records = Vec::new();
        for record in &self.records {
            put_bytes(&mut records, Some(&record.encode()));
        }
        let mut checked = Vec::new();
        checked.put_i16(self.attributes);
        checked.put_i32(self.last_offset_delta);
        checked.put_i64(self.base_timestamp);
        checked.put_i64(self.max_timestamp);
        checked.put_i64(self.producer_id);
        checked.put_i16(self.producer_epoch);
        checked.put_i32(self.base_sequence);
        checked.put_i32(self.count);
        checked.extend(compress(self.attributes & CODEC_MASK, records));
        let mut batch = Vec::new();
        batch.put_i64(self.base_offset);
        batch.put_i32(checked.len() as i32 + 9);
        batch.put_i32(self.leader_epoch);
        batch.put_i8(2);
        batch.put_u32(crc32c::crc32c(&checked));
        batch.extend(checked);
        batch.into()
    }

    /// The whole batches in a Fetch response, which may end with a part of one. Panics on damage.
    pub fn decode_all(mut bytes: &[u8]) -> Vec<Self> {
        let mut batches = Vec::new();
        while bytes.len() >= 12 {
            let (base_offset, length) = (bytes.get_i64(), bytes.get_u32() as usize);
            let Some(mut batch) = bytes.split_off(..length) else {
                break;
            };
            let leader_epoch = batch.get_i32();
            assert_eq!(batch.get_i8(), 2, "magic");
            assert_eq!(batch.get_u32(), crc32c::crc32c(batch), "checksum");
            let attributes = batch.get_i16();
            batches.push(Self {
                base_offset,
                leader_epoch,
                attributes,
                last_offset_delta: batch.get_i32(),
                base_timestamp: batch.get_i64(),
                max_timestamp: batch.get_i64(),
                producer_id: batch.get_i64(),
                producer_epoch: batch.get_i16(),
                base_sequence: batch.get_i32(),
                count: batch.get_i32(),
                records: Record::decode_all(&decompress(attributes & CODEC_MASK, batch)),
            });
        }
        batches
    }
}

impl Record {
    fn encode(&self) -> Vec<u8> {
        let mut out = vec![0];
        put_varint(&mut out, self.timestamp_delta);
        put_varint(&mut out, self.offset_delta.into());
        put_bytes(&mut out, self.key.as_deref());
        put_bytes(&mut out, self.value.as_deref());
        put_varint(&mut out, self.headers.len() as i64);
        for (key, value) in &self.headers {
            put_bytes(&mut out, Some(key));
            put_bytes(&mut out, value.as_deref());
        }
        out
    }

    fn decode_all(mut bytes: &[u8]) -> Vec<Self> {
        let mut records = Vec::new();
        while !bytes.is_empty() {
            let whole = get_bytes(&mut bytes).expect("a record");
            let rest = &mut &whole[1..];
            records.push(Self {
                timestamp_delta: get_varint(rest),
                offset_delta: get_varint(rest) as i32,
                key: get_bytes(rest),
                value: get_bytes(rest),
                headers: (0..get_varint(rest))
                    .map(|_| (get_bytes(rest).expect("a header's key"), get_bytes(rest)))
                    .collect(),
            });
        }
        records
    }
}

fn put_varint(out: &mut Vec<u8>, value: i64) {
    let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

fn get_varint(bytes: &mut &[u8]) -> i64 {
    let mut zigzag = 0;
    for shift in (0..64).step_by(7) {
        let byte = bytes.get_u8();
        zigzag |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            break;
        }
    }
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}

fn put_bytes(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    put_varint(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.extend(bytes.unwrap_or_default());
}

fn get_bytes(bytes: &mut &[u8]) -> Option<Vec<u8>> {
    let length = usize::try_from(get_varint(bytes)).ok()?;
    Some(bytes.copy_to_bytes(length).to_vec())
}

pub fn compress(codec: i16, plain: Vec<u8>) -> Vec<u8> {
    match codec {
        1 => {
            let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            gzip.write_all(&plain).unwrap();
            gzip.finish().unwrap()
        }
        2 => snap::raw::Encoder::new().compress_vec(&plain).unwrap(),
        3 => {
            let mut lz4 = lz4_flex::frame::FrameEncoder::new(Vec::new());
            lz4.write_all(&plain).unwrap();
            lz4.finish().unwrap()
        }
        4 => ruzstd::encoding::compress_to_vec(
            &plain[..],
            ruzstd::encoding::CompressionLevel::Fastest,
        ),
        _ => plain,
    }
}

fn decompress(codec: i16, packed: &[u8]) -> Vec<u8> {
    let unsnap = |block: &[u8]| snap::raw::Decoder::new().decompress_vec(block).unwrap();
    let mut plain = Vec::new();
    let mut reader: Box<dyn Read> = match (codec, packed.strip_prefix(XERIAL_HEADER)) {
        (1, _) => Box::new(flate2::read::GzDecoder::new(packed)),
        (2, None) => return unsnap(packed),
        (2, Some(mut blocks)) => {
            while !blocks.is_empty() {
                let length = blocks.get_u32() as usize;
                plain.extend(unsnap(&blocks.copy_to_bytes(length)));
            }
            return plain;
        }
        (3, _) => Box::new(lz4_flex::frame::FrameDecoder::new(packed)),
        (4, _) => Box::new(ruzstd::decoding::StreamingDecoder::new(packed).unwrap()),
        _ => Box::new(packed),
    };
    reader.read_to_end(&mut plain).unwrap();
    plain
}
