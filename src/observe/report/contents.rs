//! What a topic holds, in a form in which two runs can be compared.

use std::collections::BTreeMap;

use super::Identity;
use super::identity::{Fingerprint, Fingerprints, fingerprint, quote};
use super::snapshot::Snapshot;
use super::view::{Place, TopicLife};
use crate::model::kafka::{Offset, TopicPartition};
use crate::model::records::batch::Batch;
use crate::model::records::record::RawRecord;
use crate::model::state::Status;

/// The committed records of one or more topics.
#[derive(Default)]
pub(crate) struct Contents {
    pub operations: RecordSet,
    /// The last record of each key. `None` if a record has no key.
    pub last_values: Option<RecordSet>,
    pub compacted: bool,
}

/// Records by what names them, each with how often it counts.
#[derive(Default)]
pub(crate) struct RecordSet(Fingerprints<(u64, Sighting)>);

/// Where a record was first seen.
pub(crate) struct Sighting {
    pub partition: TopicPartition,
    pub offset: Offset,
    batch: Batch,
}

impl RecordSet {
    fn add(&mut self, name: Fingerprint, topic: &TopicLife<'_>, place: Place) {
        let sighting = || Sighting {
            partition: topic.history(place).id.clone(),
            offset: place.offset,
            batch: topic.batch(place).clone(),
        };
        self.0.entry(name).or_insert_with(|| (0, sighting())).0 += 1;
    }

    pub(crate) fn count(&self) -> u64 {
        self.0.values().map(|(count, _)| count).sum()
    }

    /// Those of which `other` has fewer, in the order of their places.
    pub(crate) fn lacking_in(&self, other: &Self) -> Vec<&Sighting> {
        let mut lacking = Vec::new();
        for (name, (count, sighting)) in &self.0 {
            let found = other.0.get(name).map_or(0, |(found, _)| *found);
            lacking.extend((found..*count).map(|_| sighting));
        }
        lacking.sort_by_key(|it| (&it.partition, it.offset));
        lacking
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.count() == other.count() && self.lacking_in(other).is_empty()
    }
}

impl Sighting {
    fn read<T: Default>(&self, read: impl Fn(&RawRecord<'_>) -> T) -> T {
        let mut found = T::default();
        self.batch.for_each_record(|offset, _, record| {
            if offset == self.offset {
                found = read(&record);
            }
        });
        found
    }

    pub(crate) fn quote(&self, identity: &Identity) -> String {
        self.read(|record| identity.quote(record))
    }

    pub(crate) fn quote_key_and_value(&self) -> String {
        self.read(|record| format!("{} = {}", quote(record.key), quote(record.value)))
    }

    pub(super) fn operation(&self, identity: &Identity) -> Fingerprint {
        self.read(|record| fingerprint(identity.or_whole(record)))
    }
}

impl Snapshot {
    /// Of all the topics that are `chosen`, together.
    pub(crate) fn contents(&self, identity: &Identity, chosen: impl Fn(&str) -> bool) -> Contents {
        let mut contents = Contents {
            last_values: Some(RecordSet::default()),
            ..Contents::default()
        };
        for (index, topic) in self.topics(chosen).enumerate() {
            contents.compacted = topic.compacted && (index == 0 || contents.compacted);
            contents.add(&topic, identity);
        }
        contents
    }

    pub(crate) fn compacted_topics(&self) -> Vec<String> {
        let compacted = self.topics(|_| true).filter(|topic| topic.compacted);
        compacted.map(|topic| topic.name().to_string()).collect()
    }
}

impl Contents {
    fn add(&mut self, topic: &TopicLife<'_>, identity: &Identity) {
        let mut seen = Fingerprints::default();
        let mut last = BTreeMap::new();
        topic.for_each_record(Status::Committed, |place, record| {
            let name = fingerprint(identity.or_whole(&record));
            if identity.of(&record).is_none() || seen.insert(name, ()).is_none() {
                self.operations.add(name, topic, place);
            }
            match record.key.filter(|_| self.last_values.is_some()) {
                Some(key) => {
                    _ = last.insert(
                        (place.log, fingerprint(key)),
                        (fingerprint(record.key_and_value()), place),
                    )
                }
                None => self.last_values = None,
            }
        });
        if let Some(last_values) = &mut self.last_values {
            for (name, place) in last.into_values() {
                last_values.add(name, topic, place);
            }
        }
    }
}
