//! A record batch (magic 2), kept as the bytes that the client sent.

use std::borrow::Cow;
use std::ops::Range;

use bytes::Bytes;

use super::codec::{self, Compression, Undecodable};
use super::record::{self, RawRecord, Records};
use crate::model::kafka::{LeaderEpoch, Offset, Producer, Sequence};

const BASE_OFFSET: Range<usize> = 0..8;
pub(crate) const LENGTH: Range<usize> = 8..12;
const LEADER_EPOCH: Range<usize> = 12..16;
pub(crate) const MAGIC: usize = 16;
const CRC: Range<usize> = 17..21;
const ATTRIBUTES: Range<usize> = 21..23;
const LAST_OFFSET_DELTA: Range<usize> = 23..27;
const BASE_TIMESTAMP: Range<usize> = 27..35;
const MAX_TIMESTAMP: Range<usize> = 35..43;
const PRODUCER_ID: Range<usize> = 43..51;
const PRODUCER_EPOCH: Range<usize> = 51..53;
const BASE_SEQUENCE: Range<usize> = 53..57;
const COUNT: Range<usize> = 57..61;
pub(crate) const HEADER: usize = 61;

const CODEC: i16 = 0b111;
const LOG_APPEND_TIME: i16 = 1 << 3;
const TRANSACTIONAL: i16 = 1 << 4;
const CONTROL: i16 = 1 << 5;
const DELETE_HORIZON: i16 = 1 << 6;

/// Always holds at least a whole header.
#[derive(Clone, Debug)]
pub(crate) struct Batch {
    /// Its own bytes, and then those of the batches that were stored behind it.
    pub(crate) run: Bytes,
    size: u32,
    /// How many those are.
    pub(crate) behind: u32,
}

impl PartialEq for Batch {
    fn eq(&self, other: &Self) -> bool {
        self.bytes() == other.bytes()
    }
}

/// What a commit or abort marker says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Marker {
    pub producer: Producer,
    pub committed: bool,
    pub coordinator_epoch: i32,
}

impl Batch {
    pub(crate) fn new(bytes: Bytes) -> Self {
        Self {
            size: bytes.len() as u32,
            run: bytes,
            behind: 0,
        }
    }

    #[inline(always)]
    fn field<const N: usize>(&self, at: Range<usize>) -> [u8; N] {
        let field = self.run[at].try_into();
        field.expect("a field's range is as wide as its type")
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.run[..self.size()]
    }

    pub(crate) fn size(&self) -> usize {
        self.size as usize
    }

    pub(crate) fn base_offset(&self) -> Offset {
        i64::from_be_bytes(self.field(BASE_OFFSET))
    }

    /// The offset after the last record that it was written with. Only for batches in a log.
    pub(crate) fn end_offset(&self) -> Offset {
        self.base_offset() + i64::from(self.last_offset_delta()) + 1
    }

    pub(crate) fn leader_epoch(&self) -> LeaderEpoch {
        i32::from_be_bytes(self.field(LEADER_EPOCH))
    }

    pub(crate) fn count(&self) -> i32 {
        i32::from_be_bytes(self.field(COUNT))
    }

    pub(crate) fn last_offset_delta(&self) -> i32 {
        i32::from_be_bytes(self.field(LAST_OFFSET_DELTA))
    }

    pub(crate) fn max_timestamp(&self) -> i64 {
        i64::from_be_bytes(self.field(MAX_TIMESTAMP))
    }

    /// The id and epoch as written, which are -1 for a producer without idempotence.
    pub(crate) fn claimed_producer(&self) -> Producer {
        Producer {
            id: i64::from_be_bytes(self.field(PRODUCER_ID)),
            epoch: i16::from_be_bytes(self.field(PRODUCER_EPOCH)),
        }
    }

    pub(crate) fn producer(&self) -> Option<Producer> {
        Some(self.claimed_producer()).filter(|producer| producer.id >= 0)
    }

    pub(crate) fn sequence(&self) -> Sequence {
        Sequence(i32::from_be_bytes(self.field(BASE_SEQUENCE)))
    }

