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

    /// Whether any record could go to a partition that is added after so many instalments.
    pub(crate) fn moves_any_after(&self, written: usize, may_be_joined: bool) -> bool {
        let written = written.min(self.instalments);
        let then = Self {
            written,
            ..self.clone()
        };
        let left = &self.input.records[then.next(then.instalments_left())];
        left.iter().any(then.movable(may_be_joined))
    }

    /// Whether a record that is left could go to a new partition. None does whose key is in another already, since
    /// no program could keep their order. Nor does any with a key, if other topics `may_be_joined` by it.
    pub(crate) fn movable(&self, may_be_joined: bool) -> impl Fn(&InputRecord) -> bool {
        let written = &self.input.records[..self.next(0).start];
        let keys = BTreeSet::from_iter(written.iter().map(|it| RawRecord::of(&it.content).key));
        move |record| {
            let key = RawRecord::of(&record.content).key;
            key.is_none() || !may_be_joined && !keys.contains(&key)
        }
    }
}
