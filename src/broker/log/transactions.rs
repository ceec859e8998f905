//! The open and ended transactions of one log: the source of the last stable offset and the aborted list.

use std::collections::{BTreeMap, VecDeque};

use crate::model::kafka::Offset;
use crate::model::queue;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct EndedTxn {
    pub producer_id: i64,
    pub first_offset: Offset,
    pub marker_offset: Offset,
    pub committed: bool,
    /// The first offset of the oldest transaction that was open just before this marker.
    oldest_open: Offset,
}

#[derive(Default)]
pub(crate) struct TransactionIndex {
    /// Producer ids, by the first offset of their transaction.
    open: BTreeMap<Offset, i64>,
    /// Both in marker order; the second holds only the aborted ones.
    ended: VecDeque<EndedTxn>,
    aborted: VecDeque<EndedTxn>,
}

impl TransactionIndex {
    pub(super) fn begin(&mut self, producer_id: i64, first_offset: Offset) {
        self.open.insert(first_offset, producer_id);
    }

    pub(super) fn end(
        &mut self,
        producer_id: i64,
        first_offset: Offset,
        marker_offset: Offset,
        committed: bool,
    ) {
        let oldest_open = self.oldest_open().unwrap_or(first_offset);
        self.open.remove(&first_offset);
        let ended = EndedTxn {
            producer_id,
            first_offset,
            marker_offset,
            committed,
            oldest_open,
        };
        self.ended.push_back(ended);
        if !committed {
            self.aborted.push_back(ended);
        }
    }

    /// First offsets with their producer ids, oldest first.
    pub(crate) fn open(&self) -> impl Iterator<Item = (Offset, i64)> {
        self.open.iter().map(|(offset, id)| (*offset, *id))
    }

    fn oldest_open(&self) -> Option<Offset> {
        self.open.keys().next().copied()
    }

    /// How the transaction ended in which a producer wrote at `offset`.
    pub(crate) fn end_of(&self, producer_id: i64, offset: Offset) -> Option<&EndedTxn> {
        markers_from(&self.ended, offset).find(|ended| ended.producer_id == producer_id)
    }

    /// A transaction holds this back until its marker is below the high watermark.
    pub(super) fn last_stable_offset(&self, high_watermark: Offset) -> Offset {
        let unstable = match markers_from(&self.ended, high_watermark).next() {
            Some(unreplicated) => Some(unreplicated.oldest_open),
            None => self.oldest_open(),
        };
        unstable.map_or(high_watermark, |offset| offset.min(high_watermark))
    }

    /// The aborted transactions that overlap the offsets `from..to`, in marker order.
    pub(crate) fn aborted(&self, from: Offset, to: Offset) -> impl Iterator<Item = &EndedTxn> {
        markers_from(&self.aborted, from)
            .take_while(move |ended| ended.oldest_open < to)
            .filter(move |ended| ended.first_offset < to)
    }

    /// Undoes all that was written from `offset` on.
    pub(super) fn truncate(&mut self, offset: Offset) {
        let is_kept = |ended: &EndedTxn| ended.marker_offset < offset;
        self.aborted.truncate(self.aborted.partition_point(is_kept));
        for ended in self.ended.drain(self.ended.partition_point(is_kept)..) {
            self.open.insert(ended.first_offset, ended.producer_id);
        }
        self.open.split_off(&offset);
    }

    pub(super) fn delete_before(&mut self, offset: Offset) {
        for list in [&mut self.ended, &mut self.aborted] {
            list.drain(..list.partition_point(|ended| ended.marker_offset < offset));
            queue::trim(list);
        }
    }
}

/// The transactions whose marker is at or after `offset`.
fn markers_from(list: &VecDeque<EndedTxn>, offset: Offset) -> impl Iterator<Item = &EndedTxn> {
    // Most questions are about the end of the log.
    if list.back().is_none_or(|last| last.marker_offset < offset) {
        return list.range(list.len()..);
    }
    list.range(list.partition_point(|ended| ended.marker_offset < offset)..)
}