    fn attributes(&self) -> i16 {
        i16::from_be_bytes(self.field(ATTRIBUTES))
    }

    /// `None` if the attributes name no codec that Kafka knows.
    pub(crate) fn compression(&self) -> Option<Compression> {
        use Compression::{Gzip, Lz4, Snappy, Zstd};
        let codecs = [Compression::None, Gzip, Snappy, Lz4, Zstd];
        codecs.get((self.attributes() & CODEC) as usize).copied()
    }

    pub(crate) fn has_log_append_time(&self) -> bool {
        self.attributes() & LOG_APPEND_TIME != 0
    }

    pub(crate) fn is_transactional(&self) -> bool {
        self.attributes() & TRANSACTIONAL != 0
    }

    pub(crate) fn is_control(&self) -> bool {
        self.attributes() & CONTROL != 0
    }

    /// From when on the cleaner removes its tombstones, or its marker. It takes the place of the base timestamp.
    pub(crate) fn delete_horizon(&self) -> Option<i64> {
        let is_set = self.attributes() & DELETE_HORIZON != 0;
        is_set.then(|| i64::from_be_bytes(self.field(BASE_TIMESTAMP)))
    }

    /// Whether the cleaner has taken records out of it. Only for batches in a log.
    fn has_gaps(&self) -> bool {
        self.count() <= self.last_offset_delta()
    }

    /// The offset after the last record that it still has.
    pub(crate) fn end_of_records(&self) -> Option<Offset> {
        if !self.has_gaps() {
            return Some(self.end_offset());
        }
        let payload = self.payload().unwrap_or_default();
        self.numbered(&payload).last().map(|(offset, _)| offset + 1)
    }

    pub(crate) fn crc_holds(&self) -> bool {
        crc_fast::crc32_iscsi(&self.bytes()[CRC.end..]) == u32::from_be_bytes(self.field(CRC))
    }

