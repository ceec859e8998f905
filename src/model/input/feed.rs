//! One topic's input, instalment by instalment.

use std::collections::BTreeSet;
use std::ops::Range;

use super::{Input, InputRecord};
use crate::model::records::record::RawRecord;

/// Records, each with its partition.
pub(crate) type Placed = Vec<(i32, InputRecord)>;

#[derive(Clone)]
pub(crate) struct Feed {
    pub input: Input,
    instalments: usize,
    /// How many of those.
    pub written: usize,
}

impl Feed {
    pub(crate) fn new(input: &Input, most_instalments: usize) -> Self {
        Self {
            input: input.clone(),
            instalments: most_instalments.min(input.records.len()),
            written: 0,
        }
    }

    pub(crate) fn instalments_left(&self) -> usize {
        self.instalments - self.written
    }

    /// The records of so many more instalments.
    fn next(&self, count: usize) -> Range<usize> {
        let start_of = |nth: usize| (nth * self.input.records.len()).div_ceil(self.instalments);
        start_of(self.written)..start_of(self.written + count)
    }

    pub(crate) fn place_next(&self, count: usize, partitions: usize) -> Placed {
        let place = |index: usize| {
            let record = self.input.records[index].clone();
            (self.input.partition_of(index, partitions), record)
        };
        self.next(count).map(place).collect()
    }

    /// As it stands after so many instalments.
    pub(crate) fn after(&self, written: usize) -> Self {
        Self {
            written: written.min(self.instalments),
            ..self.clone()
        }
    }

    fn keys(&self, records: Range<usize>) -> impl Iterator<Item = &[u8]> {
        let records = self.input.records[records].iter();
        records.filter_map(|it| RawRecord::of(&it.content).key)
    }

    fn all_keys(&self) -> impl Iterator<Item = &[u8]> {
        self.keys(0..self.input.records.len())
    }
}

/// What comes of a new partition for one of the inputs.
pub(crate) struct Growth<'a> {
    all: &'a [Feed],
    /// That input, and those that share a key with it: they may be joined, so they gain one too.
    pub grown: Vec<usize>,
    /// The keys that stay where they are. No program could keep the order of a key that has moved.
    settled: BTreeSet<&'a [u8]>,
}

impl<'a> Growth<'a> {
    /// Of the others, only those grow that `may_grow`.
    pub(crate) fn of(own: usize, all: &'a [Feed], may_grow: impl Fn(&Feed) -> bool) -> Self {
        let keys = BTreeSet::from_iter(all[own].all_keys());
        let (mut grown, mut settled) = (Vec::new(), BTreeSet::new());
        for (index, feed) in all.iter().enumerate() {
            if index == own || may_grow(feed) && feed.all_keys().any(|it| keys.contains(it)) {
                grown.push(index);
                settled.extend(feed.keys(0..feed.next(0).start));
            } else {
                settled.extend(feed.all_keys());
            }
        }
        Self {
            all,
            grown,
            settled,
        }
    }

    pub(crate) fn moves(&self, record: &InputRecord) -> bool {
        let key = RawRecord::of(&record.content).key;
        key.is_none_or(|key| !self.settled.contains(key))
    }

    pub(crate) fn moves_any_of(&self, feed: usize) -> bool {
        let feed = &self.all[feed];
        let left = &feed.input.records[feed.next(feed.instalments_left())];
        left.iter().any(|it| self.moves(it))
    }
}
