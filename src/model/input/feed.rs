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
    pub(crate) fn moves_any_after(&self, written: usize, all: &[Self]) -> bool {
        let written = written.min(self.instalments);
        let then = Self {
            written,
            ..self.clone()
        };
        let left = &self.input.records[then.next(then.instalments_left())];
        left.iter().any(then.movable(all))
    }

    /// Whether a record that is left could go to a new partition. None does whose key is in an old one, since no
    /// program could keep their order, or in another of `all` the inputs, with which it may be joined.
    pub(crate) fn movable<'a>(&'a self, all: &'a [Self]) -> impl Fn(&InputRecord) -> bool {
        let others = all.iter().filter(|it| it.input.topic != self.input.topic);
        let written = self.input.records[..self.next(0).start].iter();
        let settled = written.chain(others.flat_map(|it| &*it.input.records));
        let keys = BTreeSet::from_iter(settled.filter_map(|it| RawRecord::of(&it.content).key));
        move |record| {
            RawRecord::of(&record.content)
                .key
                .is_none_or(|key| !keys.contains(key))
        }
    }
}