    /// The records section, decompressed.
    pub(crate) fn payload(&self) -> Result<Cow<'_, [u8]>, Undecodable> {
        let compression = self.compression().ok_or(Undecodable::Corrupt)?;
        codec::decompress(compression, &self.bytes()[HEADER..])
    }

    #[inline(always)]
    pub(crate) fn timestamp_of(&self, record: &RawRecord<'_>) -> i64 {
        if self.has_log_append_time() {
            self.max_timestamp()
        } else {
            i64::from_be_bytes(self.field(BASE_TIMESTAMP)).wrapping_add(record.timestamp_delta)
        }
    }

    /// Calls `visit` with each record's offset and timestamp. Only for batches in a log, which are known to parse.
    pub(crate) fn for_each_record(&self, mut visit: impl FnMut(Offset, i64, RawRecord<'_>)) {
        let payload = self.payload().unwrap_or_default();
        for record in Records::new(&payload).flatten() {
            let offset = self.base_offset().wrapping_add(record.offset_delta.into());
            visit(offset, self.timestamp_of(&record), record);
        }
    }

    /// The records of its [`Batch::payload`], each with the offset that the log gave it.
    /// That goes by position, because Kafka stores whatever offset deltas an uncompressed batch came with.
    pub(crate) fn numbered<'a>(
        &self,
        payload: &'a [u8],
    ) -> impl Iterator<Item = (Offset, RawRecord<'a>)> {
        let records = (0..).zip(Records::new(payload).flatten());
        records.map(|(index, record)| {
            let delta = if self.has_gaps() {
                record.offset_delta
            } else {
                index
            };
            (self.base_offset() + i64::from(delta), record)
        })
    }

    /// `None` if it has no record at this offset.
    pub(crate) fn read_record<T>(
        &self,
        offset: Offset,
        read: impl Fn(&RawRecord<'_>) -> T,
    ) -> Option<T> {
        let mut found = None;
        self.for_each_record(|own, _, record| {
            if own == offset {
                found = Some(read(&record));
            }
        });
        found
    }

    /// A copy that keeps no larger buffer alive.
    pub(crate) fn copied(&self) -> Self {
        Self::new(Bytes::copy_from_slice(self.bytes()))
    }

    /// The timestamp that its producer gave a record, even where the topic shows another.
    pub(crate) fn create_time_of(&self, record: &RawRecord<'_>) -> i64 {
        i64::from_be_bytes(self.field(BASE_TIMESTAMP)).wrapping_add(record.timestamp_delta)
    }

    /// Compares keys, values and headers, since a client may stamp and compress a retry afresh.
    pub(crate) fn has_the_records_of(&self, other: &Self) -> bool {
        fn contents(payload: &[u8]) -> impl Iterator<Item = &[u8]> {
            Records::new(payload).flatten().map(|record| record.content)
        }
        let own = self.payload().unwrap_or_default();
        contents(&own).eq(contents(&other.payload().unwrap_or_default()))
    }

    /// Only for batches in a log, where every control batch is one that [`Batch::from_marker`] made.
    pub(crate) fn marker(&self) -> Option<Marker> {
        if !self.is_control() {
            return None;
        }
        let record = Records::new(&self.bytes()[HEADER..]).next()?.ok()?;
        Some(Marker {
            producer: self.claimed_producer(),
            committed: record.key?.last() == Some(&1),
            coordinator_epoch: i32::from_be_bytes(*record.value?.last_chunk()?),
        })
    }

    pub(crate) fn from_marker(marker: Marker, timestamp: i64) -> Self {
        let mut bytes = vec![0; HEADER];
        bytes[MAGIC] = 2;
        bytes[ATTRIBUTES].copy_from_slice(&(TRANSACTIONAL | CONTROL).to_be_bytes());
        bytes[BASE_TIMESTAMP].copy_from_slice(&timestamp.to_be_bytes());
        bytes[MAX_TIMESTAMP].copy_from_slice(&timestamp.to_be_bytes());
        bytes[PRODUCER_ID].copy_from_slice(&marker.producer.id.to_be_bytes());
        bytes[PRODUCER_EPOCH].copy_from_slice(&marker.producer.epoch.to_be_bytes());
        bytes[BASE_SEQUENCE].copy_from_slice(&(-1i32).to_be_bytes());
        bytes[COUNT].copy_from_slice(&1i32.to_be_bytes());
        // Each with its zigzag length: a key of version and type, a value of version and coordinator epoch, no headers.
        let [a, b, c, d] = marker.coordinator_epoch.to_be_bytes();
        let content = [8, 0, 0, 0, marker.committed.into(), 12, 0, 0, a, b, c, d, 0];
        record::write(&mut bytes, 0, 0, &content);
        seal(&mut bytes);
        Self::new(bytes.into())
    }

    /// As a producer without idempotence writes it. Each record is a timestamp and a [`record::content`].
    pub(crate) fn from_records(records: &[(i64, &[u8])]) -> Self {
        let base = records.first().map_or(0, |(timestamp, _)| *timestamp);
        let max = records.iter().map(|(timestamp, _)| *timestamp).max();
        let count = records.len() as i32;
        let mut bytes = vec![0; HEADER];
        bytes[MAGIC] = 2;
        bytes[LAST_OFFSET_DELTA].copy_from_slice(&(count - 1).to_be_bytes());
        bytes[BASE_TIMESTAMP].copy_from_slice(&base.to_be_bytes());
        bytes[MAX_TIMESTAMP].copy_from_slice(&max.unwrap_or(base).to_be_bytes());
        bytes[PRODUCER_ID.start..BASE_SEQUENCE.end].fill(0xff);
        bytes[COUNT].copy_from_slice(&count.to_be_bytes());
        for (index, (timestamp, content)) in (0..).zip(records) {
            record::write(&mut bytes, timestamp.wrapping_sub(base), index, content);
        }
        seal(&mut bytes);
        Self::new(bytes.into())
    }

    /// As the cleaner writes it with some of its records: the range of offsets and the sequence stay.
    pub(crate) fn with_records<'a>(
        &self,
        records: impl Iterator<Item = (Offset, RawRecord<'a>)>,
        delete_horizon: Option<i64>,
    ) -> Self {
        let mut payload = Vec::new();
        let mut count = 0i32;
        let mut base_timestamp = delete_horizon;
        let mut max_timestamp = None;
        for (offset, record) in records {
            let timestamp = self.timestamp_of(&record);
            let timestamp_delta = timestamp.wrapping_sub(*base_timestamp.get_or_insert(timestamp));
            let offset_delta = (offset - self.base_offset()) as i32;
            record::write(&mut payload, timestamp_delta, offset_delta, record.content);
            max_timestamp = max_timestamp.max(Some(timestamp));
            count += 1;
        }
        let attributes = self.attributes() & (LOG_APPEND_TIME | TRANSACTIONAL | CONTROL);
        let attributes = attributes | delete_horizon.map_or(0, |_| DELETE_HORIZON);
        let max_timestamp = max_timestamp.unwrap_or(self.max_timestamp());
        let mut header = self.bytes()[..HEADER].to_vec();
        header[ATTRIBUTES].copy_from_slice(&attributes.to_be_bytes());
        header[BASE_TIMESTAMP].copy_from_slice(&base_timestamp.unwrap_or(-1).to_be_bytes());
        header[MAX_TIMESTAMP].copy_from_slice(&max_timestamp.to_be_bytes());
        header[COUNT].copy_from_slice(&count.to_be_bytes());
        let compression = self.compression().filter(|_| count > 0);
        Self::new(header.into()).with_payload(compression.unwrap_or(Compression::None), &payload)
    }

    /// As if its producer had sent only the records below `end`.
    pub(crate) fn below(&self, end: Offset) -> Self {
        let payload = self.payload().unwrap_or_default();
        let records = self.numbered(&payload).filter(|(offset, _)| *offset < end);
        let mut bytes = self.with_records(records, None).bytes().to_vec();
        let last = (end - 1 - self.base_offset()) as i32;
        bytes[LAST_OFFSET_DELTA].copy_from_slice(&last.to_be_bytes());
        seal(&mut bytes);
        Self::new(bytes.into())
    }

    /// The same header over other records.
    pub(crate) fn with_payload(&self, compression: Compression, payload: &[u8]) -> Self {
        let records = codec::compress(compression, payload);
        let mut bytes = [&self.bytes()[..HEADER], &records].concat();
        let attributes = self.attributes() & !CODEC | compression as i16;
        bytes[ATTRIBUTES].copy_from_slice(&attributes.to_be_bytes());
        seal(&mut bytes);
        Self::new(bytes.into())
    }
}

