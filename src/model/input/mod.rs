//! The records of `--input`, and their partitions.

mod envelope;
mod feed;
mod file;
mod flaw;
mod json;
#[cfg(feature = "cli")]
mod rows;
mod supply;
#[cfg(test)]
mod tests;
mod text;

use std::sync::Arc;

pub(crate) use self::feed::{Feed, Growth, Placed};
#[cfg(any(test, feature = "cli"))]
pub(crate) use self::file::FileOptions;
pub(crate) use self::flaw::Flaw;
#[cfg(any(test, feature = "cli"))]
pub(crate) use self::supply::InputFile;
pub(crate) use self::supply::{LAP_RECORDS, MOST_LAPS, Portion, Supply};
pub(crate) use self::text::text_of;
use super::error::Error;
use super::kafka::Name;

/// The trace shows the input as the writes of this client.
pub(crate) const CLIENT_ID: &str = "klamm-input";

/// A topic's schema, as its input needs it.
pub(crate) trait Encoder: Send + Sync {
    /// The error names the field that does not fit.
    fn encode(&self, json: &[u8]) -> Result<Vec<u8>, String>;

    /// Whether this field is a string, whatever it looks like.
    fn takes_text(&self, field: &str) -> bool;
}

/// All that is to be written to one topic.
#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub topic: Name,
    pub records: Arc<[InputRecord]>,
}

#[derive(Clone, Debug)]
pub(crate) struct InputRecord {
    file: Name,
    line: usize,
    partition: Option<i32>,
    key_hash: Option<u32>,
    pub timestamp: Option<i64>,
    /// Its key, value and headers, as a batch encodes them.
    pub content: Arc<[u8]>,
}

impl Input {
    /// Files for one topic follow each other.
    fn merged(all: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut merged = Vec::<(Name, Vec<InputRecord>)>::new();
        for Self { topic, records } in all {
            match merged.iter_mut().find(|it| it.0 == topic) {
                Some((_, own)) => own.extend_from_slice(&records),
                None => merged.push((topic, records.to_vec())),
            }
        }
        let input = |(topic, records): (Name, Vec<_>)| Self {
            topic,
            records: records.into(),
        };
        merged.into_iter().map(input).collect()
    }

    /// Records without a key take turns, so that every partition has work, and the same in each run.
    pub(crate) fn partition_of(&self, index: usize, partitions: usize) -> i32 {
        let record = &self.records[index];
        let spread = record
            .key_hash
            .map_or(index, |hash| (hash & 0x7fff_ffff) as usize);
        record.partition.unwrap_or((spread % partitions) as i32)
    }
}

impl InputRecord {
    pub(crate) fn refused(&self, why: impl std::fmt::Display) -> Error {
        Error::invalid(format!("--input: {}, line {}: {why}", self.file, self.line))
    }
}

/// The hash of Kafka's default partitioner.
fn murmur2(key: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    const MIX: u32 = 0x5bd1_e995;
    let (words, rest) = key.as_chunks::<4>();
    let mut hash = SEED ^ key.len() as u32;
    for word in words {
        let word = u32::from_le_bytes(*word).wrapping_mul(MIX);
        hash = hash.wrapping_mul(MIX) ^ (word ^ word >> 24).wrapping_mul(MIX);
    }
    if !rest.is_empty() {
        let word = rest
            .iter()
            .rfold(0, |word, byte| word << 8 | u32::from(*byte));
        hash = (hash ^ word).wrapping_mul(MIX);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(MIX);
    hash ^ hash >> 15
}
