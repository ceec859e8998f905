//! Kafka's checks on a batch from a client, in Kafka's order.

use bytes::Bytes;

use crate::model::config::TopicConfig;
use crate::model::kafka::{ErrorCode, Refusal};
use crate::model::limits::DECOMPRESSED_BATCH_BYTES;
use crate::model::records::batch::{Batch, HEADER, LENGTH, MAGIC};
use crate::model::records::codec::{Compression, Undecodable};
use crate::model::records::record::{self, Records};

/// The least that any record format needs after its length field.
const MIN_LENGTH: i32 = 14;
const MAX_RECORD_ERRORS: usize = 10_000;

/// A batch that is fit to append, with the timestamp that it will bear.
pub(crate) struct ValidBatch {
    pub batch: Batch,
    pub max_timestamp: i64,
    pub log_append_time: bool,
}

/// A refusal that can point at single records, by their index in the batch.
#[derive(Clone, Debug)]
pub(crate) struct Rejection {
    pub refusal: Refusal,
    pub record_errors: Vec<(i32, &'static str)>,
}

impl<T: Into<Refusal>> From<T> for Rejection {
    fn from(refusal: T) -> Self {
        Self {
            refusal: refusal.into(),
            record_errors: Vec::new(),
        }
    }
}

/// The size of the first batch, or `None` if it is incomplete.
fn first_size(records: &[u8]) -> Result<Option<usize>, Refusal> {
    let Some(length) = records.get(LENGTH).and_then(<[u8]>::first_chunk) else {
        return Ok(None);
    };
    let length = i32::from_be_bytes(*length);
    if length < MIN_LENGTH {
        let reason = format!("the batch gives its length as {length} bytes");
        return Err(ErrorCode::CorruptMessage.because(reason));
    }
    if let Some(magic @ 3..) = records.get(MAGIC) {
        let reason = format!("the batch has the unknown magic {magic}");
        return Err(ErrorCode::CorruptMessage.because(reason));
    }
    let size = LENGTH.end + length as usize;
    Ok((size <= records.len()).then_some(size))
}

/// Finds the one batch in a partition's `records`.
/// The outer error fails the whole request, the inner one only this partition.
pub(crate) fn frame(mut records: Bytes) -> Result<Result<Batch, Refusal>, Refusal> {
    let invalid = |reason: &str| Ok(Err(ErrorCode::InvalidRecord.because(reason)));
    let Some(size) = first_size(&records)? else {
        return invalid("the request holds no complete batch for this partition");
    };
    if records[MAGIC] != 2 {
        return invalid("only batches with magic 2 can be produced");
    }
    if size < HEADER {
        return Err(ErrorCode::CorruptMessage.because("the batch is shorter than its header"));
    }
    match first_size(&records[size..]) {
        Ok(Some(_)) => invalid("the request holds more than one batch for this partition"),
        Ok(None) => {
            records.truncate(size);
            Ok(Ok(Batch::new(records)))
        }
        Err(corrupt) => Ok(Err(corrupt)),
    }
}

pub(crate) fn validate(
    batch: Batch,
    config: &TopicConfig,
    now: i64,
) -> Result<ValidBatch, Rejection> {
    check_header(&batch, config)?;
    let source = batch
        .compression()
        .ok_or_else(|| ErrorCode::UnknownServerError.because("the batch names an unknown codec"))?;
    let payload = batch.payload().map_err(|undecodable| match undecodable {
        Undecodable::Corrupt => ErrorCode::UnknownServerError
            .because(format!("the batch does not decompress as {source:?}")),
        Undecodable::TooLarge => ErrorCode::MessageTooLarge.because(format!(
            "the batch decompresses to more than klamm's limit of {DECOMPRESSED_BATCH_BYTES} bytes"
        )),
    })?;
    let (max_timestamp, numbered_in_order) = check_records(&batch, &payload, config, now)?;

    let target = config.compression.unwrap_or(source);
    // Kafka means to renumber these too, but it has skipped their keys and values, and fails.
    if !numbered_in_order && source != Compression::None && target == source {
        let reason = "the offset deltas in a compressed batch must count up from 0";
        return Err(ErrorCode::UnknownServerError.because(reason).into());
    }
    let rebuilt = (target != source).then(|| {
        let mut renumbered = Vec::with_capacity(payload.len());
        for (index, record) in (0..).zip(Records::new(&payload).flatten()) {
            let timestamp_delta = record.timestamp_delta;
            record::write(&mut renumbered, timestamp_delta, index, record.content);
        }
        batch.with_payload(target, &renumbered)
    });
    drop(payload);
    let batch = rebuilt.unwrap_or(batch);
    check_size(&batch, config)?;
    if batch.size() > config.segment_bytes {
        let reason = "the batch is larger than segment.bytes";
        return Err(ErrorCode::RecordListTooLarge.because(reason).into());
    }
    let log_append_time = config.log_append_time;
    Ok(ValidBatch {
        batch,
        max_timestamp: if log_append_time { now } else { max_timestamp },
        log_append_time,
    })
}

fn check_size(batch: &Batch, config: &TopicConfig) -> Result<(), Refusal> {
    let size = batch.size();
    let max = config.max_message_bytes;
    if size > max {
        let reason = format!("the batch has {size} bytes, and max.message.bytes is {max}");
        return Err(ErrorCode::MessageTooLarge.because(reason));
    }
    Ok(())
}

fn check_header(batch: &Batch, config: &TopicConfig) -> Result<(), Refusal> {
    let invalid = |reason: &str| Err(ErrorCode::InvalidRecord.because(reason));
    if batch.base_offset() != 0 {
        return invalid("the batch's base offset is not 0");
    }
    check_size(batch, config)?;
    if !batch.crc_holds() {
        Err(ErrorCode::CorruptMessage.because("the batch's CRC does not match its bytes"))
    } else if batch.count() <= 0 || batch.count() - 1 != batch.last_offset_delta() {
        invalid("the batch's record count does not fit its offset range")
    } else if batch.is_control() {
        invalid("clients may not write control batches")
    } else if batch.producer().is_some() && batch.sequence().0 < 0 {
        invalid("the batch has a producer id and a negative sequence")
    } else {
        Ok(())
    }
}

/// Gives the greatest timestamp, and whether the offset deltas count up from 0.
fn check_records(
    batch: &Batch,
    payload: &[u8],
    config: &TopicConfig,
    now: i64,
) -> Result<(i64, bool), Rejection> {
    let accepted = now.saturating_sub(config.timestamp_before_max_ms)
        ..=now.saturating_add(config.timestamp_after_max_ms);
    let mut count = 0;
    let mut max_timestamp = -1;
    let mut in_order = true;
    let mut error = ErrorCode::InvalidRecord;
    let mut record_errors = Vec::new();
    for record in Records::new(payload) {
        let record = record.map_err(|_| {
            ErrorCode::InvalidRecord.because(format!("record {count} of the batch is malformed"))
        })?;
        let timestamp = batch.timestamp_of(&record);
        let bad_timestamp = if config.log_append_time || timestamp == -1 {
            batch.has_log_append_time()
        } else {
            !accepted.contains(&timestamp)
        };
        let flaw = if config.compact && record.key.is_none() {
            Some("a compacted topic takes no record without a key")
        } else if bad_timestamp {
            error = ErrorCode::InvalidTimestamp;
            Some("the record's timestamp, or its type, is not one that the topic accepts")
        } else {
            None
        };
        if let Some(flaw) = flaw.filter(|_| record_errors.len() < MAX_RECORD_ERRORS) {
            record_errors.push((count, flaw));
        }
        max_timestamp = timestamp.max(max_timestamp);
        in_order &= record.offset_delta == count;
        count += 1;
    }
    let claimed = batch.count();
    if count != claimed {
        let reason = format!("the batch claims {claimed} records and holds {count}");
        return Err(ErrorCode::InvalidRecord.because(reason).into());
    }
    match record_errors.first() {
        Some((index, flaw)) => Err(Rejection {
            refusal: error.because(format!("record {index}: {flaw}")),
            record_errors,
        }),
        None => Ok((max_timestamp, in_order)),
    }
}