/// Writes into a copy of a batch the fields that the broker decides.
pub(crate) fn stamp(
    bytes: &mut [u8],
    offset: Offset,
    epoch: LeaderEpoch,
    max_timestamp: i64,
    log_append_time: bool,
) {
    bytes[BASE_OFFSET].copy_from_slice(&offset.to_be_bytes());
    bytes[LEADER_EPOCH].copy_from_slice(&epoch.to_be_bytes());
    // Unlike those two, these lie under the CRC.
    let flags = ATTRIBUTES.end - 1;
    let flag = LOG_APPEND_TIME as u8;
    let wanted = if log_append_time {
        bytes[flags] | flag
    } else {
        bytes[flags] & !flag
    };
    if bytes[flags] != wanted || bytes[MAX_TIMESTAMP] != max_timestamp.to_be_bytes() {
        bytes[flags] = wanted;
        bytes[MAX_TIMESTAMP].copy_from_slice(&max_timestamp.to_be_bytes());
        seal(bytes);
    }
}

fn seal(bytes: &mut [u8]) {
    let length = (bytes.len() - LENGTH.end) as i32;
    bytes[LENGTH].copy_from_slice(&length.to_be_bytes());
    let crc = crc_fast::crc32_iscsi(&bytes[CRC.end..]);
    bytes[CRC].copy_from_slice(&crc.to_be_bytes());
}
